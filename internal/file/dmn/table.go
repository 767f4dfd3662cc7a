package dmn

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/file/feel"
)

var (
	singleHit    = []string{"UNIQUE", "FIRST", "PRIORITY", "ANY"}
	multipleHit  = []string{"COLLECT", "RULE ORDER", "OUTPUT ORDER"}
	aggregations = []string{"SUM", "MIN", "MAX", "COUNT"}
)

type table struct {
	*element
	owner               *node
	policy, aggregation string
	inputs              []*input
	outputs             []*output
	rules               []*rule
}

type input struct {
	label, source string
	logic         logic
	typ           *itemType
	allowed       *feel.Tests
	// kind is the type of all the constants in the column, if it has any and they agree.
	kind string
	// computed says that some cell is more than constants.
	computed bool
}

type output struct {
	name string
	typ  *itemType
	// ranking lists the values, the highest priority first.
	ranking  *feel.Tests
	fallback logic
}

type rule struct {
	*element
	when []condition
	// then has no logic for an empty cell.
	then []expression
}

// condition is a cell on the input side. It has tests, or is a JUEL condition.
type condition struct {
	tests *feel.Tests
	juel  logic
	alias string
}

func (m *Model) table(n *node, e *element) *table {
	t := &table{element: e, owner: n, aggregation: strings.ToUpper(e.attr("aggregation"))}
	t.policy = strings.ReplaceAll(strings.ToUpper(cmp.Or(e.attr("hitPolicy"), "UNIQUE")), "_", " ")
	inputs, outputs := e.all("input"), e.all("output")
	if n.tables = append(n.tables, t); len(inputs)+len(outputs) > maxColumns {
		m.fault(n, e, "has more than %d columns; split it into decisions that require each other", maxColumns)
		return t
	}
	for _, column := range inputs {
		t.inputs = append(t.inputs, m.input(n, column))
	}
	named := map[string]bool{}
	for _, column := range outputs {
		o := &output{name: column.attr("name"), typ: m.typeOf(column), ranking: m.tests(n, column.child("outputValues"), "the output's values", "")}
		if o.ranking = cmp.Or(o.ranking, o.typ.simple().allowed); column.child("defaultOutputEntry").source() != "" {
			o.fallback = m.expression(n, column.child("defaultOutputEntry"), "the default output").logic
		}
		if len(outputs) > 1 && (o.name == "" || named[o.name]) {
			m.fault(n, column, "has several outputs, so each needs a name of its own")
		}
		o.name = cmp.Or(o.name, n.variable)
		t.outputs, named[o.name] = append(t.outputs, o), true
	}
	switch {
	case len(outputs) == 0:
		m.fault(n, e, "has no output column")
	case !slices.Contains(singleHit, t.policy) && !slices.Contains(multipleHit, t.policy):
		m.fault(n, e, "has the hit policy %.40q; use one of %s", t.policy, strings.Join(slices.Concat(singleHit, multipleHit), ", "))
	case t.aggregation != "" && (t.policy != "COLLECT" || len(outputs) > 1 || !slices.Contains(aggregations, t.aggregation)):
		m.fault(n, e, "has the aggregation %.40q; that needs the hit policy COLLECT, one output, and one of %s", t.aggregation, strings.Join(aggregations, ", "))
	case t.ranks() && !slices.ContainsFunc(t.outputs, func(o *output) bool { return o.ranking != nil }):
		m.fault(n, e, "has the hit policy %s, so an output must list its values, the highest priority first", t.policy)
	}
	for i, row := range e.all("rule") {
		t.rules = append(t.rules, m.rule(t, i+1, row, inputs))
	}
	for i, in := range t.inputs {
		in.inferKind(t.rules, i)
	}
	return t
}

func (t *table) ranks() bool { return t.policy == "PRIORITY" || t.policy == "OUTPUT ORDER" }

func (m *Model) input(n *node, column *element) *input {
	e := column.child("inputExpression")
	return &input{
		label: printable(cmp.Or(column.attr("label"), e.source(), "input"), 80), source: e.source(), typ: m.typeOf(e),
		logic: m.expression(n, e, "the input").logic, allowed: m.tests(n, column.child("inputValues"), "the input's values", ""),
	}
}

