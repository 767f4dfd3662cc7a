package instances

import (
	"net/url"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
)

func addAudit(c *web.Console) {
	c.AddSection("Audit", "audit", web.RoleViewer)
	c.Page("GET /audit", web.RoleViewer, auditPage)
	c.Page("GET /audit/deployments", web.RoleViewer, func(r *web.Request) error {
		page, err := readDeployments(r)
		if err != nil {
			return err
		}
		data := auditData{Deployments: page.Deployments, Actor: r.URL.Query().Get("actor")}
		data.Paging = r.Paging("audit/deployments", url.Values{"actor": {data.Actor}}, "before", cursor(page.Earlier))
		return r.Render(web.View{Template: "deployments", Title: "Deployments", Section: "Audit", Data: data})
	})
	web.Answer(c, "GET /api/audit/deployments", web.Operation{ID: "listDeployments", Summary: "Who deployed which version, newest first", Role: web.RoleViewer, Query: []web.Parameter{
		web.Param("actor", "string", "Only this actor's deployments"), beforeParameter,
	}}, readDeployments)
	web.Answer(c, "GET /api/audit", web.Operation{ID: "getAudit", Summary: "What people and tools did to instances, newest first", Role: web.RoleViewer, Query: []web.Parameter{
		web.Param("actor", "string", "Only this actor's entries"), beforeParameter,
	}}, readAudit)
}

// latestDeployments is how many stand above the audit trail's first page.
const latestDeployments = 5

type auditData struct {
	inspect.Audit
	Deployments []inspect.Deployment
	Actor       string
	Paging      web.Paging
}

func auditPage(r *web.Request) error {
	audit, err := readAudit(r)
	if err != nil {
		return err
	}
	data := auditData{Audit: audit, Actor: r.URL.Query().Get("actor")}
	data.Paging = r.Paging("audit", url.Values{"actor": {data.Actor}}, "before", cursor(audit.Earlier))
	if !r.URL.Query().Has("before") {
		page, err := readDeployments(r)
		if err != nil {
			return err
		}
		data.Deployments = page.Deployments[:min(len(page.Deployments), latestDeployments)]
	}
	return r.Render(web.View{Template: "audit", Title: "Audit", Section: "Audit", Data: data})
}

func readDeployments(r *web.Request) (inspect.Deployments, error) {
	before, err := r.Number("before")
	if err != nil {
		return inspect.Deployments{}, err
	}
	return r.Inspector.Deployments(r.Context(), r.URL.Query().Get("actor"), int64(before))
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
