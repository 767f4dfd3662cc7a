package flow

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/text"
)

// The limits of one table.
const (
	MaxGridRows    = 1000
	MaxGridColumns = 20
)

// Grid is a decision table as people type it.
type Grid struct {
	Key  string `json:"key"`
	Name string `json:"name"`
	// HitPolicy is DMN's: FIRST, UNIQUE, or what a table from elsewhere has.
	HitPolicy string    `json:"hitPolicy"`
	Inputs    []Value   `json:"inputs"`
	Outputs   []Value   `json:"outputs"`
	Rows      []GridRow `json:"rows"`
}

// GridRow is one rule.
type GridRow struct {
	// ID is the rule's in an imported file, whose other settings are then kept.
	ID string `json:"id,omitempty"`
	// Cells has one for each input, and then one for each output.
	Cells []string `json:"cells"`
	Note  string   `json:"note,omitempty"`
}

// DecodeGrid reads the editor's JSON.
func DecodeGrid(data []byte) (*Grid, error) {
	g := new(Grid)
	if err := decode(data, g); err != nil {
		return nil, err
	}
	width := len(g.Columns())
	if len(g.Rows) > MaxGridRows || width > MaxGridColumns {
		return nil, text.Invalid("a table has at most %d rows and %d columns; split it", MaxGridRows, MaxGridColumns)
	}
	if slices.ContainsFunc(g.Rows, func(r GridRow) bool { return len(r.Cells) != width }) {
		return nil, text.Invalid("every row of the table must have %d cells", width)
	}
	return g, nil
}

// Columns lists the inputs and then the outputs.
func (g *Grid) Columns() []Value { return slices.Concat(g.Inputs, g.Outputs) }

// A CompiledRow is a row in FEEL.
type CompiledRow struct {
	// Row counts from 1. Rows with nothing in them are left out.
	Row        int
	When, Then []string
	Note       string
}

// Compile turns the cells into FEEL, and reports those that it cannot.
func (g *Grid) Compile(strangers map[Person]bool) (rows []CompiledRow, findings []Finding) {
	findings = g.checkColumns()
	columns := g.Columns()
	for i, row := range g.Rows {
		if strings.TrimSpace(strings.Join(row.Cells, "")) == "" {
			continue
		}
		compiled := CompiledRow{Row: i + 1, Note: row.Note}
		for j, cell := range row.Cells {
			translate, into := Value.when, &compiled.When
			if j >= len(g.Inputs) {
				translate, into = Value.then, &compiled.Then
			}
			feel, err := translate(columns[j], strings.TrimSpace(cell))
			for _, p := range columns[j].names(cell) {
				if strangers[p] {
					err = fmt.Errorf("the directory has no %s “%s”", p.Kind, clip(p.Value))
				}
			}
			if *into = append(*into, feel); err != nil && len(findings) < 200 {
				findings = append(findings, Finding{Rows: []int{i + 1}, Column: j + 1, Message: capital(err.Error()) + "."})
			}
		}
		rows = append(rows, compiled)
	}
	if len(rows) == 0 {
		findings = append(findings, Finding{Message: "Fill in a row."})
	}
	return rows, findings
}

func (g *Grid) checkColumns() []Finding {
	c, taken := new(checker), map[string]string{}
	if c.name("", "The table", g.Name, true); len(g.Inputs) == 0 || len(g.Outputs) == 0 {
		c.fault("", "A table needs a condition column and a result column.")
	}
	for j, column := range g.Columns() {
		before := len(c.findings)
		if c.name("", "Every column", column.Label, true); j >= len(g.Inputs) {
			c.key("", column.Key, column.Label, taken)
		} else if strings.TrimSpace(column.Key) == "" {
			c.fault("", "Choose the field that “%s” reads.", clip(column.Label))
		}
		for i := range c.findings[before:] {
			c.findings[before+i].Column = j + 1
		}
	}
	return c.findings
}

// Names lists the users and groups in the table's cells.
func (g *Grid) Names() (people []Person) {
	columns, seen := g.Columns(), map[Person]bool{}
	for _, row := range g.Rows {
		for j, cell := range row.Cells {
			for _, p := range columns[j].names(cell) {
				if !seen[p] {
					people, seen[p] = append(people, p), true
				}
			}
		}
	}
	return people
}

