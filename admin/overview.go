package admin

import (
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/sweeper"
)

func (c *console) addOverview() {
	c.nav = append(c.nav, navItem{"Overview", "", RoleViewer})
	c.page("GET /{$}", RoleParticipant, overviewPage)
	answer(c, "GET /api/overview", operation{id: "getOverview", summary: "Counts, parked and overdue instances, and live workers", role: RoleViewer},
		func(r *request) (*inspect.Overview, error) { return r.inspector.Overview(r.Context()) })
	answer(c, "GET /api/sweeps", operation{id: "listSweeps", summary: "The reports of the latest five sweeps", role: RoleViewer}, listSweeps)
	answer(c, "GET /api/schedules", operation{id: "listSchedules", summary: "All schedules", role: RoleViewer}, listSchedules)
}

type sweepList struct {
	Sweeps []sweeper.Report `json:"sweeps"`
}

func listSweeps(r *request) (sweepList, error) {
	reports, err := r.engine.Sweeper().Recent(r.Context(), 5)
	return sweepList{append([]sweeper.Report{}, reports...)}, err
}

type scheduleList struct {
	Schedules []orchestrator.ScheduleStatus `json:"schedules"`
}

func listSchedules(r *request) (scheduleList, error) {
	schedules, err := r.engine.Schedules(r.Context())
	for i, s := range schedules {
		schedules[i].Payload = r.redactor(s.Process).document(s.Payload)
	}
	return scheduleList{schedules}, err
}

func overviewPage(r *request) error {
	if err := r.require(RoleViewer); err != nil {
		if nav := r.navigation(); len(nav) > 0 {
			return r.redirect(nav[0].Path)
		}
		return err
	}
	overview, err := r.inspector.Overview(r.Context())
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
	return r.render(view{Template: "overview", Title: "Overview", Section: "Overview", Refresh: 5, Data: struct {
		*inspect.Overview
		sweepList
		scheduleList
		Statuses []orchestrator.Status
	}{overview, sweeps, schedules, statuses}})
}
