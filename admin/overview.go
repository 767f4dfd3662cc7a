package admin

import (
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

func (c *console) addOverview() {
	c.nav = append(c.nav, navItem{"Overview", "", RoleViewer})
	c.page("GET /{$}", RoleParticipant, overviewPage)
	answer(c, "GET /api/overview", operation{id: "getOverview", summary: "Counts, parked and overdue instances, and live workers", role: RoleViewer},
		func(r *request) (*inspect.Overview, error) { return r.inspector.Overview(r.Context()) })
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
	return r.render(view{Template: "overview", Title: "Overview", Section: "Overview", Refresh: 5, Data: struct {
		*inspect.Overview
		Statuses []orchestrator.Status
	}{overview, statuses}})
}
