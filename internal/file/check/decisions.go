package check

import (
	"slices"

	"github.com/steptable/steptable/internal/file/dmn"
	"github.com/steptable/steptable/internal/graph"
)

// Decisions loads and checks a DMN file.
func Decisions(data []byte) *File {
	m := dmn.Load(data)
	m.Analyse()
	f := &File{Graphs: graph.File{Source: slices.Clone(data)}}
	for _, d := range m.Decisions {
		f.Graphs.Decisions = append(f.Graphs.Decisions, graph.Decision{Key: d.Key, Name: d.Name, Tag: d.Tag, Fingerprint: d.Fingerprint})
	}
	for _, found := range m.Faults {
		f.Fault(Place{Line: found.Line, Element: found.Decision}, "%s", found.Message)
	}
	for _, found := range m.Warnings {
		f.Warn(Place{Line: found.Line, Element: found.Decision}, "%s", found.Message)
	}
	return f
}
