package admin

import (
	"cmp"
	"html/template"
	"net/http"
	"slices"

	"github.com/steptable/steptable/inspect"
)

type processList struct {
	Processes []inspect.Process `json:"processes"`
}

func (c *console) addProcesses() {
	c.nav = append(c.nav, navItem{"Processes", "processes", RoleViewer})
	c.page("GET /processes", RoleViewer, func(r *request) error {
		all, err := listProcesses(r)
		if err != nil {
			return err
		}
		return r.render(view{Template: "processes", Title: "Processes", Section: "Processes", Data: all})
	})
	c.page("GET /processes/{name}", RoleViewer, processPage)
	answer(c, "GET /api/processes", operation{id: "listProcesses", summary: "All processes with their versions", role: RoleViewer}, listProcesses)
	answer(c, "GET /api/processes/{name}", operation{id: "getProcess", summary: "A process with its versions and their live counts", role: RoleViewer},
		func(r *request) (inspect.Process, error) {
			return r.inspector.Process(r.Context(), r.PathValue("name"))
		})
	answer(c, "GET /api/processes/{name}/versions/{version}", operation{
		id: "getVersion", summary: "A version's graph, with the instances and typical duration at each step", role: RoleViewer,
	}, traffic)
	c.api("GET /api/processes/{name}/versions/{version}/diagram", operation{
		id: "getVersionDiagram", summary: "A version's diagram", role: RoleViewer,
		query: []parameter{{"format", "string", "svg (the default), mermaid or bpmn"}}, produces: []string{"image/svg+xml", "text/plain", "application/xml"},
	}, exportDiagram)
}

func listProcesses(r *request) (processList, error) {
	all, err := r.inspector.Processes(r.Context())
	return processList{all}, err
}

func traffic(r *request) (*inspect.Traffic, error) {
	version, err := wholeNumber("the version", r.PathValue("version"))
	if err != nil {
		return nil, err
	}
	return r.inspector.Traffic(r.Context(), r.PathValue("name"), version)
}

func exportDiagram(r *request) error {
	version, err := wholeNumber("the version", r.PathValue("version"))
	if err != nil {
		return err
	}
	g, err := r.engine.Graph(r.Context(), r.PathValue("name"), version)
	if err != nil {
		return err
	}
	switch format := cmp.Or(r.URL.Query().Get("format"), "svg"); format {
	case "svg":
		return r.send(http.StatusOK, "image/svg+xml", []byte(g.SVG(nil)))
	case "mermaid":
		return r.send(http.StatusOK, "text/plain; charset=utf-8", []byte(g.Mermaid()))
	case "bpmn":
		return r.send(http.StatusOK, "application/xml", []byte(g.BPMN()))
	default:
		return invalid("%q is not a format; choose svg, mermaid or bpmn", clip(32, format))
	}
}

type processData struct {
	inspect.Process
	Shown   int
	Traffic *inspect.Traffic
	Diagram template.HTML
}

func processPage(r *request) error {
	version, err := r.number("version")
	if err != nil {
		return err
	}
	process, err := r.inspector.Process(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	data := processData{Process: process, Shown: cmp.Or(version, currentVersion(process))}
	if data.Traffic, err = r.inspector.Traffic(r.Context(), process.Name, data.Shown); err != nil {
		return err
	}
	data.Diagram = drawing(data.Traffic.Graph, data.Traffic.Marks())
	return r.render(view{Template: "process", Title: process.Name, Section: "Processes", Refresh: 10, Data: data})
}

func currentVersion(p inspect.Process) int {
	return p.Versions[max(0, slices.IndexFunc(p.Versions, func(v inspect.Version) bool { return v.Current }))].Version
}
