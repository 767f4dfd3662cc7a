package files

import (
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
)

// Report says what a file holds, what it needs in order to run, and what is wrong with it.
type Report struct {
	// Processes are the names that instances are started by.
	Processes []string `json:"processes"`
	// Decisions are the ids of those in a DMN file.
	Decisions []string `json:"decisions"`
	// Decides are the decisions that the processes use. Each must be deployed, or have a handler of its name.
	Decides []string `json:"decides"`
	// Handlers are those that the file's steps name. Each must be registered in every replica
	// that is to run the file, but a deployed decision will do for one that is also in Decides.
	Handlers []string `json:"handlers"`
	// Topics need outside workers.
	Topics []string `json:"topics"`
	// Hosts must be in Config.HTTPHosts. A host that is computed is not listed.
	Hosts []string `json:"hosts"`
	// Calls are the processes outside the file that it calls.
	Calls []string `json:"calls"`
	// Faults keep the file from loading. Warnings do not.
	Faults   []Finding `json:"faults"`
	Warnings []Finding `json:"warnings"`
}

// RequiredHandlers returns the Handlers that no deployed decision can stand in for.
func (r Report) RequiredHandlers() []string {
	return slices.DeleteFunc(slices.Clone(r.Handlers), func(name string) bool {
		_, found := slices.BinarySearch(r.Decides, name)
		return found
	})
}

// Finding is one fault or warning.
type Finding struct {
	// Line counts from 1, and is 0 for the file as a whole.
	Line int `json:"line,omitempty"`
	// Element is the id of the element or node concerned, if there is one.
	Element string `json:"element,omitempty"`
	Message string `json:"message"`
}

// String is the finding on one line.
func (f Finding) String() string {
	s := f.Message
	if f.Element != "" {
		s = fmt.Sprintf("%q: %s", f.Element, s)
	}
	if f.Line > 0 {
		s = fmt.Sprintf("line %d: %s", f.Line, s)
	}
	return s
}

// Error is the error for a file with faults.
type Error struct{ Faults []Finding }

func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString("invalid definition file:")
	for _, fault := range e.Faults {
		b.WriteString("\n  - " + fault.String())
	}
	return b.String()
}

// Unwrap makes the error match that of any other refused definition.
func (e *Error) Unwrap() error { return graph.ErrInvalid }

func newReport(loaded *check.File) Report {
	loaded.Sort()
	r := Report{Processes: []string{}, Faults: findings(loaded.Faults), Warnings: findings(loaded.Warnings)}
	for _, g := range loaded.Graphs.Processes {
		r.Processes = append(r.Processes, g.Process)
	}
	r.Decisions = []string{}
	for _, d := range loaded.Graphs.Decisions {
		r.Decisions = append(r.Decisions, d.Key)
	}
	own, required := map[string]bool{}, map[string]bool{}
	for _, g := range loaded.Graphs.All() {
		own[g.Process] = true
		r.addNeeds(g, required)
	}
	// A handler wins over the decision of its name, which is then never asked.
	r.Decides = slices.DeleteFunc(r.Decides, func(key string) bool { return required[key] })
	r.Calls = slices.DeleteFunc(r.Calls, func(process string) bool { return own[process] })
	for _, names := range []*[]string{&r.Decides, &r.Handlers, &r.Topics, &r.Hosts, &r.Calls} {
		slices.Sort(*names)
		*names = slices.DeleteFunc(append([]string{}, slices.Compact(*names)...), func(name string) bool { return name == "" })
	}
	return r
}

func (r *Report) addNeeds(g *graph.Graph, required map[string]bool) {
	for _, ref := range g.Refs() {
		needs, _ := recipe.Of(ref) // this release has just written it
		r.Decides = append(r.Decides, needs.Needs().Decisions...)
		for _, name := range needs.Handlers() {
			r.Handlers, required[name] = append(r.Handlers, name), true
		}
		if needs.Decision != nil {
			r.Handlers = append(r.Handlers, needs.Decision.Key)
		}
		if needs.HTTP != nil {
			r.Hosts = append(r.Hosts, needs.HTTP.Origin)
		}
	}
	for _, n := range g.Nodes {
		if n.Work != nil {
			r.Topics = append(r.Topics, n.Work.Topic)
		}
		if n.Children != nil {
			r.Calls = append(r.Calls, n.Children.Process)
		}
	}
}

func findings(list []check.Finding) []Finding {
	public := make([]Finding, len(list))
	for i, f := range list {
		public[i] = Finding{Line: f.Line, Element: f.Element, Message: f.Message}
	}
	return public
}
