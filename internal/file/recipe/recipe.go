// Package recipe turns what a definition file says into code. A loader writes a
// Recipe into a graph's ref, so a stored graph is complete, and any replica can
// build the same function from it.
package recipe

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// Op says what a recipe does.
type Op string

// The things that a recipe can do.
const (
	// Test answers a condition with Code.
	Test Op = "test"
	// Until answers a timer with the date that Code gives, After with now plus its duration.
	Until Op = "until"
	After Op = "after"
	// Work runs Handler, HTTP or Code, or nothing, between Inputs and Outputs.
	Work Op = "work"
	// Accept is Work whose result is a signal's body or a task's result.
	Accept Op = "accept"
	// Show gives an outside worker its variables.
	Show Op = "show"
	// Assign names who may do a task.
	Assign Op = "assign"
	// Repeat answers a timer with the cycle that Code gives.
	Repeat Op = "repeat"
	// Await is Test for a conditional event.
	Await Op = "await"
	// Open puts Inputs in the innermost frame. Close applies Outputs, or stores a Loop's results, and removes the frame.
	Open  Op = "open"
	Close Op = "close"
	// Count begins a Loop, BeginPass sets a pass's variables, KeepResult stores
	// its output element, and Complete asks the completion condition.
	Count      Op = "count"
	BeginPass  Op = "begin pass"
	KeepResult Op = "keep result"
	Complete   Op = "complete"
	// CallProcess makes a called process's variables by Transfer, and names it if there
	// is Code. TakeResults takes its results by Transfer, and Receive as Camunda 8 does.
	CallProcess Op = "call process"
	TakeResults Op = "take results"
	Receive     Op = "receive"
	// Broadcast sends the signal that Code names. Throw rejects with Code and
	// Message. Catch stores a code in the variable Result, and its message in Reason.
	Broadcast Op = "broadcast"
	Throw     Op = "throw"
	Catch     Op = "catch"
	// Listen is Work for a Listener. Draft prepares a task for its listeners, and AssignDraft answers as they have left it.
	Listen      Op = "listen"
	Draft       Op = "draft"
	AssignDraft Op = "assign draft"

	// Only graphs that the first release stored have these, with Scopes, Pinned and Local.
	// Enter opens the scope Local with Inputs. Leave applies Outputs and closes it.
	Enter Op = "enter"
	Leave Op = "leave"
	// First begins a sequential Loop in the scope Local, More asks whether a
	// pass is due, and Next ends each pass.
	First Op = "first"
	More  Op = "more"
	Next  Op = "next"
	// Send makes a called process's variables from Inputs.
	Send Op = "send"

	// Scatter makes the children of a parallel Loop, Enough asks its completion
	// condition, and Gather takes their results.
	Scatter Op = "scatter"
	Enough  Op = "enough"
	Gather  Op = "gather"
)

