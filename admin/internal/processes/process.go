package processes

import (
	"cmp"
	"html/template"
	"net/http"
	"slices"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/diagram"
	"github.com/steptable/steptable/inspect"
)

type processList struct {
	Processes []inspect.Process `json:"processes"`
}

func addProcesses(c *web.Console) {
	c.AddSection("Processes", "processes", web.RoleViewer)
	c.Page("GET /processes", web.RoleViewer, func(r *web.Request) error {
		all, err := listProcesses(r)
		if err != nil {
			return err
		}
		return r.Render(web.View{Template: "processes", Title: "Processes", Section: "Processes", Data: all})
	})
	c.Page("GET /processes/{name}", web.RoleViewer, processPage)
	web.Answer(c, "GET /api/processes", web.Operation{ID: "listProcesses", Summary: "All processes with their versions", Role: web.RoleViewer}, listProcesses)
	web.Answer(c, "GET /api/processes/{name}", web.Operation{ID: "getProcess", Summary: "A process with its versions and their live counts", Role: web.RoleViewer},
		func(r *web.Request) (inspect.Process, error) {
			return r.Inspector.Process(r.Context(), r.PathValue("name"))
		})
	web.Answer(c, "GET /api/processes/{name}/versions/{version}", web.Operation{
		ID: "getVersion", Summary: "A version's graph, with the instances and typical duration at each step", Role: web.RoleViewer,
	}, traffic)
	c.API("GET /api/processes/{name}/versions/{version}/diagram", web.Operation{
		ID: "getVersionDiagram", Summary: "A version's diagram", Role: web.RoleViewer,
		Query: []web.Parameter{web.Param("format", "string", "svg (the default), mermaid or bpmn")}, Produces: []string{"image/svg+xml", "text/plain", "application/xml"},
	}, exportDiagram)
}

func listProcesses(r *web.Request) (processList, error) {
	all, err := r.Inspector.Processes(r.Context())
	return processList{all}, err
}

func traffic(r *web.Request) (*inspect.Traffic, error) {
	version, err := web.WholeNumber("the version", r.PathValue("version"))
	if err != nil {
		return nil, err
	}
	return r.Inspector.Traffic(r.Context(), r.PathValue("name"), version)
}

func exportDiagram(r *web.Request) error {
	version, err := web.WholeNumber("the version", r.PathValue("version"))
	if err != nil {
		return err
	}
	g, err := r.Engine.Graph(r.Context(), r.PathValue("name"), version)
	if err != nil {
		return err
	}
	switch format := cmp.Or(r.URL.Query().Get("format"), "svg"); format {
	case "svg":
		return r.Send(http.StatusOK, "image/svg+xml", []byte(diagram.SVG(g, nil)))
	case "mermaid":
		return r.Send(http.StatusOK, "text/plain; charset=utf-8", []byte(diagram.Mermaid(g)))
	case "bpmn":
		return r.Send(http.StatusOK, "application/xml", []byte(diagram.BPMN(g)))
	default:
		return web.Invalid("%q is not a format; choose svg, mermaid or bpmn", web.Clip(32, format))
	}
}

type processData struct {
	inspect.Process
	Shown   int
	Traffic *inspect.Traffic
	Diagram template.HTML
}

func processPage(r *web.Request) error {
	version, err := r.Number("version")
	if err != nil {
		return err
	}
	process, err := r.Inspector.Process(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	data := processData{Process: process, Shown: cmp.Or(version, currentVersion(process))}
	if data.Traffic, err = r.Inspector.Traffic(r.Context(), process.Name, data.Shown); err != nil {
		return err
	}
	data.Diagram = web.Drawing(data.Traffic.Graph, data.Traffic.Marks())
	return r.Render(web.View{Template: "process", Title: process.Name, Section: "Processes", Refresh: 10, Data: data})
}

func currentVersion(p inspect.Process) int {
	return p.Versions[max(0, slices.IndexFunc(p.Versions, func(v inspect.Version) bool { return v.Current }))].Version
}
