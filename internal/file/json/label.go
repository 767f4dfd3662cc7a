package json

import "github.com/steptable/steptable/internal/graph"

// labels reads {"name": "path"}, where a list of paths may stand for one.
func (l *loader) labels(file *object) {
	if !file.has("labels") {
		return
	}
	o := file.inner("labels")
	for _, name := range o.keys {
		var paths []string
		if o.get(name).IsArray() {
			paths = o.texts(name)
		} else {
			paths = []string{o.text(name)}
		}
		for _, path := range paths {
			l.graph.Labels = append(l.graph.Labels, graph.Label{Name: name, Path: path})
		}
	}
}
