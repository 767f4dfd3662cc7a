package admin

import "github.com/steptable/steptable/inspect"

func (c *console) addAudit() {
	c.nav = append(c.nav, navItem{"Audit", "audit", RoleViewer})
	c.page("GET /audit", RoleViewer, func(r *request) error {
		audit, err := readAudit(r)
		if err != nil {
			return err
		}
		return r.render(view{Template: "audit", Title: "Audit", Section: "Audit", Data: struct {
			inspect.Audit
			Actor string
		}{audit, r.URL.Query().Get("actor")}})
	})
	answer(c, "GET /api/audit", operation{id: "getAudit", summary: "What people and tools did to instances, newest first", role: RoleViewer, query: []parameter{
		{"actor", "string", "Only this actor's entries"}, beforeParameter,
	}}, readAudit)
}

func readAudit(r *request) (inspect.Audit, error) {
	before, err := r.number("before")
	if err != nil {
		return inspect.Audit{}, err
	}
	audit, err := r.inspector.Audit(r.Context(), r.URL.Query().Get("actor"), int64(before))
	for i, entry := range audit.Entries {
		r.redactor(entry.Process).entry(&audit.Entries[i].Entry)
	}
	return audit, err
}
