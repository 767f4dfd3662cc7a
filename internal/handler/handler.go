// Package handler is the contract between user code and the worker. Package
// steps gives it a typed face.
package handler

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg/native"
)

// Func is any user code, whatever its role.
type Func func(ctx context.Context, in Input) (Output, error)

// Input is what a Func is given. Only Payload and Now are set for every role.
type Input struct {
	Payload json.RawMessage
	// Now is the database's time.
	Now time.Time
	// Tx is set for RoleTx and RoleUndoTx.
	Tx *sqlx.Tx
	// InDoubt says that an earlier attempt, or the step that this one undoes, may have taken effect or still be running.
	InDoubt bool
	// Loan is the driver's connection under Tx.
	Loan *native.Loan
	// Body is a signal's body or a task's result, for RoleApply.
	Body json.RawMessage
	// Children yields the ended children in item order for RoleCollect, and
	// the one that just ended for a Children.Until condition.
	Children iter.Seq2[Child, error]
	// Progress is set for a Children.Until condition.
	Progress Progress
	// Token, if set, says where in the instance the code runs.
	Token interface{ Position() graph.Position }
	// Dropped, if set, is told of an unexported field that the code has set.
	Dropped func(field string)
}

// Child is an ended child instance.
type Child struct {
	Item    int
	Key     string
	Payload json.RawMessage
	// Done is false if it was rejected or cancelled, and Reason says why.
	Done   bool
	Reason string
}

// Progress counts the children of one step.
type Progress struct{ Total, Ended, Active int }

// Output is what a Func returns. Each role sets one field.
type Output struct {
	// Patch is the change to the payload, for the action, apply and collect roles.
	Patch payload.Patch
	// Holds answers RoleCondition.
	Holds bool
	// Time answers RoleDate.
	Time time.Time
	// Cycle, with Time, is a cronspec expression for the later times of a repeating date.
	Cycle string
	// Items answers RoleItems with each child's payload, and Process with their process if that is computed.
	Items   []json.RawMessage
	Process string
	// Passes answers the step that begins a loop.
	Passes int
	// Broadcast is a signal that an action sends as it completes.
	Broadcast *graph.Broadcast
	// Value answers RoleAssign and RoleKey, and RoleReply together with Patch.
	Value json.RawMessage
}

// Resolver finds the code for a ref. Its error says why it cannot.
type Resolver func(ref graph.Ref) (Func, error)

// Program is a definition with its code.
type Program struct {
	Graph *graph.Graph
	// Funcs also holds the code of retired steps, which Graph no longer has.
	Funcs map[graph.Ref]Func
	// Batches has the handlers that also take many instances at once.
	Batches map[graph.Ref]*Batch
	// Callees are the child definitions that were given in full.
	Callees []Source
	// Types are the Go types that input must fit. A definition file has none.
	Types Types
	// NeedPgx names the steps whose handler or undo takes a pgx.Tx.
	NeedPgx []string
	// Unstored names the payload's unexported fields.
	Unstored []string
	// Distinguishes reports whether the payload's type keeps apart two keys that differ only in case.
	Distinguishes func(a, b string) bool
}

// Source compiles a definition.
type Source struct {
	Process string
	// Compile is nil for a reference by name.
	Compile func() (*Program, error)
}

// Message is a signal on its way to an instance.
type Message struct {
	Signal, ID string
	Body       json.RawMessage
	// Err is why Body could not be encoded; sending reports it.
	Err error
}

// Decode reads stored JSON into a T. Trying again cannot help, so its error parks.
func Decode[T any](what string, data json.RawMessage) (*T, error) {
	value := new(T)
	if err := json.Unmarshal(data, value); err != nil {
		return nil, &Unfit{What: what, Type: typeName(value), Err: err}
	}
	return value, nil
}

// Mutate runs change on the decoded payload and returns what it changed.
func Mutate[P any](in Input, change func(*P) error) (Output, error) {
	e, err := beginEdit[P](in)
	if err == nil {
		err = change(e.value)
	}
	if err != nil {
		return Output{}, err
	}
	return e.finish(in)
}

// edit is a decoded payload whose changes are tracked.
type edit[P any] struct {
	value   *P
	tracker payload.Tracker[P]
}

func beginEdit[P any](in Input) (e edit[P], err error) {
	if e.value, err = Decode[P]("payload", in.Payload); err != nil {
		return e, err
	}
	if e.tracker, err = payload.Track(in.Payload, e.value); err != nil {
		return e, &Unfit{What: "payload", Type: typeName(e.value), Err: err}
	}
	return e, nil
}

func (e edit[P]) finish(in Input) (Output, error) {
	if in.Dropped != nil {
		if field := payload.Dropped(e.value); field != "" {
			in.Dropped(field)
		}
	}
	patch, err := e.tracker.Changes()
	if err != nil {
		return Output{}, Unstorable(err)
	}
	return Output{Patch: patch}, nil
}
