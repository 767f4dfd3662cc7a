package orchestrator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/repair"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// ErrChanged is a repair of an instance that is no longer as the operator saw it. Nothing was stored.
var ErrChanged = errors.New("the instance has changed since you looked")

// AnyRevision is a [Repair.Revision] that repairs the instance as it is by then.
const AnyRevision = -1

const maxReason = 1000

// Action is a kind of [Repair]. docs/repairs.md describes each in full.
type Action string

// The repairs, each with the fields of [Repair] that it takes.
const (
	// ActionRetry gives parked steps a fresh set of attempts, and makes steps between attempts due now.
	ActionRetry Action = "retry"
	// ActionEdit changes the payload: Payload or Patch.
	ActionEdit Action = "edit"
	// ActionSkip goes on without the result of a step or an undo: Step.
	ActionSkip Action = "skip"
	// ActionMove stops a step and goes on at another, undoing nothing: Step, To.
	ActionMove Action = "move"
	// ActionFireTimer makes a timer, or a postponed start, due now: Step, Timer.
	ActionFireTimer Action = "fire-timer"
	// ActionSignal sends a signal: Signal, Body, MessageID.
	ActionSignal Action = "signal"
	// ActionPause lets running steps finish and holds everything else.
	ActionPause Action = "pause"
	// ActionResume lifts a pause.
	ActionResume Action = "resume"
	// ActionCancel stops the instance and undoes its work. It lifts a pause.
	ActionCancel Action = "cancel"
	// ActionTerminate stops the instance and its children, and undoes nothing.
	ActionTerminate Action = "terminate"
	// ActionRunAgain starts a finished instance's key again, with its first payload unless given Payload or Patch.
	ActionRunAgain Action = "run-again"
)

// Repair is what an operator does to an instance.
type Repair struct {
	Action Action `json:"action"`
	// Actor and Reason are required, and go in the history. A reason is at most 1,000 characters.
	Actor  string `json:"actor"`
	Reason string `json:"reason"`
	// Revision is the Instance.Revision that the operator saw, or [AnyRevision].
	Revision int64 `json:"revision"`

	// Step says which step is meant, if the instance is at several.
	Step string `json:"step,omitempty"`
	// To is the step to move to.
	To string `json:"to,omitempty"`
	// Timer says which timer is meant, if there are several.
	Timer string `json:"timer,omitempty"`
	// Payload is a whole new payload.
	Payload json.RawMessage `json:"payload,omitempty"`
	// Patch is a JSON merge patch (RFC 7386): its fields are set, and those that are null removed.
	Patch json.RawMessage `json:"patch,omitempty"`
	// Signal is a signal's name. Body defaults to null, and MessageID to a new one.
	Signal    string          `json:"signal,omitempty"`
	Body      json.RawMessage `json:"body,omitempty"`
	MessageID string          `json:"message_id,omitempty"`
}

// Repair changes one instance on an operator's word, and returns it as it then
// is; for [ActionRunAgain], the new instance. It needs no handlers. It returns
// [ErrChanged], [ErrFinished] or [ErrRefused] if the repair does not apply.
// A signal whose MessageID was sent before succeeds, even after a change or the end.
//
// A running step that is skipped, moved or stopped has its context cancelled
// and its result recorded, and only then does the instance go on.
func (e *Engine) Repair(ctx context.Context, id string, r Repair) (Instance, error) {
	decide, err := e.deciderOf(r)
	if err = cmp.Or(checkID(id), err); err != nil {
		return Instance{}, err
	}
	if r.Revision < 1 && r.Revision != AnyRevision {
		return Instance{}, text.Invalid("a repair needs the revision of the instance that the operator saw")
	}
	record, err := store.InTx(ctx, e.store.ForID(id), pg.Write, func(tx *store.Tx) (store.Record, error) {
		w, err := tx.Change(id, func(l *store.Locked) (*store.Write, error) {
			if r.Revision != AnyRevision && r.Revision != l.Revision {
				// A repeated request names the revision that its first try moved on from.
				if r.MessageID != "" {
					if known, err := l.KnowsSignal(r.Signal, r.MessageID); err != nil || known {
						return nil, err
					}
				}
				return nil, fmt.Errorf("%w: it is at revision %d, not %d; look again", ErrChanged, l.Revision, r.Revision)
			}
			return decide(l)
		})
		if err != nil {
			return store.Record{}, err
		}
		if r.Action == ActionRunAgain {
			return tx.Latest(w.After.Process, w.After.Key)
		}
		return tx.Record(id)
	})
	if err != nil {
		return Instance{}, fmt.Errorf("%s: %w", r.Action, err)
	}
	return instanceOf(record), nil
}

