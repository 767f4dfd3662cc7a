package property

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"pgregory.net/rapid"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// writer is a step, an operator or an outside worker.
type writer struct {
	name     string
	writes   []write
	tx, undo bool
	// lower spells keys in lower case, and echo sends back all variables, changed or not.
	lower, echo bool
}

// round is writers that all read the payload before any of them has written it.
// They commit in this order.
type round struct {
	operator *writer
	steps    []*writer
	outside  *writer
}

func (r round) GoString() string {
	text := ""
	for _, w := range slices.Concat([]*writer{r.operator}, r.steps, []*writer{r.outside}) {
		if w != nil {
			text += fmt.Sprintf("\n  %+v", *w)
		}
	}
	return "\nround" + text
}

// TestNoWriteIsLost has writers change a payload side by side, and then undoes
// the steps. The payload must be what a Go value in memory would be, had they taken turns.
func TestNoWriteIsLost(t *testing.T) {
	t.Parallel()
	forAll(t, func(c *trial) {
		if rapid.Bool().Draw(c.rapid, "plain") {
			checkWrites(c, reflect.TypeFor[plainPayload](), func(p *plainPayload) reflect.Value { return reflect.ValueOf(p) })
			return
		}
		randomType = drawType(&shaper{T: c.rapid}, 2)
		c.rapid.Log(randomType)
		checkWrites(c, randomType, func(p *randomPayload) reflect.Value { return reflect.ValueOf(p.value) })
	})
}

func drawRounds(s *shaper, slots []slot) []round {
	draw := func(kind string, types ...reflect.Type) *writer {
		s.nodes++
		w := &writer{name: fmt.Sprint(kind, s.nodes), tx: s.oneIn(3), undo: kind == "step" && s.oneIn(2), lower: s.oneIn(3), echo: s.oneIn(2)}
		for _, at := range several(s, 1, 3, func() int { return s.pick(len(slots)) }) {
			if (len(types) == 0 || slots[at].is(types...)) && !slices.ContainsFunc(w.writes, func(other write) bool { return other.slot == at }) {
				w.writes = append(w.writes, write{at, w.name, 1 + s.pick(9)})
			}
		}
		if len(w.writes) == 0 {
			return nil
		}
		return w
	}
	return several(s, 1, 3, func() (r round) {
		if s.oneIn(3) {
			r.operator = draw("operator", reflect.TypeFor[string](), reflect.TypeFor[int]())
		}
		r.steps = several(s, 1, 3, func() *writer { return draw("step") })
		if s.oneIn(2) {
			r.outside = draw("outside", reflect.TypeFor[string](), reflect.TypeFor[int](), reflect.TypeFor[[]string]())
		}
		return r
	})
}

// object is JSON as a script would hold it.
type object = map[string]any

// locate returns the object that holds a slot, made as needed, and the slot's key as it is spelt there.
func locate(doc object, keys []string) (object, string) {
	key := keys[0]
	for other := range doc {
		if strings.EqualFold(other, key) {
			key = other
		}
	}
	if len(keys) == 1 {
		return doc, key
	}
	if doc[key] == nil {
		doc[key] = object{}
	}
	return locate(doc[key].(object), keys[1:])
}

func spell(keys []string, lower bool) []string {
	if !lower {
		return keys
	}
	return strings.Split(strings.ToLower(strings.Join(keys, "\n")), "\n")
}

// writing is one case of TestNoWriteIsLost.
type writing[P any] struct {
	*trial
	name    string
	id      string
	slots   []slot
	valueOf func(*P) reflect.Value
	// refused holds the operators whose spelling was turned down.
	refused sync.Map
}

var next = steps.NewSignal[int]("next")