func (m *Model) rule(t *table, number int, row *element, columns []*element) *rule {
	r, n, faults := &rule{element: row}, t.owner, len(m.Faults)
	when, then := row.all("inputEntry"), row.all("outputEntry")
	if len(when) != len(t.inputs) || len(then) != len(t.outputs) {
		m.fault(n, row, "rule %d has %d inputs and %d outputs, but the table has %d and %d", number, len(when), len(then), len(t.inputs), len(t.outputs))
		when, then = nil, nil
	}
	what := "rule " + strconv.Itoa(number) + "'s "
	for i, cell := range when {
		c := condition{alias: cmp.Or(columns[i].attr("inputVariable"), "cellInput")}
		if m.language(cell) == "feel" {
			c.tests = m.tests(n, cell, what+"condition", c.alias)
		} else {
			c.juel = m.expression(n, cell, what+"condition").logic
		}
		r.when = append(r.when, c)
	}
	for _, cell := range then {
		if r.then = append(r.then, m.expression(n, cell, what+"output")); cell.source() == "" {
			r.then[len(r.then)-1].logic = nil
		}
	}
	for i := faults; i < len(m.Faults); i++ {
		m.Faults[i].Rules = []int{number}
	}
	return r
}

func (in *input) inferKind(rules []*rule, column int) {
	kinds := map[string]bool{}
	for _, r := range rules {
		if column >= len(r.when) {
			continue
		}
		points, ok := r.when[column].tests.Points()
		in.computed = in.computed || !ok || r.when[column].juel != nil
		for _, point := range points {
			if point != nil {
				in.kind, kinds[feel.TypeOf(point)] = feel.TypeOf(point), true
			}
		}
	}
	if len(kinds) > 1 {
		in.kind, in.computed = "", true
	}
}

// read computes an input. A value that no cell could be compared with would
// pass only the rules that do not look at it, so it is an error.
func (in *input) read(e *evaluation, s *feel.Scope) feel.Value {
	value := in.logic(e, s)
	converted, ok := convert(e.Run, value, in.kind)
	switch {
	case in.kind == "":
		value = hinted(e.Run, in.typ, value)
	case ok:
		value = converted
	case !in.computed:
		e.Stop("the input %q is a %s, but the rules compare it with a %s", in.label, feel.TypeOf(value), in.kind)
	}
	if value != nil && !e.model.camunda && !in.allowed.Match(e.Run, s, value) {
		e.Stop("the input %q is none of the values that the table lists for it", in.label)
	}
	return value
}

func (r *rule) matches(e *evaluation, s *feel.Scope, values feel.List) bool {
	e.Spend(1 + len(r.when)/8)
	for i := range r.when {
		if c := &r.when[i]; !c.tests.Match(e.Run, s, values[i]) || c.juel != nil && !e.truth(c.juel(e, s.With(c.alias, values[i]))) {
			return false
		}
	}
	return true
}

// hit is a rule that matched.
type hit struct {
	number int
	// row has no entry for an empty cell.
	row   feel.Context
	ranks []int
}

func (t *table) logic(e *evaluation, s *feel.Scope) feel.Value {
	step := e.begin(t.owner)
	return e.end(step, t.value(t.rows(e, s, step)))
}

