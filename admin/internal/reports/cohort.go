package reports

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
)

var cohortParameters = []web.Parameter{
	web.Param("last", "string", "The period, unless from or until is given: 1h, 24h, 7d, 30d (the default), 90d or 12m"),
	web.Param("from", "string", "Started at or after this time, as RFC 3339, or as a date or a date and time in zone"),
	web.Param("until", "string", "Started before this time; the default is now"),
	web.Param("zone", "string", "The IANA time zone in which days begin; the default is UTC"),
	web.Param("version", "integer", "Only this version of the process"),
	web.Param("tenant", "string", "Only this tenant"),
}

// A preset is a period that ends now. Those of days and months begin with a whole one.
type preset struct {
	Name, Label string
	from        func(now time.Time) time.Time
}

const defaultPreset = "30d"

var presets = []preset{
	{"1h", "Hour", func(now time.Time) time.Time { return now.Add(-time.Hour).Truncate(time.Second) }},
	{"24h", "24 hours", func(now time.Time) time.Time { return now.Add(-24 * time.Hour).Truncate(time.Second) }},
	{"7d", "7 days", lastDays(7)}, {"30d", "30 days", lastDays(30)}, {"90d", "90 days", lastDays(90)},
	{"12m", "12 months", func(now time.Time) time.Time {
		return time.Date(now.Year(), now.Month()-11, 1, 0, 0, 0, 0, now.Location())
	}},
}

func lastDays(n int) func(time.Time) time.Time {
	return func(now time.Time) time.Time {
		return time.Date(now.Year(), now.Month(), now.Day()+1-n, 0, 0, 0, 0, now.Location())
	}
}

// cohortQuery returns the parameters of the request that choose a cohort and are not empty.
func cohortQuery(r *web.Request) url.Values {
	kept := url.Values{}
	for _, p := range cohortParameters {
		if value := strings.TrimSpace(r.URL.Query().Get(p.Name)); value != "" {
			kept.Set(p.Name, value)
		}
	}
	if kept.Has("from") || kept.Has("until") {
		kept.Del("last")
	} else {
		kept.Set("last", cmp.Or(kept.Get("last"), defaultPreset))
	}
	return kept
}

func readCohort(r *web.Request) (inspect.Cohort, error) {
	query := cohortQuery(r)
	c := inspect.Cohort{Process: r.PathValue("name"), Tenant: query.Get("tenant")}
	zone, err := time.LoadLocation(query.Get("zone"))
	if err != nil {
		return c, web.Invalid("the server does not know the time zone %q; use UTC", web.Clip(64, query.Get("zone")))
	}
	var versionErr, fromErr, untilErr error
	c.Version, versionErr = web.WholeNumber("the version", query.Get("version"))
	c.From, fromErr = web.ParseTime(query.Get("from"), query.Get("zone"))
	c.Until, untilErr = web.ParseTime(query.Get("until"), query.Get("zone"))
	c.From, c.Until = c.From.In(zone), c.Until.In(zone)
	if err := cmp.Or(versionErr, fromErr, untilErr); err != nil || !query.Has("last") {
		return c, err
	}
	at := slices.IndexFunc(presets, func(p preset) bool { return p.Name == query.Get("last") })
	if at < 0 {
		return c, web.Invalid("%q is not a period; choose 1h, 24h, 7d, 30d, 90d or 12m, or give from and until", web.Clip(32, query.Get("last")))
	}
	now, err := r.Inspector.Now(r.Context())
	c.From = presets[at].from(now.In(zone))
	return c, err
}

// links makes addresses, relative to the console's root, that keep a page's cohort.
type links struct {
	Name  string
	Query url.Values
}

func linksOf(r *web.Request) links { return links{r.PathValue("name"), cohortQuery(r)} }

// To leads to a page below the report, or to the report for "". changes is pairs of
// name and value, of which an empty value removes the parameter.
func (l links) To(page string, changes ...string) string {
	query := maps.Clone(l.Query)
	for i := 0; i < len(changes); i += 2 {
		if query.Set(changes[i], changes[i+1]); changes[i+1] == "" {
			query.Del(changes[i])
		}
	}
	return "reports/" + url.PathEscape(l.Name) + page + "?" + query.Encode()
}

// instances leads to the list of a cohort's instances that started in a part of its period.
func instances(c inspect.Cohort, from, until time.Time, status string) string {
	query := url.Values{"process": {c.Process}, "from": {from.Format(time.RFC3339)}, "until": {until.Format(time.RFC3339)}}
	if c.Version != 0 {
		query.Set("version", strconv.Itoa(c.Version))
	}
	for name, value := range map[string]string{"tenant": c.Tenant, "status": status} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return "instances?" + query.Encode()
}