func checkWrites[P any](c *trial, t reflect.Type, valueOf func(*P) reflect.Value) {
	w := &writing[P]{trial: c, name: c.prefix(), slots: slotsOf(t, slot{}), valueOf: valueOf}
	rounds := rapid.Custom(func(t *rapid.T) []round { return drawRounds(&shaper{T: t}, w.slots) }).Draw(c.rapid, "rounds")
	first, lower := object{"Unknown": "kept"}, rapid.Bool().Draw(c.rapid, "stored in lower case")
	for _, s := range w.slots {
		if seed := s.seed(c.rapid); seed != nil {
			holder, key := locate(first, spell(s.keys, lower))
			holder[key] = seed
		}
	}
	stored, want := w.encode(first), new(P)
	c.check(json.Unmarshal(stored, want))

	var all []steps.Step[P]
	for i, r := range rounds {
		all = append(all, w.build(fmt.Sprint("round ", i), r))
	}
	p, err := orchestrator.Register(c.Context(), c.Engine(), steps.Define(w.name, steps.Seq(all...), steps.Wait("end", steps.On[P](next, nil))))
	c.check(err)
	started, err := orchestrator.Open[json.RawMessage](c.Engine(), w.name).Start(c.Context(), "k", stored)
	c.check(err)
	w.id = started.ID
	compare := func(when string) {
		got, err := p.Get(c.Context(), "k")
		c.check(err)
		for _, s := range w.slots {
			if is, should := show(s.in(valueOf(&got.Payload))), show(s.in(valueOf(want))); is != should || got.Status == orchestrator.StatusFailed {
				c.Fatalf("%s, %q is %s, want %s\n%s %s\n%s", when, s.keys, is, should, got.Status, got.LastError, got.Instance.Payload)
			}
		}
		if kept := []byte(`"kept"`); bytes.Count(got.Instance.Payload, kept) != bytes.Count(stored, kept) {
			c.Fatalf("%s, a field that the type does not know is gone: %s", when, got.Instance.Payload)
		}
	}

	// standing holds, for each slot, a step or outside worker whose write is the last and has not been undone.
	standing := map[int]*writer{}
	var undoable []*writer
	for i, r := range rounds {
		c.Settle()
		work := w.fetch(r.outside)
		c.check(p.Signal(c.Context(), "k", next.With("", 0)))
		for c.Settle(); work != nil; work = w.fetch(r.outside) {
			w.complete(r.outside, work)
			c.Settle()
		}
		for _, by := range slices.Concat([]*writer{r.operator}, r.steps, []*writer{r.outside}) {
			if _, refused := w.refused.Load(by); by == nil || refused {
				continue
			}
			for _, change := range by.writes {
				field := w.slots[change.slot].in(valueOf(want))
				if n, isNumber := field.(*int); isNumber && by == r.operator {
					*n = 0 // a patch can only set
				}
				if change.apply(field, false); by == r.operator {
					delete(standing, change.slot) // an undo sees an edit
				} else {
					standing[change.slot] = by
				}
			}
			if by.undo {
				undoable = append(undoable, by)
			}
		}
		compare(fmt.Sprint("after round ", i))
	}

	c.check(p.Cancel(c.Context(), "k", "undo"))
	w.retryDisputes(p)
	for _, by := range slices.Backward(undoable) {
		for _, change := range by.writes {
			if last := standing[change.slot]; !w.slots[change.slot].isText() || last == nil || last.undo {
				change.apply(w.slots[change.slot].in(valueOf(want)), true)
			}
		}
	}
	compare("after the undos")
}

// retryDisputes answers that each undo meant to subtract.
func (w *writing[P]) retryDisputes(p *orchestrator.Process[P]) {
	for range 20 {
		w.Settle()
		if got, _ := p.Get(w.Context(), "k"); !strings.Contains(got.LastError, "Retry to apply the difference") {
			return
		}
		w.check(p.Retry(w.Context(), "k"))
	}
}

func (w *writing[P]) encode(doc any) json.RawMessage {
	data, err := json.Marshal(doc)
	w.check(err)
	return data
}

