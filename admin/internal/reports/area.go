// Package reports is the console's pages on where a process's time goes.
package reports

import (
	"embed"
	"slices"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
)

//go:embed templates assets
var embedded embed.FS

// Area is this package's part of the console.
var Area = web.Area{Files: embedded, Add: func(c *web.Console) {
	c.AddSection("Reports", "reports", web.RoleViewer)
	c.Page("GET /reports", web.RoleViewer, indexPage)
	c.Page("GET /reports/{name}", web.RoleViewer, reportPage)
	c.Page("GET /reports/{name}/slowest", web.RoleViewer, slowestPage)
	c.Page("GET /reports/{name}/missed", web.RoleViewer, missedPage)

	operation := func(id, summary string, more ...web.Parameter) web.Operation {
		return web.Operation{ID: id, Summary: summary, Role: web.RoleViewer, Query: slices.Concat(cohortParameters, more)}
	}
	web.Answer(c, "GET /api/reports/{name}", operation("getReport", "Volume, outcomes, durations and promises of the instances that started in a period"), timings)
	export := operation("exportReport", "One table of a report, for a spreadsheet", web.Param("table", "string", "periods (the default), steps, promises, versions or tenants"))
	export.Produces = []string{"text/csv"}
	c.API("GET /api/reports/{name}/csv", export, exportCSV)
	web.Answer(c, "GET /api/reports/{name}/slowest", operation("listSlowest", "The instances that took longest",
		web.Param("step", "string", "A step's id; the default is the whole process")), slowest)
	web.Answer(c, "GET /api/reports/{name}/missed", operation("listMissed", "The instances that missed a promise",
		web.Param("promise", "string", "The promise's name"), web.Param("after", "string", "The previous page's next")), missed)
}}

func timings(r *web.Request) (*inspect.Timings, error) {
	cohort, err := readCohort(r)
	if err != nil {
		return nil, err
	}
	return r.Inspector.Timings(r.Context(), cohort)
}

func slowest(r *web.Request) (*inspect.Stays, error) {
	cohort, err := readCohort(r)
	if err != nil {
		return nil, err
	}
	return r.Inspector.Slowest(r.Context(), cohort, r.URL.Query().Get("step"))
}

func missed(r *web.Request) (*inspect.Stays, error) {
	cohort, err := readCohort(r)
	if err != nil {
		return nil, err
	}
	return r.Inspector.Missed(r.Context(), cohort, r.URL.Query().Get("promise"), r.URL.Query().Get("after"))
}
