package flow

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Offer is what the service lets flows use.
type Offer struct {
	Steps  []Step       `json:"steps"`
	Hosts  []string     `json:"hosts"`
	Tables []TableOffer `json:"tables"`
	// Processes can be run as sub-processes.
	Processes []Process `json:"processes"`
	// Directory says that the service knows its people and their managers.
	Directory bool `json:"directory"`
	// Strangers are the users and groups that the directory does not know.
	Strangers map[Person]bool `json:"-"`
}

// Named is something to choose from a list.
type Named struct {
	Key  string `json:"key"`
	Name string `json:"name"`
}

// Process is one that can be run as a sub-process. Needs are the required fields of its request.
type Process struct {
	Named
	Needs []Value `json:"-"`
}

// Required lists the fields that a request must have.
func (f *Flow) Required() []Value {
	return slices.DeleteFunc(valuesOf(f.Form), func(v Value) bool { return v.optional || !keyPattern.MatchString(v.Key) })
}

// Step is an automatic step on offer.
type Step struct {
	Title string `json:"title"`
	Action
	// Sets are the variables that it writes.
	Sets []Value `json:"sets,omitempty"`
}

// TableOffer is a decision table as a flow sees it.
type TableOffer struct {
	Named
	Inputs  []Value `json:"inputs"`
	Outputs []Value `json:"outputs"`
	// Draft marks a table that has never been published.
	Draft bool `json:"draft,omitempty"`
}

// Value is something that a card can read.
type Value struct {
	// Key is a variable, a table's output as RESULT.OUTPUT, or a column's total as sum(ROWS.COLUMN).
	Key     string   `json:"key"`
	Label   string   `json:"label"`
	Type    Type     `json:"type"`
	Choices []string `json:"choices,omitempty"`
	// optional values may be left empty, and skippable ones come from a branch that may not have run.
	optional, skippable bool
}

func (o *Offer) step(a Action) *Step {
	if at := slices.IndexFunc(o.Steps, func(s Step) bool { return s.Handler == a.Handler && s.Topic == a.Topic }); at >= 0 {
		return &o.Steps[at]
	}
	return nil
}

func (o *Offer) table(key string) *TableOffer {
	if at := slices.IndexFunc(o.Tables, func(t TableOffer) bool { return t.Key == key }); at >= 0 {
		return &o.Tables[at]
	}
	return nil
}

func valuesOf(fields []Field) (values []Value) {
	for _, f := range fields {
		values = append(values, Value{Key: f.Key, Label: f.Label, Type: f.Type, Choices: f.Choices, optional: !f.Required})
		for _, column := range f.Columns {
			// Only then is there always a number to compare.
			if f.Type == Rows && f.Required && column.Required && column.Type.comparedAs() == Number {
				values = append(values, Value{Key: "sum(" + f.Key + "." + column.Key + ")", Label: "Total of " + column.Label, Type: column.Type})
			}
		}
	}
	return values
}

// Sets lists the values that a card adds, leaving out those of its branches.
func (o *Offer) Sets(c *Card) (values []Value) {
	switch c.Kind {
	case Approval, Task:
		return valuesOf(c.Fields)
	case Automatic:
		if step := o.step(c.Action); step != nil {
			return step.Sets
		}
	case Table:
		for _, output := range cmp.Or(o.table(c.Table), new(TableOffer)).Outputs {
			output.Key = c.Result + "." + output.Key
			values = append(values, output)
		}
	}
	return values
}

// scope is the values that exist at one place of a flow. A later one hides an earlier one of its key.
type scope []Value

func (s scope) find(key string) *Value {
	for i := range slices.Backward(s) {
		if s[i].Key == key {
			return &s[i]
		}
	}
	return nil
}

// Values lists all that a table could read from a flow.
func (f *Flow) Values(offer *Offer) []Value {
	values := valuesOf(f.Form)
	for c := range f.All() {
		values = append(values, offer.Sets(c)...)
	}
	return slices.DeleteFunc(values, func(v Value) bool { return v.Type == Rows || v.Type == File })
}

// Reads reports whether a variable has a say in the way that a request takes, or in whom it goes to.
func (f *Flow) Reads(key string, offer *Offer) bool {
	var texts []string
	for c := range f.All() {
		texts = append(texts, c.Until)
		for _, p := range c.People {
			if p.Kind != User && p.Kind != Group && p.Kind != Manager {
				texts = append(texts, p.Value)
			}
		}
		for _, b := range c.Branches {
			texts = append(texts, b.Test())
		}
		for _, input := range cmp.Or(offer.table(c.Table), new(TableOffer)).Inputs {
			texts = append(texts, input.Key)
		}
	}
	return regexp.MustCompile(`[^\w.]` + regexp.QuoteMeta(key) + `\W`).MatchString(" " + strings.Join(texts, " ") + " ")
}
