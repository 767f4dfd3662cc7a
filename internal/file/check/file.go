// Package check is what the loaders of definition files share: their result,
// the checks of a finished graph, and the settings that both formats have.
package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/encoding"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

const (
	// MaxBytes is the largest definition file.
	MaxBytes = encoding.MaxBytes
	// MaxDepth is the deepest nesting of elements or values.
	MaxDepth = encoding.MaxDepth
	// maxExpressionBytes bounds all of a file's expressions together, and so the time to compile them.
	maxExpressionBytes = 512 << 10
	// maxFindings keeps the report on a hopeless file small.
	maxFindings = 200
)

// Place is where something stands in a file.
type Place struct {
	// Line counts from 1; it is 0 for the file as a whole.
	Line int
	// Element is the id of the nearest element that has one.
	Element string
}

// Finding is a fault or a warning.
type Finding struct {
	Place
	Message string
}

// File is what a loader found. Its graphs may be used only if it has no faults.
type File struct {
	Graphs           graph.File
	Faults, Warnings []Finding
	// AllowsUnreachable makes a node that nothing leads to a warning.
	AllowsUnreachable bool

	expressionBytes int
}

// Fault records something that keeps the file from loading.
func (f *File) Fault(at Place, format string, args ...any) { add(&f.Faults, at, format, args) }

// Warn records something that may not do what its author meant.
func (f *File) Warn(at Place, format string, args ...any) { add(&f.Warnings, at, format, args) }

func add(list *[]Finding, at Place, format string, args []any) {
	if len(*list) > maxFindings {
		return
	}
	at.Element = printable(text.Cut(at.Element, text.MaxName))
	finding := Finding{Place: at, Message: printable(text.Clean(fmt.Sprintf(format, args...)))}
	if len(*list) == maxFindings {
		finding = Finding{Message: fmt.Sprintf("only the first %d findings are listed", maxFindings)}
	}
	if !slices.Contains(*list, finding) {
		*list = append(*list, finding)
	}
}

// printable keeps a file's text from steering the terminal that shows a finding.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || 0x7f <= r && r < 0xa0 {
			return ' '
		}
		return r
	}, s)
}

// Label makes one line of a name that a modeller has wrapped.
func Label(name string) string {
	return text.Cut(strings.Join(strings.Fields(printable(name)), " "), text.MaxName)
}

// Seal checks a graph, and places each finding with the help of where.
func (f *File) Seal(g *graph.Graph, where func(node string) Place) {
	if faults, ok := errors.AsType[*graph.Faults](g.Seal()); ok {
		for _, fault := range faults.List {
			if fault.Unreachable && f.AllowsUnreachable {
				f.Warn(where(fault.Node), "%s", fault.Problem)
			} else {
				f.Fault(where(fault.Node), "%s", fault.Problem)
			}
		}
	}
	if len(g.Nodes) <= graph.MaxNodes && !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return g.Node(n.ID) != n }) {
		f.checkEnds(g, where)
		f.checkJoins(g, where)
	}
	for _, n := range g.Nodes {
		if o := n.Work; o != nil && n.Kind != graph.External && len(o.Users)+len(o.Groups) == 0 && o.Assign.IsZero() && o.Station == "" {
			f.Warn(where(n.ID), "is a task with nobody to do it, so anyone may; give it an assignee, candidate users or candidate groups")
		}
	}
}

// Sort puts the findings in the order of the file.
func (f *File) Sort() {
	for _, list := range [][]Finding{f.Faults, f.Warnings} {
		slices.SortStableFunc(list, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	}
}
