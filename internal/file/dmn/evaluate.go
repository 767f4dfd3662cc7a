package dmn

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/file/feel"
)

// Limits on what one evaluation notes about itself.
const (
	maxSteps      = 100
	maxNoted      = 100
	maxNotedBytes = 2 << 10
)

// ErrNoMatch is the error of a table that gives one result, and has no rule for the inputs.
var ErrNoMatch = errors.New("no rule matches")

// Result is what a decision gave, as JSON values.
type Result struct {
	// Value is the result as DMN defines it.
	Value feel.Value
	// Rows are the result as Camunda 7 has it: the outputs, by name, of each rule that counts.
	Rows feel.List
	// NoMatch is set, and matches ErrNoMatch, if the null in Value is for want of a rule.
	NoMatch error
	// Steps are the tables and decisions that were evaluated, the required ones first.
	Steps []*Step
}

// Step is the evaluation of one table or other decision.
type Step struct {
	Key, Name string
	// Table is false for other logic, which has no rules.
	Table  bool
	Inputs []Input
	// Rules are the numbers, from 1, of those that matched.
	Rules []int
	// Output is nil if the evaluation failed.
	Output json.RawMessage
}

// Input is a value that a Step read.
type Input struct {
	Label      string          `json:"label"`
	Expression string          `json:"expression"`
	Value      json.RawMessage `json:"value"`
}

type evaluation struct {
	*feel.Run
	model  *Model
	values map[*node]feel.Value
	// outputs holds the outputs of the tables so far by name, which is how Camunda 7 passes them on.
	outputs feel.Context
	// rows belong to the decision that ended last, and current is the one under way.
	rows    []feel.Context
	current *node
	steps   []*Step
}

// Evaluate computes a decision of m from JSON variables. With an error, the result has only its Steps.
func (m *Model) Evaluate(d *Decision, variables feel.Context, now time.Time) (result Result, err error) {
	e := &evaluation{Run: &feel.Run{Now: now, Variables: variables}, model: m, values: map[*node]feel.Value{}, outputs: feel.Context{}}
	err = e.Do(func() {
		result.Value, result.Rows = e.Export(e.value(d.node)), feel.List{}
		for _, row := range e.rows {
			result.Rows = append(result.Rows, e.Export(row))
		}
	})
	if t := d.node.table; err != nil && e.current != nil && e.current != d.node {
		return Result{Steps: e.steps}, fmt.Errorf("in %q, which it requires: %w", e.current.id, err)
	} else if err != nil {
		return Result{Steps: e.steps}, err
	} else if t != nil && len(e.rows) == 0 && slices.Contains(singleHit, t.policy) {
		var labels []string
		for _, in := range t.inputs[:min(len(t.inputs), 10)] {
			labels = append(labels, in.label)
		}
		if result.NoMatch = fmt.Errorf("%w its inputs (%s)", ErrNoMatch, strings.Join(labels, ", ")); strings.HasSuffix(e.Reason, " is not set") {
			result.NoMatch = fmt.Errorf("%w, and %s", result.NoMatch, e.Reason)
		}
	}
	result.Steps = e.steps
	return result, nil
}

// value evaluates a node once.
func (e *evaluation) value(n *node) feel.Value {
	value, known := e.values[n]
	if e.Spend(1); known {
		return value
	}
	outer := e.current
	switch e.current = n; {
	case n.logic == nil:
		e.current = outer
		value = e.given(n)
	case n.name == "decisionService":
		value = n.logic(e, nil)
	case n.name == "businessKnowledgeModel":
		own := feel.Context{}
		value = n.logic(e, e.scope(n).WithAll(own))
		own[n.variable] = value
	default:
		value = e.decide(n, e.scope(n))
	}
	e.values[n], e.current = value, outer
	return value
}

// given reads input data from the variables.
func (e *evaluation) given(n *node) feel.Value {
	value, set := e.Lookup(nil, n.variable)
	if !set {
		return e.Null("the variable %q is not set", n.variable)
	} else if e.model.camunda {
		return hinted(e.Run, n.typ, value)
	}
	fitted, ok := n.typ.fit(e.Run, value, true, 0)
	if !ok {
		e.Stop("the input %q is a %s, which does not fit its type or its allowed values", n.variable, feel.TypeOf(value))
	}
	return fitted
}

