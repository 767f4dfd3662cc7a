package dmn

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"slices"
	"strconv"

	"github.com/steptable/steptable/internal/text"
)

// Grid is a decision table as text, for the designer.
type Grid struct {
	Key, Name, HitPolicy, Aggregation string
	Inputs, Outputs                   []Column
	Rules                             []Row
}

// Column is an input or an output of a Grid. ID ties it to the file's own, whose other
// settings are then kept. Expression computes an input, and names an output.
type Column struct{ ID, Label, Expression, Type, Values, Default string }

// Row is a rule of a Grid.
type Row struct {
	ID         string
	When, Then []string
	Note       string
}

// Grids returns the decisions that are tables, even if the file has faults.
func (m *Model) Grids() (grids []Grid) {
	for _, d := range m.Decisions {
		t := d.node.table
		if t == nil {
			continue
		}
		g := Grid{Key: d.Key, Name: d.node.attr("name"), HitPolicy: t.policy, Aggregation: t.aggregation}
		for _, c := range t.all("input") {
			e := c.child("inputExpression")
			g.Inputs = append(g.Inputs, Column{ID: c.attr("id"), Label: c.attr("label"), Expression: e.source(), Type: e.attr("typeRef"), Values: c.child("inputValues").source()})
		}
		for _, c := range t.all("output") {
			g.Outputs = append(g.Outputs, Column{c.attr("id"), c.attr("label"), c.attr("name"), c.attr("typeRef"), c.child("outputValues").source(), c.child("defaultOutputEntry").source()})
		}
		for _, r := range t.rules {
			g.Rules = append(g.Rules, Row{r.attr("id"), sources(r.all("inputEntry")), sources(r.all("outputEntry")), r.child("description").text()})
		}
		grids = append(grids, g)
	}
	return grids
}

func sources(cells []*element) []string {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cell.source()
	}
	return texts
}

const emptyFile = `<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" id="definitions" name="Decisions" namespace="urn:steptable:decisions"/>`

// SetGrid writes g into a file, or into a new one if source is empty. It
// reuses the elements that are there, so what a Grid does not hold is kept.
func SetGrid(source []byte, g Grid) ([]byte, error) {
	if len(source) == 0 {
		source = []byte(emptyFile)
	}
	root, _, err := parse(source)
	if err != nil {
		return nil, text.Invalid("cannot read the file: %w", err)
	} else if err := text.CheckName("the decision's key", g.Key); err != nil {
		return nil, err
	}
	w := writer{prefix: root.prefix, ids: map[string]bool{}}
	w.collect(root)
	at := slices.IndexFunc(root.children, func(e *element) bool { return e.name == "decision" && idOf(e) == g.Key })
	if at < 0 {
		if at = slices.IndexFunc(root.children, func(e *element) bool { return e.name == "DMNDI" }); at < 0 {
			at = len(root.children)
		}
		root.children = slices.Insert(root.children, at, w.element("decision"))
		root.children[at].set("id", g.Key)
	}
	decision := root.children[at]
	if box := decision.child(boxes...); box != nil && box.name != "decisionTable" {
		return nil, text.Invalid("the decision %q is not a table", g.Key)
	}
	decision.set("name", cmp.Or(g.Name, g.Key))
	if err := w.table(w.ensure(decision, "decisionTable"), g); err != nil {
		return nil, err
	}
	b := bytes.NewBufferString(xml.Header)
	root.write(b, "")
	return b.Bytes(), nil
}

type writer struct {
	prefix string
	ids    map[string]bool
	next   int
}

func (w *writer) collect(e *element) {
	w.ids[e.attr("id")] = true
	for _, child := range e.children {
		w.collect(child)
	}
}

func (w *writer) element(name string) *element { return &element{prefix: w.prefix, name: name} }

func (w *writer) ensure(parent *element, name string) *element {
	if parent.child(name) == nil {
		parent.children = append(parent.children, w.element(name))
	}
	return parent.child(name)
}

