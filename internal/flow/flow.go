// Package flow is the designer's model of an approval flow: a column of cards
// whose branches always rejoin. It does no I/O.
//
// Its JSON is what the editor works on and what drafts store: never rename a tag.
package flow

import (
	"bytes"
	"encoding/json"
	"iter"

	"github.com/steptable/steptable/internal/text"
)

// The limits of one flow; docs/designer.md states them.
const (
	MaxCards  = 500
	MaxDepth  = 12
	MaxFields = 100
	MaxBytes  = 1 << 20
)

// Requester is the variable that names who filed a request.
const Requester = "requester"

// RequestStep is the id of the request's own form, where work is returned to.
const RequestStep = "Request"

// Flow is one process.
type Flow struct {
	Key         string `json:"key"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Prefix begins the numbers of requests, as in PUR-1001.
	Prefix string `json:"prefix,omitempty"`
	// Starters may file a request. With none, everybody may.
	Starters []Person `json:"starters,omitempty"`
	// Form is the request's. A flow from another tool may have none, and is then started by the service.
	Form  []Field `json:"form,omitempty"`
	Cards []*Card `json:"cards,omitempty"`
	// Locked says why the shape cannot be changed. Cards then lists the file's steps with no nesting.
	Locked string `json:"locked,omitempty"`
}

// Kind is what a card does.
type Kind string

// The kinds of card.
const (
	Approval  Kind = "approval"
	Task      Kind = "task"
	Copy      Kind = "copy"
	Condition Kind = "condition"
	Parallel  Kind = "parallel"
	Wait      Kind = "wait"
	Table     Kind = "table"
	Automatic Kind = "automatic"
	Call      Kind = "call"
	// Other is an element of a file from elsewhere, of which only the name can be edited.
	Other Kind = "other"
)

// Mode is how many of a card's people must answer.
type Mode string

// The modes.
const (
	Any    Mode = ""
	All    Mode = "all"
	Some   Mode = "some"
	InTurn Mode = "turn"
)

// Card is one step. Durations are ISO 8601.
type Card struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitempty"`
	Note string `json:"note,omitempty"`

	People []Person `json:"people,omitempty"`
	Mode   Mode     `json:"mode,omitempty"`
	Need   int      `json:"need,omitempty"`
	// Self lets requesters approve their own requests.
	Self          bool     `json:"self,omitempty"`
	Fields        []Field  `json:"fields,omitempty"`
	Due           string   `json:"due,omitempty"`
	Remind        string   `json:"remind,omitempty"`
	EscalateAfter string   `json:"escalateAfter,omitempty"`
	EscalateTo    []Person `json:"escalateTo,omitempty"`

	Branches []*Branch `json:"branches,omitempty"`

	// A wait lasts For a duration, or Until the day in a field.
	For   string `json:"for,omitempty"`
	Until string `json:"until,omitempty"`

	Table string `json:"table,omitempty"`
	// Result is the variable that takes a table's outputs or an HTTP call's answer.
	Result string `json:"result,omitempty"`

	Action   Action `json:"action,omitzero"`
	Attempts int    `json:"attempts,omitempty"`
	Undo     Action `json:"undo,omitzero"`
	// Final marks a point of no return.
	Final bool `json:"final,omitempty"`
	// Deadline rejects the request if the card takes longer.
	Deadline string `json:"deadline,omitempty"`
	// Process is the sub-process that the card runs.
	Process string `json:"process,omitempty"`

	// Element is the BPMN element of an Other card.
	Element string `json:"element,omitempty"`
	// Like is the element of the imported file that this card is a copy of.
	Like string `json:"like,omitempty"`
}

// Action is automatic work: a handler, a topic or an HTTP call.
type Action struct {
	Handler string `json:"handler,omitempty"`
	// InTx runs the handler in the step's transaction.
	InTx   bool   `json:"inTx,omitempty"`
	Topic  string `json:"topic,omitempty"`
	Method string `json:"method,omitempty"`
	URL    string `json:"url,omitempty"`
	Body   string `json:"body,omitempty"`
}