func (w *writing[P]) build(name string, r round) steps.Step[P] {
	var branches []steps.Step[P]
	var edited sync.Once
	for i, by := range r.steps {
		apply := func(undo bool) func(context.Context, *P) error {
			return func(ctx context.Context, p *P) (err error) {
				if !undo && i > 0 {
					err = w.awaitCommit(ctx, r.steps[i-1].name)
				} else if !undo && r.operator != nil {
					edited.Do(func() { err = w.edit(ctx, r.operator) })
				}
				for _, change := range by.writes {
					change.apply(w.slots[change.slot].in(w.valueOf(p)), undo)
				}
				return err
			}
		}
		step := steps.Call(by.name, apply(false))
		if by.tx {
			step = steps.Tx(by.name, func(ctx context.Context, _ *sqlx.Tx, p *P) error { return apply(false)(ctx, p) })
		}
		if by.undo {
			step = step.Undo(apply(true))
		}
		branches = append(branches, step)
	}
	inside := steps.Seq(steps.Wait(name+" begins", steps.On[P](next, nil)), steps.Parallel(name+" steps", branches...))
	if r.outside == nil {
		return inside
	}
	return steps.Parallel(name, inside, steps.External[P](r.outside.name, w.name+r.outside.name))
}

func (w *writing[P]) awaitCommit(ctx context.Context, step string) error {
	for poll := time.Tick(2 * time.Millisecond); ; <-poll {
		for entry, err := range w.Engine().History(ctx, w.id) {
			if err != nil || entry.Step == step && (entry.Outcome == orchestrator.OutcomeOK || entry.Outcome == orchestrator.OutcomeFailed) {
				return err
			}
		}
	}
}

func (w *writing[P]) edit(ctx context.Context, by *writer) error {
	patch := object{}
	for _, change := range by.writes {
		holder, key := locate(patch, spell(w.slots[change.slot].keys, by.lower))
		if holder[key] = change.word; !w.slots[change.slot].isText() {
			holder[key] = change.n
		}
	}
	_, err := w.Engine().Repair(ctx, w.id, orchestrator.Repair{
		Action: orchestrator.ActionEdit, Patch: w.encode(patch), Actor: by.name, Reason: "test", Revision: orchestrator.AnyRevision,
	})
	if errors.Is(err, orchestrator.ErrInvalid) || errors.Is(err, orchestrator.ErrRefused) {
		w.refused.Store(by, true)
		return nil
	}
	return err
}

// work is what an outside worker has fetched.
type work struct {
	ID        string
	Variables map[string]struct {
		Type  string
		Value any
	}
}

func (w *writing[P]) fetch(by *writer) *work {
	if by == nil {
		return nil
	}
	return w.fetchWork(w.name + by.name)
}

// complete changes the variables as a script would, knowing nothing of the Go type.
func (w *writing[P]) complete(by *writer, fetched *work) {
	doc, sent := object{}, object{}
	for name, variable := range fetched.Variables {
		value := variable.Value
		if variable.Type == "Json" {
			w.check(json.Unmarshal([]byte(value.(string)), &value))
		}
		doc[name] = value
	}
	changed := map[string]bool{}
	for _, change := range by.writes {
		s := w.slots[change.slot]
		holder, key := locate(doc, s.keys)
		switch old := holder[key]; {
		case s.isText():
			holder[key] = change.word
		case s.is(reflect.TypeFor[int]()):
			n, _ := old.(float64)
			holder[key] = int(n) + change.n
		default:
			list, _ := old.([]any)
			holder[key] = append(list, change.word)
		}
		_, top := locate(doc, s.keys[:1])
		changed[top] = true
	}
	for name, value := range doc {
		if changed[name] || by.echo {
			sent[spell([]string{name}, by.lower)[0]] = object{"type": "Json", "value": string(w.encode(value))}
		}
	}
	w.post(fetched.ID+"/complete", object{"variables": sent})
}