func (v Value) names(cell string) (people []Person) {
	if cell = strings.TrimSpace(cell); v.Type != Someone && v.Type != Team || isBlank(cell) || isFormula(cell) {
		return nil
	}
	for _, name := range v.items(strings.TrimPrefix(signs.Replace(cell), "!=")) {
		people = append(people, Person{Kind: PersonKind(v.Type), Value: name})
	}
	return people
}

var (
	signs = strings.NewReplacer("≥", ">=", "≤", "<=", "≠", "!=", "<>", "!=", "＞", ">", "＜", "<", "…", "..", "\u00a0", " ")
	// listItem is text in quotes, or up to the next separator.
	listItem   = regexp.MustCompile(`\s*(?:"((?:[^"]|"")*)"\s*|([^,;，；、\n]+))`)
	comparison = regexp.MustCompile(`^(>=|<=|!=|>|<)\s*(.+)$`)
	interval   = regexp.MustCompile(`^([\[(]?)\s*(.+?)\s*(?:\.\.|[–—~]| - | to )\s*(.+?)\s*([\])]?)$`)
	hyphenated = regexp.MustCompile(`^([^-]+)-([^-]+)$`)
	twoBounds  = regexp.MustCompile(`^>(=?)\s*(.+?)\s*(?: and |&)\s*<(=?)\s*(.+)$`)
	truths     = map[string]string{
		"yes": "true", "true": "true", "1": "true", "да": "true", "истина": "true", "是": "true",
		"no": "false", "false": "false", "0": "false", "нет": "false", "ложь": "false", "否": "false",
	}
)

func isBlank(cell string) bool { return slices.Contains([]string{"", "-", "–", "—", "*"}, cell) }

// isFormula reports whether a cell is FEEL as it stands.
func isFormula(cell string) bool { return strings.HasPrefix(cell, "=") }

