package decisions

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/file/dmn"
	"github.com/steptable/steptable/internal/text"
)

// Model is a DMN file that has been read. It is safe for concurrent use.
type Model struct{ model *dmn.Model }

// Report says what a DMN file holds, and what is wrong with it.
type Report struct {
	// Decisions are their ids, in the file's order.
	Decisions []string `json:"decisions"`
	// Faults keep the file from being deployed or evaluated. Warnings do not.
	Faults   []Finding `json:"faults"`
	Warnings []Finding `json:"warnings"`
}

// Finding is one fault or warning.
type Finding struct {
	// Line counts from 1, and is 0 for the file as a whole.
	Line     int    `json:"line,omitempty"`
	Decision string `json:"decision,omitempty"`
	// Kind is "overlap", "gap", or "" for anything else.
	Kind string `json:"kind,omitempty"`
	// Rules are the rows concerned, counted from 1.
	Rules   []int  `json:"rules,omitempty"`
	Message string `json:"message"`
}

// Parse reads and checks a DMN file. If the report has faults, the model refuses to evaluate.
func Parse(source []byte) (*Model, Report) {
	m := dmn.Load(source)
	m.Analyse()
	report := Report{Decisions: []string{}, Faults: findings(m.Faults), Warnings: findings(m.Warnings)}
	for _, d := range m.Decisions {
		report.Decisions = append(report.Decisions, d.Key)
	}
	return &Model{m}, report
}

func findings(list []dmn.Finding) []Finding {
	return each(list, func(f dmn.Finding) Finding { return Finding(f) })
}

func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// Result is what a decision gave, and how.
type Result struct {
	Value json.RawMessage `json:"value"`
	// Evaluations has the required decisions first.
	Evaluations []Evaluation `json:"evaluations"`
}

// Evaluation is that of one table or other decision.
type Evaluation struct {
	Decision string  `json:"decision"`
	Inputs   []Input `json:"inputs"`
	// Rules are the rows that matched, counted from 1.
	Rules []int `json:"rules"`
	// Output is nil if the evaluation failed.
	Output json.RawMessage `json:"output,omitempty"`
}

// Input is a value that a decision read.
type Input struct {
	Label      string          `json:"label"`
	Expression string          `json:"expression"`
	Value      json.RawMessage `json:"value"`
}

// Evaluate computes the decision with this id or name from a JSON object of
// variables. It fails where an instance would park, and still returns the Evaluations.
func (m *Model) Evaluate(key string, inputs json.RawMessage) (Result, error) {
	return m.EvaluateAt(time.Now(), key, inputs)
}

// EvaluateAt is Evaluate with the time that now() and today() give.
func (m *Model) EvaluateAt(now time.Time, key string, inputs json.RawMessage) (Result, error) {
	d := m.model.Find(key)
	if faults := m.model.Faults; len(faults) > 0 {
		return Result{}, text.Invalid("the file has faults; the first, on line %d: %s", faults[0].Line, faults[0].Message)
	} else if d == nil {
		return Result{}, text.Invalid("the file has no decision %.80q", key)
	}
	variables, err := variablesOf(inputs)
	if err != nil {
		return Result{}, err
	}
	evaluated, err := m.model.Evaluate(d, variables, now)
	result := Result{Evaluations: each(evaluated.Steps, func(s *dmn.Step) Evaluation {
		return Evaluation{Decision: s.Key, Inputs: each(s.Inputs, func(in dmn.Input) Input { return Input(in) }), Rules: s.Rules, Output: s.Output}
	})}
	if err == nil {
		err = evaluated.NoMatch
	}
	if err != nil {
		return result, fmt.Errorf("the decision %q: %w", d.Key, err)
	}
	result.Value, err = json.Marshal(evaluated.Value)
	return result, err
}
