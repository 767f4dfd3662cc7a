package instances

import (
	"cmp"
	"errors"
	"html/template"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"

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
	// Similar says that nothing matched, and that the list is of keys which look like the one typed.
	Similar bool
	// Labelled is the search for the typed text as a label, if that finds something too.
	Labelled template.URL
	// Unmatched says that there are signals by label which have reached nobody.
	Unmatched bool
	Terms     []term
	Paging    web.Paging
	graphSet
}

// A graphSet has nil for a version that cannot be read.
type graphSet map[versionID]*orchestrator.Graph

func (s graphSet) sorted() (graphs []*orchestrator.Graph) {
	for _, v := range slices.SortedFunc(maps.Keys(s), func(a, b versionID) int { return cmp.Or(cmp.Compare(a.process, b.process), b.number-a.number) }) {
		if s[v] != nil {
			graphs = append(graphs, s[v])
		}
	}
	return graphs
}

type versionID struct {
	process string
	number  int
}

// StepTitle names an instance's step for people, which a BPMN file's ids do not.
func (s graphSet) StepTitle(i orchestrator.Instance) string {
	if g := s[versionID{i.Process, i.ProcessVersion}]; g != nil {
		if at := slices.IndexFunc(g.Steps, func(s orchestrator.GraphStep) bool { return s.ID == i.CurrentStep }); at >= 0 {
			return g.Steps[at].Title
		}
	}
	return i.CurrentStep
}

func graphsOf(r *web.Request, instances []orchestrator.Instance) graphSet {
	graphs := graphSet{}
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
	data := searchData{Query: filterOnly(r.URL.Query()), Statuses: web.Statuses}
	later := r.URL.Query().Has("after")
	holders, asLabel, holder, err := labelled(r)
	if err != nil {
		return err
	}
	if data.Query.Has("q") && len(data.Query) == 1 && !later {
		if id, err := onlyHit(r, data.Query.Get("q")); err != nil && !errors.Is(err, orchestrator.ErrInvalid) {
			return err
		} else if id != "" && (holders == 0 || holders == 1 && holder == id) {
			return r.Redirect("instances/" + id)
		}
	}
	data.Advanced = slices.ContainsFunc([]string{"tenant", "version", "step_contains", "error_contains", "parent", "from", "until", "field", "value", "key"}, data.Query.Has)
	unmatched, err := r.Inspector.UnmatchedSignals(r.Context(), 0)
	if err != nil {
		return err
	}
	data.Labelled, data.Unmatched = template.URL(asLabel.Encode()), len(unmatched.Signals) > 0
	if data.Processes, err = r.Inspector.Processes(r.Context()); err != nil {
		return err
	}
	v := web.View{Template: "search", Title: "Instances", Section: "Instances"}
	data.Page, err = list(r)
	if err == nil && len(data.Instances) == 0 && data.Next == "" && !later {
		if holders == 1 && len(data.Query) == 1 {
			return r.Redirect("instances/" + holder)
		} else if holders > 0 {
			return r.Redirect("instances?" + asLabel.Encode())
		}
		data.Instances, err = similar(r)
		data.Similar = len(data.Instances) > 0
	}
	if err != nil {
		v.Problem = r.ProblemOf(err)
	}
	data.graphSet, data.Paging = graphsOf(r, data.Instances), r.Paging("instances", data.Query, "after", data.Next)
	data.Terms = termsOf(data.Query, data.graphSet, data.Instances)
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
			return i.Process != latest.Process || i.BusinessKey != latest.BusinessKey || i.Tenant != latest.Tenant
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

// similar returns the instances that the other filters match, and whose key is a likely reading of the typed one.
func similar(r *web.Request) (found []orchestrator.Instance, _ error) {
	filter, err := readFilter(r)
	if err != nil {
		return nil, err
	}
	for _, key := range readingsOf(filter.KeyPrefix) {
		filter.KeyPrefix, filter.Key = "", key
		page, err := r.Engine.List(r.Context(), filter, "", 10)
		if err != nil && !errors.Is(err, orchestrator.ErrInvalid) {
			return nil, err
		}
		found = append(found, page.Instances...)
	}
	return found, nil
}

// maxWords bounds the readings of a typed key.
const maxWords = 6

// readingsOf returns the keys that somebody may mean by "#1042", "order 1042" or "10 42", the fullest first.
func readingsOf(typed string) (keys []string) {
	typed = strings.ToLower(width.Fold.String(typed))
	isFiller := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	add := func(key string) {
		if key != "" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	add(strings.TrimFunc(typed, isFiller))
	words := strings.FieldsFunc(typed, isFiller)
	for words = words[max(0, len(words)-maxWords):]; len(words) > 0; words = words[1:] {
		for _, separator := range []string{"", "-", "_", "/", " "} {
			add(strings.Join(words, separator))
		}
		// Words before a number only say what it is. Half of a number is another number.
		if strings.ContainsFunc(words[0], unicode.IsDigit) {
			add(strings.TrimLeftFunc(strings.Join(words, ""), unicode.IsLetter))
			break
		}
	}
	return keys
}