// scope holds what n requires: by name as DMN has it, by id as Camunda 8 has it, and by output as Camunda 7 has it.
func (e *evaluation) scope(n *node) *feel.Scope {
	byName := feel.Context{}
	for _, required := range n.requires {
		if _, set := e.Variables[required.variable]; required.logic == nil && e.model.camunda && !set {
			continue // it is only drawn
		}
		value := e.value(required)
		if byName[required.variable] = value; e.model.camunda {
			byName[required.id] = value
		}
	}
	if e.model.camunda {
		return e.model.typeTests.WithAll(byName).WithAll(e.outputs)
	}
	return e.model.typeTests.WithAll(e.outputs).WithAll(byName)
}

func (e *evaluation) decide(n *node, s *feel.Scope) feel.Value {
	var value feel.Value
	step := e.begin(n)
	if t := n.table; t != nil {
		e.rows = t.rows(e, s, step)
		value = t.value(e.rows)
		if !t.listsRows() {
			value = e.typed(n.typ, value, "the result")
		}
		e.passOn(t)
		return e.end(step, value)
	}
	step.Table = false
	for _, name := range n.reads {
		if len(step.Inputs) == maxNoted {
			break
		}
		if e.Spend(1); slices.ContainsFunc(step.Inputs, func(in Input) bool { return in.Label == name }) {
			continue
		}
		if read, set := e.Lookup(s, name); set && feel.TypeOf(read) != "function" {
			e.noteInput(step, name, name, read)
		}
	}
	value = e.typed(n.typ, n.logic(e, s), "the result")
	if e.rows = []feel.Context{{n.variable: value}}; e.model.camunda {
		e.outputs[n.variable] = value
	}
	return e.end(step, value)
}

func (e *evaluation) passOn(t *table) {
	for _, o := range t.outputs {
		if _, isVariable := e.Variables[o.name]; isVariable && !e.model.camunda {
			continue
		}
		e.Spend(1 + len(e.rows))
		values := feel.List{}
		for _, row := range e.rows {
			if value, ok := row[o.name]; ok {
				values = append(values, value)
			}
		}
		if t.listsRows() {
			e.outputs[o.name] = values
		} else if len(values) > 0 {
			e.outputs[o.name] = values[0]
		}
	}
}

// begin notes a step. A knowledge model may be called thousands of times, so only the first are kept, and every decision.
func (e *evaluation) begin(n *node) *Step {
	step := &Step{Table: true}
	if len(e.steps) < maxSteps || n == e.current && n.name == "decision" && len(e.steps) < maxSteps+maxNodes {
		step.Key, step.Name, e.steps = n.id, n.title(), append(e.steps, step)
	}
	return step
}

func (e *evaluation) end(step *Step, value feel.Value) feel.Value {
	if step.Key != "" {
		step.Output = noted(value)
	}
	return value
}

func (e *evaluation) noteInput(step *Step, label, expression string, value feel.Value) {
	if step.Key != "" && len(step.Inputs) < maxNoted {
		step.Inputs = append(step.Inputs, Input{Label: label, Expression: printable(expression, 200), Value: noted(value)})
	}
}

// noted encodes a value for the history, on a small budget of its own.
func noted(value feel.Value) json.RawMessage {
	var r feel.Run
	var data []byte
	err := r.Do(func() {
		r.Spend(feel.Budget - maxNotedBytes/2)
		data, _ = json.Marshal(r.Export(value)) // it is a JSON value
	})
	// PostgreSQL refuses a NUL in JSON.
	if err != nil || len(data) > maxNotedBytes || strings.Contains(string(data), `\u0000`) {
		return json.RawMessage(`"(a ` + feel.TypeOf(value) + `, not recorded)"`)
	}
	return data
}

// Mappings are Camunda 7's ways to turn a result into a variable.
var Mappings = []string{"singleEntry", "singleResult", "collectEntries", "resultList"}

// Mapped returns the result under one of Mappings, or for "" its Value.
func (r Result) Mapped(mapping string) (feel.Value, error) {
	switch {
	case mapping == "resultList":
		return r.Rows, nil
	case r.NoMatch != nil && mapping != "collectEntries":
		return nil, r.NoMatch
	case mapping == "":
		return r.Value, nil
	case mapping != "collectEntries" && len(r.Rows) > 1:
		return nil, fmt.Errorf("%d rules match, and the result mapping %s takes one", len(r.Rows), mapping)
	}
	entries, names := feel.List{}, map[string]bool{}
	for _, item := range r.Rows {
		if mapping == "singleResult" {
			return item, nil
		}
		row, _ := item.(feel.Context)
		for name, value := range row {
			entries, names[name] = append(entries, value), true
		}
	}
	switch {
	case len(names) > 1:
		return nil, fmt.Errorf("it has %d outputs, and the result mapping %s takes one", len(names), mapping)
	case mapping == "collectEntries":
		return entries, nil
	case len(entries) == 0:
		return nil, nil
	}
	return entries[0], nil
}