// PersonKind says how people are found.
type PersonKind string

// The ways to name people.
const (
	User  PersonKind = "user"
	Group PersonKind = "group"
	// Manager is Level steps above the requester. Value stands in for a requester who has no manager.
	Manager PersonKind = "manager"
	// UserIn and GroupIn read the name from a field or from a table's output.
	UserIn  PersonKind = "userIn"
	GroupIn PersonKind = "groupIn"
	// UserBy and GroupBy are expressions of a file from elsewhere.
	UserBy  PersonKind = "userBy"
	GroupBy PersonKind = "groupBy"
)

// Person is one entry of a list of people.
type Person struct {
	Kind  PersonKind `json:"kind"`
	Value string     `json:"value,omitempty"`
	Level int        `json:"level,omitempty"`
}

// IsGroup reports whether the entry names a group.
func (p Person) IsGroup() bool { return p.Kind == Group || p.Kind == GroupIn || p.Kind == GroupBy }

// Branch is one way through a condition, or one of several that run in parallel.
type Branch struct {
	ID    string `json:"id"`
	Name  string `json:"name,omitempty"`
	Rules []Rule `json:"rules,omitempty"`
	// Any takes the branch if one rule holds, and not only if all do.
	Any bool `json:"any,omitempty"`
	// Expression, if set, stands in place of Rules.
	Expression string  `json:"expression,omitempty"`
	Otherwise  bool    `json:"otherwise,omitempty"`
	Cards      []*Card `json:"cards,omitempty"`
}

// Decode reads the editor's JSON. It refuses only what no editor would send; Check finds the rest.
func Decode(data []byte) (*Flow, error) {
	f := new(Flow)
	if err := decode(data, f); err != nil {
		return nil, err
	}
	count := 0
	return f, checkShape(f.Cards, 0, &count)
}

func decode[T any](data []byte, into *T) error {
	if len(data) > MaxBytes {
		return text.Invalid("the draft is larger than %d MiB; split it", MaxBytes>>20)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return text.Invalid("the draft cannot be read: %w", err)
	}
	return nil
}

func checkShape(cards []*Card, depth int, count *int) error {
	if *count += len(cards); *count > MaxCards {
		return text.Invalid("a flow has at most %d cards; move some into a sub-process", MaxCards)
	}
	if depth > MaxDepth {
		return text.Invalid("branches nest at most %d deep; move some into a sub-process", MaxDepth)
	}
	for _, c := range cards {
		if c == nil || len(c.Branches) > MaxFields {
			return text.Invalid("the draft has an empty card, or one with more than %d branches", MaxFields)
		}
		for _, b := range c.Branches {
			if b == nil {
				return text.Invalid("the draft has an empty branch")
			}
			if err := checkShape(b.Cards, depth+1, count); err != nil {
				return err
			}
		}
	}
	return nil
}

// All yields every card, each before those in its branches.
func (f *Flow) All() iter.Seq[*Card] {
	return func(yield func(*Card) bool) { each(f.Cards, yield) }
}

func each(cards []*Card, yield func(*Card) bool) bool {
	for _, c := range cards {
		if !yield(c) {
			return false
		}
		for _, b := range c.Branches {
			if !each(b.Cards, yield) {
				return false
			}
		}
	}
	return true
}

// AsksPeople reports whether the card waits for an answer.
func (c *Card) AsksPeople() bool { return c.Kind == Approval || c.Kind == Task }

var kindNames = map[Kind]string{
	Approval: "Approval", Task: "Task", Copy: "Copy in", Condition: "Condition", Parallel: "Parallel branches", Wait: "Wait",
	Table: "Decision table", Automatic: "Automatic step", Call: "Sub-process", Other: "Step",
}

// Title is the card's name, or else its kind.
func (c *Card) Title() string {
	if c.Name != "" {
		return c.Name
	}
	return kindNames[c.Kind]
}
