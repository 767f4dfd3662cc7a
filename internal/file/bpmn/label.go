package bpmn

import (
	"strings"

	"github.com/steptable/steptable/internal/graph"
)

// labelsOf reads a process's "name=path, name=path". A name alone is its own path.
func labelsOf(process *element) (labels []graph.Label) {
	for item := range strings.SplitSeq(process.attr("steptable:labels"), ",") {
		name, path, paired := strings.Cut(item, "=")
		if !paired {
			path = name
		}
		if strings.TrimSpace(item) != "" {
			labels = append(labels, graph.Label{Name: strings.TrimSpace(name), Path: strings.TrimSpace(path)})
		}
	}
	return labels
}