// Recipe is stored in graphs: never rename a tag. All code is in expr's syntax.
type Recipe struct {
	Do Op `json:"do"`
	// Scopes are the enclosing scopes that have variables of their own, outermost first.
	Scopes []string `json:"scopes,omitempty"`
	// Pinned are scopes whose variables the step writes again, so that its undo sees those of its own pass.
	Pinned []string `json:"pinned,omitempty"`
	Local  string   `json:"local,omitempty"`

	Code     string            `json:"code,omitempty"`
	Handler  string            `json:"handler,omitempty"`
	Settings map[string]string `json:"settings,omitempty"`
	HTTP     *Request          `json:"http,omitempty"`
	Decision *Decision         `json:"decision,omitempty"`
	// Result is the variable that takes the whole result; without it the result's fields are variables.
	Result string `json:"result,omitempty"`

	Inputs  []Mapping `json:"inputs,omitempty"`
	Outputs []Mapping `json:"outputs,omitempty"`
	// Private shows the result to Outputs only.
	Private bool `json:"private,omitempty"`
	// All passes every variable to or from a called process.
	All bool `json:"all,omitempty"`

	Users  []People `json:"users,omitempty"`
	Groups []People `json:"groups,omitempty"`
	Loop   *Loop    `json:"loop,omitempty"`

	// Wrapped says that the innermost frame is the element's own, so that Outputs are written outside it.
	Wrapped bool `json:"wrapped,omitempty"`
	// Pins keeps the local variables for the step's undo.
	Pins bool `json:"pins,omitempty"`
	// WhenDone and WhenStopped say when Close applies Outputs.
	WhenDone    bool `json:"whenDone,omitempty"`
	WhenStopped bool `json:"whenStopped,omitempty"`

	Transfer *Transfer `json:"transfer,omitempty"`
	Listener *Listener `json:"listener,omitempty"`
	Message  string    `json:"message,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	// Dialect is cronspec.Quartz or cronspec.Spring.
	Dialect string `json:"dialect,omitempty"`
}

// Mapping sets a variable, or a field inside one.
type Mapping struct {
	To   []string `json:"to"`
	Code string   `json:"code"`
	// Local, in a Transfer, reads or writes the element's own variables.
	Local bool `json:"local,omitempty"`
}

// People gives a name, names with commas between, or a list of names.
type People struct {
	// Code gives the names, or the arguments of Handler, which does.
	Code    string `json:"code"`
	Handler string `json:"handler,omitempty"`
}

// Loop describes a multi-instance activity.
type Loop struct {
	// Items gives a list, or a number of passes.
	Items   string `json:"items"`
	Element string `json:"element,omitempty"`
	// Index names the pass's number, which counts from Base.
	Index string `json:"index"`
	Base  int    `json:"base,omitempty"`
	// Until is the completion condition.
	Until string `json:"until,omitempty"`
	// Output is evaluated after each pass, and the results are stored in the list Into.
	Output string `json:"output,omitempty"`
	Into   string `json:"into,omitempty"`
	// Own is a variable that belongs to each pass, because Output reads it.
	Own        string `json:"own,omitempty"`
	Sequential bool   `json:"sequential,omitempty"`
}

// Ref stores the recipe under the name that messages will use for it.
func (r Recipe) Ref(role graph.Role, name string) graph.Ref {
	name = text.Cut(strings.Join(strings.Fields(name), " "), text.MaxName)
	if r.Do == Test {
		r.Code = formula.StoredCondition(name, r.Code)
	}
	spec, _ := json.Marshal(r) // it holds only strings, numbers and booleans
	return graph.Ref{Role: role, Name: name, Spec: string(spec)}
}

// Of reads the recipe in ref. It refuses fields that it does not know, so that
// an older binary leaves a newer file to the replicas that understand it.
func Of(ref graph.Ref) (Recipe, error) {
	var r Recipe
	if ref.Spec == "" {
		return r, fmt.Errorf("%v is written in Go, not in a file", ref)
	}
	decoder := json.NewDecoder(strings.NewReader(ref.Spec))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&r); err != nil {
		return r, fmt.Errorf("%v was %w: %w", ref, graph.ErrNewerFormat, err)
	}
	return r, nil
}

// Handlers lists the handlers that the recipe needs.
func (r *Recipe) Handlers() []string { return append(r.stepHandlers(), r.Needs().Handlers...) }

// stepHandlers leaves out those that only expressions call.
func (r *Recipe) stepHandlers() []string {
	var names []string
	if r.Handler != "" {
		names = append(names, r.Handler)
	}
	for _, group := range [][]People{r.Users, r.Groups} {
		for _, people := range group {
			if people.Handler != "" {
				names = append(names, people.Handler)
			}
		}
	}
	return names
}

// codes lists the recipe's expressions, with "" for those that it lacks.
func (r *Recipe) codes() []string {
	codes := []string{r.Code, r.Message}
	if r.Transfer != nil {
		for _, m := range r.Transfer.Mappings {
			codes = append(codes, m.Code)
		}
	}
	for _, mappings := range [][]Mapping{r.Inputs, r.Outputs} {
		for _, m := range mappings {
			codes = append(codes, m.Code)
		}
	}
	for _, group := range [][]People{r.Users, r.Groups} {
		for _, people := range group {
			codes = append(codes, people.Code)
		}
	}
	if r.Loop != nil {
		codes = append(codes, r.Loop.Items, r.Loop.Until, r.Loop.Output)
	}
	if codes = append(codes, r.Decision.codes()...); r.HTTP != nil {
		codes = append(codes, r.HTTP.URL, r.HTTP.Headers, r.HTTP.Body)
	}
	return codes
}