// set removes the attribute if value is empty.
func (e *element) set(name, value string) {
	at := slices.IndexFunc(e.attributes, func(a xml.Attr) bool { return a.Name == xml.Name{Local: name} })
	switch {
	case at >= 0 && value == "":
		e.attributes = slices.Delete(e.attributes, at, at+1)
	case at >= 0:
		e.attributes[at].Value = value
	case value != "":
		e.attributes = append(e.attributes, xml.Attr{Name: xml.Name{Local: name}, Value: value})
	}
}

func (e *element) drop(names ...string) {
	e.children = slices.DeleteFunc(e.children, func(child *element) bool { return slices.Contains(names, child.name) })
}

// optional sets the text of a child, which is left out if that is empty.
func (w *writer) optional(parent *element, name, source string) {
	if w.ensure(w.ensure(parent, name), "text").content = []byte(source); source == "" {
		parent.drop(name)
	}
}

// reuser hands out the children of one name by id, each once, with their old positions. For another id it makes one.
func (w *writer) reuser(parent *element, name string) func(id string) (*element, int) {
	old, positions := parent.all(name), map[string]int{}
	for i, e := range old {
		positions[e.attr("id")] = i
	}
	return func(id string) (*element, int) {
		if at, ok := positions[id]; ok && id != "" {
			delete(positions, id)
			return old[at], at
		}
		for w.ids[id] || id == "" {
			w.next++
			id = name + "_" + strconv.Itoa(w.next)
		}
		e := w.element(name)
		e.set("id", id)
		w.ids[id] = true
		return e, -1
	}
}

func (w *writer) table(t *element, g Grid) error {
	if g.HitPolicy != "UNIQUE" || t.attr("hitPolicy") != "" {
		t.set("hitPolicy", g.HitPolicy)
	}
	t.set("aggregation", g.Aggregation)
	reuseInput, reuseOutput, reuseRule := w.reuser(t, "input"), w.reuser(t, "output"), w.reuser(t, "rule")
	annotations := t.all("annotation")
	t.drop("input", "output", "annotation", "rule")
	var inputsWere, outputsWere []int
	for _, c := range g.Inputs {
		e, was := reuseInput(c.ID)
		e.set("label", c.Label)
		w.ensure(e, "inputExpression").set("typeRef", c.Type)
		w.ensure(e.child("inputExpression"), "text").content = []byte(c.Expression)
		w.optional(e, "inputValues", c.Values)
		t.children, inputsWere = append(t.children, e), append(inputsWere, was)
	}
	for _, c := range g.Outputs {
		e, was := reuseOutput(c.ID)
		e.set("label", c.Label)
		e.set("name", c.Expression)
		e.set("typeRef", c.Type)
		e.drop("defaultOutputEntry") // it must come last
		w.optional(e, "outputValues", c.Values)
		w.optional(e, "defaultOutputEntry", c.Default)
		t.children, outputsWere = append(t.children, e), append(outputsWere, was)
	}
	t.children = append(t.children, annotations...)
	for i, row := range g.Rules {
		if len(row.When) != len(g.Inputs) || len(row.Then) != len(g.Outputs) {
			return text.Invalid("rule %d has %d inputs and %d outputs, but the table has %d and %d", i+1, len(row.When), len(row.Then), len(g.Inputs), len(g.Outputs))
		}
		e, _ := reuseRule(row.ID)
		var note []*element
		if row.Note != "" {
			note = append(note, &element{prefix: w.prefix, name: "description", content: []byte(row.Note)})
		}
		e.children = slices.Concat(note, e.all("extensionElements"),
			w.cells(e, "inputEntry", inputsWere, row.When), w.cells(e, "outputEntry", outputsWere, row.Then), e.all("annotationEntry"))
		t.children = append(t.children, e)
	}
	return nil
}

func (w *writer) cells(rule *element, name string, were []int, texts []string) []*element {
	old, cells := rule.all(name), make([]*element, len(texts))
	for i, source := range texts {
		if cells[i] = w.element(name); were[i] >= 0 && were[i] < len(old) {
			cells[i] = old[were[i]]
		}
		w.ensure(cells[i], "text").content = []byte(source)
	}
	return cells
}
