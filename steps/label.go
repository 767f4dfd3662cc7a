package steps

import (
	"reflect"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
)

// Label indexes each instance by the values at a path in its payload, so that it
// can be found, and sent signals, by any of them. They are kept current in the
// transaction of whatever changes the payload.
//
// The path is the payload's JSON keys joined by dots, such as "customer.email",
// and is checked against P. A list stands for each of its elements, and "*" for
// each value of a map. To give one label several paths, call Label again.
func (d Definition[P]) Label(name, path string) Definition[P] {
	d.labels = append(slices.Clip(d.labels), graph.Label{Name: name, Path: path})
	return d.sealed()
}

func (c *compiler[P]) checkLabels(labels []graph.Label) {
	for _, l := range labels {
		if err := payload.CheckPath(reflect.TypeFor[P](), l.Path); err != nil {
			c.fault("", "label %q has the path %q, but %v", l.Name, l.Path, err)
		}
	}
}
