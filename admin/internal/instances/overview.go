package instances

import (
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/sweeper"
)

func addOverview(c *web.Console) {
	c.AddSection("Overview", "", web.RoleViewer)
	c.Page("GET /{$}", web.RoleParticipant, overviewPage)
	web.Answer(c, "GET /api/overview", web.Operation{ID: "getOverview", Summary: "Counts, parked and overdue instances, and live workers", Role: web.RoleViewer},
		func(r *web.Request) (*inspect.Overview, error) { return r.Inspector.Overview(r.Context()) })
	web.Answer(c, "GET /api/sweeps", web.Operation{ID: "listSweeps", Summary: "The reports of the latest five sweeps", Role: web.RoleViewer}, listSweeps)
	web.Answer(c, "GET /api/schedules", web.Operation{ID: "listSchedules", Summary: "All schedules", Role: web.RoleViewer}, listSchedules)
}

type sweepList struct {
	Sweeps []sweeper.Report `json:"sweeps"`
}

func listSweeps(r *web.Request) (sweepList, error) {
	reports, err := r.Engine.Sweeper().Recent(r.Context(), 5)
	return sweepList{append([]sweeper.Report{}, reports...)}, err
}

type scheduleList struct {
	Schedules []orchestrator.ScheduleStatus `json:"schedules"`
}

func listSchedules(r *web.Request) (scheduleList, error) {
	schedules, err := r.Engine.Schedules(r.Context())
	for i, s := range schedules {
		schedules[i].Payload = r.Redactor(s.Process).Document(s.Payload)
	}
	return scheduleList{schedules}, err
}

func overviewPage(r *web.Request) error {
	if err := r.Require(web.RoleViewer); err != nil {
		if nav := r.Navigation(); len(nav) > 0 {
			return r.Redirect(nav[0].Path)
		}
		return err
	}
	overview, err := r.Inspector.Overview(r.Context())
	if err != nil {
		return err
	}
	sweeps, err := listSweeps(r)
	if err != nil {
		return err
	}
	schedules, err := listSchedules(r)
	if err != nil {
		return err
	}
	return r.Render(web.View{Template: "overview", Title: "Overview", Section: "Overview", Refresh: 5, Data: struct {
		*inspect.Overview
		sweepList
		scheduleList
		Statuses []orchestrator.Status
	}{overview, sweeps, schedules, web.Statuses}})
}
