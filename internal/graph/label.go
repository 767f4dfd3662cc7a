package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/text"
)

// MaxLabels is the most paths that one process can label its instances by.
const MaxLabels = 20

// Label names the values at a path in the payload. It is data and not code, so
// that whoever changes a payload can keep its labels current.
type Label struct {
	Name string `json:"name"`
	// Path is keys joined by dots; see payload.ValuesAt.
	Path string `json:"path"`
}

// HasLabel reports whether the process has a label of this name.
func (g *Graph) HasLabel(name string) bool {
	return slices.ContainsFunc(g.Labels, func(l Label) bool { return l.Name == name })
}

func (g *Graph) labelFaults() (faults []Fault) {
	fault := func(format string, args ...any) {
		faults = append(faults, Fault{Problem: fmt.Sprintf(format, args...)})
	}
	if len(g.Labels) > MaxLabels {
		fault("it has %d labels; the limit is %d", len(g.Labels), MaxLabels)
	}
	for _, l := range g.Labels {
		switch {
		case text.NameFault(l.Name) != "":
			fault("a label's name %s", text.NameFault(l.Name))
		case strings.ContainsAny(l.Name, "=/"):
			fault("label %q has = or / in its name; remove it", l.Name)
		case text.NameFault(l.Path) != "" || slices.Contains(strings.Split(l.Path, "."), ""):
			fault("label %q has the path %q; write the payload's keys joined by dots, such as customer.email", l.Name, text.Cut(l.Path, 100))
		}
	}
	return faults
}
