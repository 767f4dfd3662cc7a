package instances

import (
	"cmp"
	"math"
	"net/url"
	"strings"
	"unicode"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/orchestrator"
)

// filterParameters are the same in pages' addresses and in the API.
var filterParameters = []web.Parameter{
	web.Param("q", "string", "The start of a business key. Letter case and spaces around it are ignored."),
	web.Param("key", "string", "A whole business key. Letter case and spaces around it are ignored."),
	web.Param("tenant", "string", "A tenant's name"),
	web.Param("label", "string", "A whole value of a label. Letter case and spaces around it are ignored."),
	web.Param("label_name", "string", "The label that must have that value; the default is any"),
	web.Param("process", "string", "A process name"),
	web.Param("version", "integer", "A version of the process"),
	web.Param("status", "array", "Any of these statuses; LIVE stands for all that are not final"),
	web.Param("step", "string", "The current step's id"),
	web.Param("error", "string", "The whole of the last error"),
	web.Param("step_contains", "string", "A part of the current step's title, in any letter case"),
	web.Param("error_contains", "string", "A part of the last error, in any letter case"),
	web.Param("parent", "string", "The parent's id"),
	web.Param("from", "string", "Started at or after this time, as RFC 3339, or as a date and time in zone"),
	web.Param("until", "string", "Started before this time"),
	web.Param("zone", "string", "An IANA time zone for times that have no offset; the default is UTC"),
	web.Param("field", "string", "A payload field's path, with dots"),
	web.Param("value", "string", "The value that the field must have"),
}

// filterOnly returns the parameters of query that are part of a filter and not empty.
func filterOnly(query url.Values) url.Values {
	kept := url.Values{}
	for _, p := range filterParameters {
		for _, value := range query[p.Name] {
			if strings.TrimSpace(value) != "" {
				kept.Add(p.Name, value)
			}
		}
	}
	if !kept.Has("from") && !kept.Has("until") {
		kept.Del("zone")
	}
	return kept
}

// copied drops the marks that pages put around a name or an error, unless nothing else is there.
func copied(text string) string {
	return cmp.Or(strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("“”\"….", r) }), text)
}

// readFilter reads the filter in the request's address.
func readFilter(r *web.Request) (orchestrator.Filter, error) {
	query := filterOnly(r.URL.Query())
	f := orchestrator.Filter{
		KeyPrefix: query.Get("q"), Key: query.Get("key"), Tenant: query.Get("tenant"), Process: query.Get("process"), Step: query.Get("step"), LastError: query.Get("error"),
		ParentID: query.Get("parent"), PayloadField: strings.TrimSpace(query.Get("field")), PayloadValue: query.Get("value"),
		LabelName: query.Get("label_name"), LabelValue: query.Get("label"),
		StepContains: copied(query.Get("step_contains")), ErrorContains: copied(query.Get("error_contains")),
	}
	for _, status := range query["status"] {
		if status = strings.ToUpper(status); status == "LIVE" {
			f.Live = true
		} else if status == "PARKED" {
			f.Statuses = append(f.Statuses, orchestrator.StatusFailed)
		} else {
			f.Statuses = append(f.Statuses, orchestrator.Status(status))
		}
	}
	var versionErr, fromErr, untilErr error
	f.Version, versionErr = web.WholeNumber("the version", query.Get("version"))
	f.CreatedFrom, fromErr = web.ParseTime(query.Get("from"), query.Get("zone"))
	f.CreatedBefore, untilErr = web.ParseTime(query.Get("until"), query.Get("zone"))
	if f.Version > math.MaxInt32 {
		versionErr = web.Invalid("there is no version %d", f.Version)
	}
	return f, cmp.Or(versionErr, fromErr, untilErr, r.CheckFilter(f))
}

// A term is one condition of a filter, in the pages' words.
type term struct{ Name, Label, Text string }

var termLabels = map[string]string{
	"label": "Has the label", "label_name": "Label’s name",
	"q": "Key begins with", "key": "Key", "tenant": "Tenant", "process": "Process", "version": "Version", "status": "Status", "step": "Step", "error": "Error",
	"step_contains": "Step contains", "error_contains": "Error contains", "parent": "Parent", "from": "Started from", "until": "Started before",
	"zone": "Time zone", "field": "Payload field", "value": "Has the value",
}

// termsOf spells a filter out. It takes a step's title from the instances that were found.
func termsOf(query url.Values, graphs graphSet, found []orchestrator.Instance) (terms []term) {
	for _, p := range filterParameters {
		for _, text := range query[p.Name] {
			switch {
			case p.Name == "status":
				text = cmp.Or(web.StatusLabels[orchestrator.Status(strings.ToUpper(text))].Text, strings.Replace(text, "LIVE", "Not finished", 1))
			case p.Name == "step" && len(found) > 0:
				text = graphs.StepTitle(found[0])
			}
			terms = append(terms, term{p.Name, termLabels[p.Name], text})
		}
	}
	return terms
}
