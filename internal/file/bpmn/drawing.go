package bpmn

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/graph"
)

// drawing reads the diagram that shows the element id: all of it, or only the given elements.
func (l *loader) drawing(id string, only map[string]check.Place) *graph.Drawing {
	wanted := func(id string) bool {
		_, listed := only[id]
		return only == nil || listed
	}
	for _, diagram := range l.root.all("di:BPMNDiagram") {
		plane := diagram.child("di:BPMNPlane")
		shapes := plane.all("di:BPMNShape")
		if !slices.ContainsFunc(shapes, func(shape *element) bool { return shape.ref("bpmnElement") == id }) {
			continue
		}
		drawing := &graph.Drawing{}
		for _, shape := range shapes {
			if e := l.byID[shape.ref("bpmnElement")]; e != nil && wanted(e.id) {
				marker, _ := l.definition(e)
				drawing.Shapes = append(drawing.Shapes, graph.Shape{
					ID: e.id, Element: e.name, Marker: marker, Label: cmp.Or(label(e), check.Label(e.child("text").text())),
					Box: box(shape), LabelBox: box(shape.child("di:BPMNLabel")),
				})
			}
		}
		for _, edge := range plane.all("di:BPMNEdge") {
			if e := l.byID[edge.ref("bpmnElement")]; e != nil && wanted(e.ref("sourceRef")) && wanted(e.ref("targetRef")) {
				drawing.Lines = append(drawing.Lines, line(e, edge))
			}
		}
		return drawing
	}
	return nil
}

func line(e, edge *element) graph.Line {
	line := graph.Line{
		From: e.ref("sourceRef"), To: e.ref("targetRef"), Label: label(e),
		LabelBox: box(edge.child("di:BPMNLabel")), Dashed: e.name != "sequenceFlow",
	}
	for _, point := range edge.all("di:waypoint") {
		line.Points = append(line.Points, [2]float64{coordinate(point, "x"), coordinate(point, "y")})
	}
	return line
}

func box(e *element) graph.Box {
	bounds := e.child("di:Bounds")
	return graph.Box{X: coordinate(bounds, "x"), Y: coordinate(bounds, "y"), W: coordinate(bounds, "width"), H: coordinate(bounds, "height")}
}

// coordinate gives 0 for nonsense: a bad layout is no reason to refuse a process.
func coordinate(e *element, name string) float64 {
	const farthest = 1e6
	value, err := strconv.ParseFloat(e.attr(name), 64)
	if err != nil || math.IsNaN(value) || math.Abs(value) > farthest {
		return 0
	}
	return value
}
