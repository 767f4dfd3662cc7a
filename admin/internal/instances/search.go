package instances

import (
	"errors"
	"html/template"
	"net/url"
	"slices"
	"strings"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

func addSearch(c *web.Console) {
	c.AddSection("Instances", "instances", web.RoleViewer)
	c.Page("GET /instances", web.RoleViewer, searchPage)
	web.Answer(c, "GET /api/instances", web.Operation{ID: "listInstances", Summary: "Search instances", Role: web.RoleViewer, Query: slices.Concat(filterParameters, []web.Parameter{
		web.Param("after", "string", "The next of the page before"), web.Param("limit", "integer", "At most 1,000; the default is 50"),
	})}, list)
	web.Answer(c, "GET /api/instances/count", web.Operation{ID: "countInstances", Summary: "Count instances, up to 10,000", Role: web.RoleViewer, Query: filterParameters},
		func(r *web.Request) (orchestrator.Count, error) {
			filter, err := readFilter(r)
			if err != nil {
				return orchestrator.Count{}, err
			}
			return r.Engine.Count(r.Context(), filter)
		})
}

func list(r *web.Request) (orchestrator.Page, error) {
	filter, err := readFilter(r)
	if err != nil {
		return orchestrator.Page{}, err
	}
	limit, err := r.Number("limit")
	if err != nil {
		return orchestrator.Page{}, err
	}
	return r.Engine.List(r.Context(), filter, r.URL.Query().Get("after"), limit)
}

type searchData struct {
	orchestrator.Page
	Query     url.Values
	Processes []inspect.Process
	Statuses  []orchestrator.Status
	// Advanced says that a filter that is usually folded away is in use.
	Advanced bool
	Later    bool
	graphs   map[versionID]*orchestrator.Graph
}

type versionID struct {
	process string
	number  int
}

// StepTitle names an instance's step for people, which a BPMN file's ids do not.
func (d searchData) StepTitle(i orchestrator.Instance) string {
	if g := d.graphs[versionID{i.Process, i.ProcessVersion}]; g != nil {
		if at := slices.IndexFunc(g.Steps, func(s orchestrator.GraphStep) bool { return s.ID == i.CurrentStep }); at >= 0 {
			return g.Steps[at].Title
		}
	}
	return i.CurrentStep
}

func graphsOf(r *web.Request, instances []orchestrator.Instance) map[versionID]*orchestrator.Graph {
	graphs := map[versionID]*orchestrator.Graph{}
	for _, i := range instances {
		v := versionID{i.Process, i.ProcessVersion}
		if _, read := graphs[v]; !read && i.CurrentStep != "" {
			graphs[v], _ = r.Engine.Graph(r.Context(), v.process, v.number) // without it, the list shows the id
		}
	}
	return graphs
}

// Filter is the query that repeats the search.
func (d searchData) Filter() template.URL { return template.URL(d.Query.Encode()) }

func searchPage(r *web.Request) error {
	data := searchData{Query: filterOnly(r.URL.Query()), Statuses: web.Statuses, Later: r.URL.Query().Has("after")}
	if data.Query.Has("q") && len(data.Query) == 1 && !data.Later {
		if id, err := onlyHit(r, data.Query.Get("q")); err != nil && !errors.Is(err, orchestrator.ErrInvalid) {
			return err
		} else if id != "" {
			return r.Redirect("instances/" + id)
		}
	}
	data.Advanced = slices.ContainsFunc([]string{"version", "step", "error", "parent", "from", "until", "field", "value", "key"}, data.Query.Has)
	var err error
	if data.Processes, err = r.Inspector.Processes(r.Context()); err != nil {
		return err
	}
	v := web.View{Template: "search", Title: "Instances", Section: "Instances"}
	if data.Page, err = list(r); err != nil {
		v.Problem = r.ProblemOf(err)
	}
	data.graphs = graphsOf(r, data.Instances)
	v.Data = data
	return r.Render(v)
}

// onlyHit returns the id of the one instance that typed stands for, or "". A whole
// key beats longer ones that begin with it, and a key's latest run its earlier ones.
func onlyHit(r *web.Request, typed string) (string, error) {
	for _, filter := range []orchestrator.Filter{{Key: typed}, {KeyPrefix: typed}} {
		page, err := r.Engine.List(r.Context(), filter, "", 10)
		if err != nil {
			return "", err
		}
		if len(page.Instances) == 0 {
			continue
		}
		latest := slices.MaxFunc(page.Instances, func(a, b orchestrator.Instance) int { return a.Generation - b.Generation })
		another := func(i orchestrator.Instance) bool {
			return i.Process != latest.Process || i.BusinessKey != latest.BusinessKey
		}
		if page.Next != "" || slices.ContainsFunc(page.Instances, another) {
			return "", nil
		}
		return latest.ID, nil
	}
	instance, err := r.Engine.Get(r.Context(), strings.TrimSpace(typed))
	if errors.Is(err, orchestrator.ErrNotFound) {
		return "", nil
	}
	return instance.ID, err
}
