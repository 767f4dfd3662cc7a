package admin

import (
	"cmp"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/steptable/steptable/orchestrator"
)

// filterParameters are the same in pages' addresses and in the API.
var filterParameters = []parameter{
	{"q", "string", "The start of a business key. Letter case and spaces around it are ignored."},
	{"key", "string", "A whole business key. Letter case and spaces around it are ignored."},
	{"process", "string", "A process name"},
	{"version", "integer", "A version of the process"},
	{"status", "array", "Any of these statuses; LIVE stands for all that are not final"},
	{"step", "string", "The current step's id"},
	{"error", "string", "The whole of the last error"},
	{"parent", "string", "The parent's id"},
	{"from", "string", "Started at or after this time, as RFC 3339, or as a date and time in zone"},
	{"until", "string", "Started before this time"},
	{"zone", "string", "An IANA time zone for times that have no offset; the default is UTC"},
	{"field", "string", "A payload field's path, with dots"},
	{"value", "string", "The value that the field must have"},
}

// filterOnly returns the parameters of query that are part of a filter and not empty.
func filterOnly(query url.Values) url.Values {
	kept := url.Values{}
	for _, p := range filterParameters {
		for _, value := range query[p.name] {
			if strings.TrimSpace(value) != "" {
				kept.Add(p.name, value)
			}
		}
	}
	if !kept.Has("from") && !kept.Has("until") {
		kept.Del("zone")
	}
	return kept
}

// filter reads the filter in the request's address.
func (r *request) filter() (orchestrator.Filter, error) {
	query := filterOnly(r.URL.Query())
	f := orchestrator.Filter{
		KeyPrefix: query.Get("q"), Key: query.Get("key"), Process: query.Get("process"), Step: query.Get("step"), LastError: query.Get("error"),
		ParentID: query.Get("parent"), PayloadField: strings.TrimSpace(query.Get("field")), PayloadValue: query.Get("value"),
	}
	for _, status := range query["status"] {
		if status = strings.ToUpper(status); status == "LIVE" {
			f.Live = true
		} else {
			f.Statuses = append(f.Statuses, orchestrator.Status(status))
		}
	}
	var versionErr, fromErr, untilErr error
	f.Version, versionErr = wholeNumber("the version", query.Get("version"))
	f.CreatedFrom, fromErr = parseTime(query.Get("from"), query.Get("zone"))
	f.CreatedBefore, untilErr = parseTime(query.Get("until"), query.Get("zone"))
	if f.Version > math.MaxInt32 {
		versionErr = invalid("there is no version %d", f.Version)
	}
	return f, cmp.Or(versionErr, fromErr, untilErr, r.redactor(f.Process).checkFilter(f))
}

func parseTime(text, zone string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	location, err := time.LoadLocation(zone)
	if err != nil {
		return time.Time{}, invalid("the server does not know the time zone %q; use UTC", clip(64, zone))
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, location); err == nil {
			return t, nil
		}
	}
	return time.Time{}, invalid("%q is not a time; write it as 2026-01-31T09:00:00Z", clip(64, text))
}
