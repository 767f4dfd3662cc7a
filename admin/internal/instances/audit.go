package instances

import (
	"net/url"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
)

func addAudit(c *web.Console) {
	c.AddSection("Audit", "audit", web.RoleViewer)
	c.Page("GET /audit", web.RoleViewer, func(r *web.Request) error {
		audit, err := readAudit(r)
		if err != nil {
			return err
		}
		actor := r.URL.Query().Get("actor")
		return r.Render(web.View{Template: "audit", Title: "Audit", Section: "Audit", Data: struct {
			inspect.Audit
			Actor  string
			Paging web.Paging
		}{audit, actor, r.Paging("audit", url.Values{"actor": {actor}}, "before", cursor(audit.Earlier))}})
	})
	web.Answer(c, "GET /api/audit", web.Operation{ID: "getAudit", Summary: "What people and tools did to instances, newest first", Role: web.RoleViewer, Query: []web.Parameter{
		web.Param("actor", "string", "Only this actor's entries"), beforeParameter,
	}}, readAudit)
}

func readAudit(r *web.Request) (inspect.Audit, error) {
	before, err := r.Number("before")
	if err != nil {
		return inspect.Audit{}, err
	}
	audit, err := r.Inspector.Audit(r.Context(), r.URL.Query().Get("actor"), int64(before))
	for i, entry := range audit.Entries {
		r.Redactor(entry.Process).Entry(&audit.Entries[i].Entry)
	}
	return audit, err
}