// deciderOf checks a repair, and returns what carries it out on a locked instance.
func (e *Engine) deciderOf(r Repair) (store.Decide, error) {
	by, err := operator(r.Actor, r.Reason)
	if err = cmp.Or(r.checkFields(), err); err != nil {
		return nil, err
	}
	for what, data := range map[string]*json.RawMessage{"the payload": &r.Payload, "the patch": &r.Patch, "the signal's body": &r.Body} {
		if *data, err = e.canonical(what, *data); err != nil {
			return nil, err
		}
	}
	if r.Patch != nil && r.Patch[0] != '{' {
		return nil, text.Invalid(`the patch must be a JSON object, such as {"email": "new@example.com"}`)
	}
	if r.Body == nil {
		r.Body = json.RawMessage("null")
	}
	return func(l *store.Locked) (*store.Write, error) { return r.decide(l, by) }, nil
}

func (r *Repair) decide(l *store.Locked, by machine.By) (*store.Write, error) {
	switch r.Action {
	case ActionRetry:
		return repair.Retry(l, by)
	case ActionEdit:
		return repair.Edit(l, by, r.Payload, r.Patch)
	case ActionSkip:
		return repair.Command(l, machine.Skip{By: by, Step: r.Step})
	case ActionMove:
		return repair.Command(l, machine.Move{By: by, Step: r.Step, To: r.To})
	case ActionFireTimer:
		return repair.Command(l, machine.FireTimer{By: by, Step: r.Step, Timer: r.Timer})
	case ActionSignal:
		return repair.SendSignal(l, by, r.Signal, cmp.Or(r.MessageID, store.NewID()), r.Body)
	case ActionPause:
		return repair.Command(l, machine.Pause{By: by})
	case ActionResume:
		return repair.Command(l, machine.Resume{By: by})
	case ActionCancel:
		return repair.Command(l, machine.Abandon{By: by})
	case ActionTerminate:
		return repair.Terminate(l, by)
	default:
		return repair.RunAgain(l, by, r.Payload, r.Patch)
	}
}

var fieldsOfAction = map[Action][]string{
	ActionRetry: nil, ActionPause: nil, ActionResume: nil, ActionCancel: nil, ActionTerminate: nil,
	ActionEdit: {"payload", "patch"}, ActionRunAgain: {"payload", "patch"},
	ActionSkip: {"step"}, ActionMove: {"step", "target step"}, ActionFireTimer: {"step", "timer"},
	ActionSignal: {"signal", "body", "message id"},
}

// checkFields refuses a field that the action would ignore: its author expected something else.
func (r *Repair) checkFields() error {
	taken, known := fieldsOfAction[r.Action]
	if !known {
		return text.Invalid("%q is not a repair; choose from %s", text.Cut(string(r.Action), 64), slices.Sorted(maps.Keys(fieldsOfAction)))
	}
	for field, name := range map[string]string{"step": r.Step, "target step": r.To, "timer": r.Timer, "signal": r.Signal, "message id": r.MessageID} {
		required := field == "target step" || field == "signal"
		switch takes := slices.Contains(taken, field); {
		case !takes && name != "":
			return text.Invalid("%s takes no %s", r.Action, field)
		case takes && (required || name != "") && text.NameFault(name) != "":
			return text.CheckName("the "+field, name)
		}
	}
	for field, data := range map[string]json.RawMessage{"payload": r.Payload, "patch": r.Patch, "body": r.Body} {
		if len(data) > 0 && !slices.Contains(taken, field) {
			return text.Invalid("%s takes no %s", r.Action, field)
		}
	}
	if whole, patch := len(r.Payload) > 0, len(r.Patch) > 0; whole && patch || r.Action == ActionEdit && !whole && !patch {
		return text.Invalid("%s takes either a whole payload or a patch", r.Action)
	}
	return nil
}

func operator(actor, reason string) (machine.By, error) {
	by := machine.By{Actor: actor, Reason: text.Clean(strings.TrimSpace(reason))}
	switch {
	case by.Reason == "":
		return by, text.Invalid("the reason is empty; say why, for whoever reads the history")
	case utf8.RuneCountInString(reason) > maxReason:
		return by, text.Invalid("the reason is %d characters long; shorten it to at most %d", utf8.RuneCountInString(reason), maxReason)
	}
	return by, text.CheckName("the actor", actor)
}

// canonical checks JSON that a person wrote. It returns nil for none.
func (e *Engine) canonical(what string, data json.RawMessage) (json.RawMessage, error) {
	if len(data) == 0 {
		return nil, nil
	}
	// Indentation does not count towards the limit, within reason.
	if len(data) <= 4*e.store.MaxPayload {
		var err error
		if data, err = payload.Canonical(data); err != nil {
			return nil, fmt.Errorf("%s: %w", what, err)
		}
	}
	return data, payload.CheckSize(what, data, e.store.MaxPayload)
}