func (v Value) items(cell string) (items []string) {
	if cell = strings.TrimSpace(cell); slices.Contains(v.Choices, cell) {
		return []string{cell}
	}
	for _, m := range listItem.FindAllStringSubmatch(cell, -1) {
		if item := strings.ReplaceAll(m[1], `""`, `"`) + strings.TrimSpace(m[2]); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// constant writes one value of the column in FEEL.
func (v Value) constant(s string) (string, error) {
	switch {
	case v.Type.comparedAs() == Number:
		return TypedNumber(s)
	case v.Type == YesNo && truths[strings.ToLower(s)] == "":
		return "", fmt.Errorf("“%s” is neither yes nor no", clip(s))
	case v.Type == YesNo:
		return truths[strings.ToLower(s)], nil
	case v.Type == Date:
		day, err := typedDate(s)
		return Quote(day), err
	case len(v.Choices) > 0 && !slices.Contains(v.Choices, s):
		return "", fmt.Errorf("“%s” is not one of the choices: %s", clip(s), strings.Join(v.Choices, ", "))
	}
	return Quote(s), nil
}

// then translates a result.
func (v Value) then(cell string) (string, error) {
	switch {
	case isFormula(cell):
		return strings.TrimSpace(cell[1:]), nil
	case cell == "":
		return "", errors.New("this result is empty")
	case v.Type == Someone || v.Type == Team:
		return Quote(strings.Join(v.items(cell), ",")), nil
	}
	return v.constant(cell)
}

// when translates a condition into unary tests.
func (v Value) when(cell string) (string, error) {
	if isFormula(cell) {
		return strings.TrimSpace(cell[1:]), nil
	}
	if isBlank(cell) {
		return "-", nil
	}
	items, test := strings.Split(signs.Replace(cell), ";"), v.bounds
	if v.Type != Date && v.Type.comparedAs() != Number {
		for _, sign := range []string{"!=", "≠", "<>"} {
			if rest, negated := strings.CutPrefix(cell, sign); negated && !isBlank(strings.TrimSpace(rest)) {
				tests, err := v.when(strings.TrimSpace(rest))
				return "not(" + tests + ")", err
			}
		}
		items, test = v.items(cell), v.constant
	}
	if len(items) == 0 {
		return "", fmt.Errorf("“%s” names no value", clip(cell))
	}
	for i, item := range items {
		var err error
		if items[i], err = test(strings.TrimSpace(item)); err != nil {
			return "", err
		}
		if len(items) > 1 && strings.HasPrefix(items[i], "not(") {
			return "", errors.New("≠ cannot be one of several conditions")
		}
	}
	return strings.Join(items, ", "), nil
}

// bounds translates a comparison, a range or one value.
func (v Value) bounds(s string) (string, error) {
	between := func(open, from, to, shut string) (string, error) {
		low, lowErr := v.constant(from)
		high, highErr := v.constant(to)
		if lowErr != nil {
			return "", lowErr
		}
		return open + low + ".." + high + shut, highErr
	}
	if m := twoBounds.FindStringSubmatch(s); m != nil {
		return between(map[string]string{"": "(", "=": "["}[m[1]], m[2], m[4], map[string]string{"": ")", "=": "]"}[m[3]])
	}
	if m := comparison.FindStringSubmatch(s); m != nil {
		limit, err := v.constant(m[2])
		if m[1] == "!=" {
			return "not(" + limit + ")", err
		}
		return m[1] + " " + limit, err
	}
	if m := interval.FindStringSubmatch(s); m != nil {
		return between((m[1] + "[")[:1], m[2], m[3], (m[4] + "]")[:1])
	}
	if m := hyphenated.FindStringSubmatch(s); m != nil {
		return between("[", m[1], m[2], "]")
	}
	return v.constant(s)
}

// Cell is the inverse of Compile for one cell: as people would type it, or else the FEEL itself.
func (v Value) Cell(feel string, isOutput bool) string {
	translate := v.when
	if feel = strings.TrimSpace(feel); isOutput {
		translate = v.then
	} else if isBlank(feel) {
		return ""
	}
	plain := strings.NewReplacer(`"`, "", "true", "yes", "false", "no").Replace(feel)
	if v.Type != YesNo {
		plain = strings.ReplaceAll(feel, `"`, "")
	}
	if again, err := translate(plain); err == nil && !isFormula(plain) && strings.EqualFold(tight.Replace(again), tight.Replace(feel)) {
		return plain
	}
	if feel == "" {
		return "=null"
	}
	return "=" + feel
}

var tight = strings.NewReplacer(`", "`, `","`, "> ", ">", "< ", "<", "= ", "=")

// pastedCell is one in quotes, as a spreadsheet copies a cell with a line break in it, or else all up to the next tab.
var pastedCell = regexp.MustCompile(`(?:"((?:[^"]|"")*)"|([^\t\n]*))(\t|\n|$)`)

// Paste reads cells as a spreadsheet copies them, without the empty rows. If one
// row names the table's columns, it and all above it go, the cells below are put
// in the table's order, and headed is true.
func (g *Grid) Paste(copied string) (rows [][]string, headed bool) {
	var row []string
	for _, m := range pastedCell.FindAllStringSubmatch(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(copied)+"\n", -1) {
		if row = append(row, strings.TrimSpace(strings.ReplaceAll(m[1], `""`, `"`)+m[2])); m[3] == "\t" {
			continue
		}
		if strings.Join(row, "") != "" {
			rows = append(rows, row)
		}
		row = nil
	}
	for at, header := range rows {
		if order := g.orderOf(header); order != nil {
			body := rows[at+1:]
			for i, cells := range body {
				body[i] = make([]string, len(order))
				for j, from := range order {
					if from >= 0 && from < len(cells) {
						body[i][j] = cells[from]
					}
				}
			}
			return body, true
		}
	}
	return rows, false
}

// orderOf returns where a header has each column, and then the note. It is nil if a column is missing.
func (g *Grid) orderOf(header []string) (order []int) {
	for _, column := range g.Columns() {
		at := slices.IndexFunc(header, func(s string) bool {
			return s != "" && (strings.EqualFold(s, column.Label) || strings.EqualFold(s, column.Key))
		})
		if at < 0 {
			return nil
		}
		order = append(order, at)
	}
	return append(order, slices.IndexFunc(header, func(s string) bool { return strings.EqualFold(s, "note") }))
}
