package studio

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/dmn"
	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/flow/bpmn"
	"github.com/steptable/steptable/internal/text"
)

// A document is a flow or a grid.
type document struct {
	id   ID
	flow *flow.Flow
	grid *flow.Grid
	// source is the other tool's file that it was read from, and deployed the file of a release.
	source, deployed []byte
}

func decodeDocument(id ID, data []byte) (d *document, err error) {
	d = &document{id: id}
	if id.Kind == Flow {
		if d.flow, err = flow.Decode(data); err == nil {
			d.flow.Key = id.Key
		}
	} else if d.grid, err = flow.DecodeGrid(data); err == nil {
		d.grid.Key = id.Key
	}
	return d, err
}

func flowDocument(f *flow.Flow) *document { return &document{id: ID{Flow, f.Key}, flow: f} }
func gridDocument(g *flow.Grid) *document { return &document{id: ID{Table, g.Key}, grid: g} }

func (d *document) encode() json.RawMessage {
	if d.flow != nil {
		return encode(d.flow)
	}
	return encode(d.grid)
}

func (d *document) summary() summary {
	if d.flow == nil {
		return summary{Name: d.grid.Name, Inputs: d.grid.Inputs, Outputs: d.grid.Outputs}
	}
	s := summary{Name: d.flow.Name, Description: d.flow.Description, Starters: d.flow.Starters, Inputs: d.flow.Required()}
	if len(d.flow.Form) > 0 {
		s.Prefix = d.flow.Prefix
	}
	for c := range d.flow.All() {
		if c.Table != "" && !slices.Contains(s.Tables, c.Table) {
			s.Tables = append(s.Tables, c.Table)
		} else if c.Process != "" {
			s.Calls = append(s.Calls, c.Process)
		}
	}
	return s
}

func (d *document) names() []flow.Person {
	if d.flow != nil {
		return d.flow.Names()
	}
	return d.grid.Names()
}

// changesSince lists the differences from an earlier document, which may be nil.
func (d *document) changesSince(earlier *document) []Change {
	earlier = cmp.Or(earlier, new(document))
	var found []flow.Change
	if d.flow != nil {
		found = flow.Changes(earlier.flow, d.flow)
	} else {
		found = flow.GridChanges(earlier.grid, d.grid)
	}
	changes := []Change{}
	for _, c := range found {
		changes = append(changes, Change(c))
	}
	if earlier.id == d.id && !slices.Equal(earlier.source, d.source) {
		changes = append(changes, Change{Subject: "The imported file", What: "replaced"})
	}
	return changes
}

// file returns the BPMN or DMN file.
func (d *document) file() ([]byte, error) {
	switch {
	case d.deployed != nil:
		return d.deployed, nil
	case d.flow != nil:
		return bpmn.Write(d.flow, d.source)
	}
	rows, _ := d.grid.Compile(nil)
	var old dmn.Grid
	if d.source != nil {
		old = dmn.Load(d.source).Grids()[0] // readFile has seen it
	}
	t := dmn.Grid{Key: d.grid.Key, Name: d.grid.Name, HitPolicy: d.grid.HitPolicy, Inputs: columnsOf(d.grid.Inputs, old.Inputs), Outputs: columnsOf(d.grid.Outputs, old.Outputs)}
	if t.HitPolicy == old.HitPolicy {
		t.Aggregation = old.Aggregation
	}
	for _, r := range rows {
		t.Rules = append(t.Rules, dmn.Row{ID: d.grid.Rows[r.Row-1].ID, When: r.When, Then: r.Then, Note: r.Note})
	}
	return dmn.SetGrid(d.source, t)
}

// columnsOf keeps what the source says of a column and the grid does not show.
func columnsOf(values []flow.Value, old []dmn.Column) (columns []dmn.Column) {
	for _, v := range values {
		var c dmn.Column
		if at := slices.IndexFunc(old, func(c dmn.Column) bool { return c.Expression == v.Key }); at >= 0 {
			c = old[at]
		}
		if was := valueOf(c); c.Expression == "" || was.Type != v.Type || !slices.Equal(was.Choices, v.Choices) {
			choices := make([]string, len(v.Choices))
			for i, choice := range v.Choices {
				choices[i] = flow.Quote(choice)
			}
			c.Type = cmp.Or(map[flow.Type]string{flow.Number: "number", flow.Money: "number", flow.YesNo: "boolean"}[v.Type], "string")
			c.Values = strings.Join(choices, ", ")
		}
		c.Expression, c.Label = v.Key, v.Label
		columns = append(columns, c)
	}
	return columns
}

func valueOf(c dmn.Column) flow.Value {
	v := flow.Value{Key: c.Expression, Label: cmp.Or(c.Label, c.Expression), Type: flow.Text}
	switch c.Type {
	case "number", "integer", "long", "double":
		v.Type = flow.Number
	case "boolean":
		v.Type = flow.YesNo
	default:
		if json.Unmarshal([]byte("["+c.Values+"]"), &v.Choices) != nil || len(v.Choices) == 0 {
			v.Choices = nil
		} else {
			v.Type = flow.Choice
		}
	}
	return v
}

func gridOf(t dmn.Grid) *flow.Grid {
	g := &flow.Grid{Key: t.Key, Name: cmp.Or(t.Name, t.Key), HitPolicy: t.HitPolicy, Inputs: []flow.Value{}, Outputs: []flow.Value{}, Rows: []flow.GridRow{}}
	for _, c := range t.Inputs {
		g.Inputs = append(g.Inputs, valueOf(c))
	}
	for _, c := range t.Outputs {
		g.Outputs = append(g.Outputs, valueOf(c))
	}
	columns := g.Columns()
	for _, rule := range t.Rules {
		cells := make([]string, len(columns))
		for i, feel := range slices.Concat(rule.When, rule.Then)[:min(len(columns), len(rule.When)+len(rule.Then))] {
			cells[i] = columns[i].Cell(feel, i >= len(g.Inputs))
		}
		g.Rows = append(g.Rows, flow.GridRow{ID: rule.ID, Cells: cells, Note: rule.Note})
	}
	return g
}

// readFile reads a BPMN file, or a DMN file with one table.
func readFile(file []byte) (*document, error) {
	if model := dmn.Load(file); len(model.Decisions) > 0 {
		if len(model.Decisions) > 1 || len(model.Grids()) == 0 {
			return nil, text.Invalid("the designer opens a DMN file with one decision, which is a table; deploy this one as a file, and flows can use its tables")
		}
		d := gridDocument(gridOf(model.Grids()[0]))
		d.source = file
		return d, nil
	}
	f, err := bpmn.Read(file)
	if err != nil {
		return nil, err
	}
	d := flowDocument(f)
	if !bpmn.IsOwn(f, file) {
		d.source = file
	}
	return d, nil
}
