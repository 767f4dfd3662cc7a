package decisions

import "github.com/steptable/steptable/internal/file/dmn"

// Table is a decision table as a grid of text, for editors.
type Table struct {
	// Key is the decision's id.
	Key  string `json:"key"`
	Name string `json:"name"`
	// HitPolicy is UNIQUE, FIRST, PRIORITY, ANY, COLLECT, RULE ORDER or OUTPUT ORDER.
	HitPolicy string `json:"hit_policy"`
	// Aggregation is empty, or with COLLECT one of SUM, MIN, MAX and COUNT.
	Aggregation string   `json:"aggregation,omitempty"`
	Inputs      []Column `json:"inputs"`
	Outputs     []Column `json:"outputs"`
	Rules       []Rule   `json:"rules"`
}

// Column is an input or an output of a table.
type Column struct {
	// ID ties the column to the file's own, whose other settings are then kept. Leave it empty for a new one.
	ID    string `json:"id,omitempty"`
	Label string `json:"label,omitempty"`
	// Expression computes an input, such as order.amount. For an output it is the name.
	Expression string `json:"expression"`
	// Type is DMN's, such as string, number, boolean or date.
	Type string `json:"type,omitempty"`
	// Values lists the possible ones, as in "low", "high". For an output, the highest priority comes first.
	Values string `json:"values,omitempty"`
	// Default is an output's value when no rule matches.
	Default string `json:"default,omitempty"`
}

// Rule is a row of a table.
type Rule struct {
	// ID is as in Column.
	ID string `json:"id,omitempty"`
	// When has unary tests for each input, such as > 100, or - for any value.
	When []string `json:"when"`
	// Then has an expression for each output, such as "director" with its quotes.
	Then []string `json:"then"`
	Note string   `json:"note,omitempty"`
}

// Tables returns the decisions whose logic is a table, in the file's order.
func (m *Model) Tables() []Table {
	column := func(c dmn.Column) Column { return Column(c) }
	return each(m.model.Grids(), func(g dmn.Grid) Table {
		return Table{g.Key, g.Name, g.HitPolicy, g.Aggregation, each(g.Inputs, column), each(g.Outputs, column), each(g.Rules, func(r dmn.Row) Rule { return Rule(r) })}
	})
}

// SetTable returns the DMN file source with t in place of the table that has
// its key, or added to it. An empty source makes a new file. The rest of the
// file is kept. The cells are not checked: [Parse] the result.
func SetTable(source []byte, t Table) ([]byte, error) {
	column := func(c Column) dmn.Column { return dmn.Column(c) }
	return dmn.SetGrid(source, dmn.Grid{
		Key: t.Key, Name: t.Name, HitPolicy: t.HitPolicy, Aggregation: t.Aggregation,
		Inputs: each(t.Inputs, column), Outputs: each(t.Outputs, column), Rules: each(t.Rules, func(r Rule) dmn.Row { return dmn.Row(r) }),
	})
}