// rows gives the outputs of the rules that count, or one row with their aggregate.
func (t *table) rows(e *evaluation, s *feel.Scope, step *Step) []feel.Context {
	values := make(feel.List, len(t.inputs))
	for i, in := range t.inputs {
		values[i] = in.read(e, s)
		e.noteInput(step, in.label, in.source, values[i])
	}
	// Most rules fail on the way, and why is of no interest.
	reason := e.Reason
	e.Reason = "-"
	var hits []hit
	for i, r := range t.rules {
		if r.matches(e, s, values) {
			if hits = append(hits, hit{number: i + 1}); t.policy == "FIRST" {
				break
			}
		}
	}
	e.Reason = reason
	for i := range hits {
		t.conclude(e, s, &hits[i])
	}
	if t.ranks() {
		slices.SortStableFunc(hits, func(a, b hit) int { return slices.Compare(a.ranks, b.ranks) })
	}
	var rows []feel.Context
	for _, h := range hits {
		step.Rules, rows = append(step.Rules, h.number), append(rows, h.row)
	}
	switch {
	case len(hits) == 0 && t.hasDefaults():
		row := feel.Context{}
		for _, o := range t.outputs {
			if o.fallback != nil {
				row[o.name] = o.fallback(e, s)
			}
		}
		return []feel.Context{row}
	case t.aggregation != "":
		return t.aggregate(e, rows)
	case len(hits) < 2 || slices.Contains(multipleHit, t.policy):
		return rows
	case t.policy == "UNIQUE":
		e.Stop("%s match, and the hit policy UNIQUE allows one", ruleList(step.Rules))
	case t.policy == "ANY" && slices.ContainsFunc(rows, func(row feel.Context) bool { return e.Equal(row, rows[0]) != true }):
		e.Stop("%s match with different outputs, which the hit policy ANY does not allow", ruleList(step.Rules))
	}
	return rows[:1]
}

func (t *table) hasDefaults() bool {
	return slices.ContainsFunc(t.outputs, func(o *output) bool { return o.fallback != nil })
}

func (t *table) conclude(e *evaluation, s *feel.Scope, h *hit) {
	h.row = feel.Context{}
	e.Spend(len(t.outputs))
	for i, o := range t.outputs {
		if cell := t.rules[h.number-1].then[i]; cell.logic != nil {
			h.row[o.name] = hinted(e.Run, o.typ, cell.logic(e, s))
		}
		if t.ranks() && o.ranking != nil {
			h.ranks = append(h.ranks, o.ranking.Position(e.Run, s, h.row[o.name]))
		}
	}
}

func (t *table) aggregate(e *evaluation, rows []feel.Context) []feel.Context {
	name := t.outputs[0].name
	rows = slices.DeleteFunc(rows, func(row feel.Context) bool { return len(row) == 0 })
	if t.aggregation == "COUNT" {
		return []feel.Context{{name: feel.Int(len(rows))}}
	} else if len(rows) == 0 {
		return nil
	}
	total := rows[0][name]
	for _, row := range rows[1:] {
		order, ok := feel.Order(row[name], total)
		switch {
		case !ok || t.aggregation == "SUM" && feel.TypeOf(total) == "string":
			e.Stop("cannot take the %s of %s and %s", t.aggregation, feel.Describe(total), feel.Describe(row[name]))
		case t.aggregation == "SUM":
			total = e.Arithmetic("+", total, row[name])
		case order != 0 && order < 0 == (t.aggregation == "MIN"):
			total = row[name]
		}
	}
	return []feel.Context{{name: total}}
}

// listsRows reports whether the table's value is a list.
func (t *table) listsRows() bool {
	return slices.Contains(multipleHit, t.policy) && t.aggregation == ""
}

// value is the result as DMN defines it.
func (t *table) value(rows []feel.Context) feel.Value {
	values := make(feel.List, len(rows))
	for i, row := range rows {
		if values[i] = row[t.outputs[0].name]; len(t.outputs) > 1 {
			whole := feel.Context{}
			for _, o := range t.outputs {
				whole[o.name] = row[o.name]
			}
			values[i] = whole
		}
	}
	if t.listsRows() {
		return values
	} else if len(values) == 0 {
		return nil
	}
	return values[0]
}

// ruleList writes "rule 2" or "rules 2, 3 and 5".
func ruleList(numbers []int) string {
	const most = 10
	words := strings.Fields(strings.Trim(fmt.Sprint(numbers[:min(len(numbers), most)]), "[]"))
	switch last := len(words) - 1; {
	case last < 0:
		return "no rule"
	case last == 0:
		return "rule " + words[0]
	case len(numbers) > most:
		return fmt.Sprintf("rules %s and %d more", strings.Join(words, ", "), len(numbers)-most)
	default:
		return "rules " + strings.Join(words[:last], ", ") + " and " + words[last]
	}
}
