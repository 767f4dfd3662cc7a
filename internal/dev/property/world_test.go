package property

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

type saga struct {
	Flag, Second bool
	Passes       map[string]int
	Label        string
}

// world is the outside of one run: a ledger that acts once on each key.
type world struct {
	*trial
	prefix  string
	process *orchestrator.Process[saga]
	began   time.Time
	flag    bool

	mu      sync.Mutex
	ledger  []string
	effects map[string]string
	calls   map[string]int
	done    map[string]int
	crashes []string
	// questions counts those that were stored, and replies those that a reply ran for.
	questions, replies int
}

func newWorld(c *trial, body []*node, crashes []string, labelled bool) *world {
	w := &world{trial: c, prefix: c.prefix(), began: c.Now(), effects: map[string]string{}, calls: map[string]int{}, done: map[string]int{}, crashes: crashes}
	definition := steps.Define(w.prefix, w.build(w.prefix, body))
	if labelled {
		definition = definition.Label("label", "Label")
	}
	var err error
	w.process, err = orchestrator.Register(c.Context(), c.Engine(), definition)
	c.check(err)
	for _, step := range crashes {
		c.CrashAfter(w.prefix + step)
	}
	return w
}

func (w *world) do(n *node) func(context.Context, *saga) error {
	return func(ctx context.Context, _ *saga) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		key := steps.From(ctx).IdempotencyKey
		if n.fate == rejects {
			return steps.Reject("no")
		}
		w.calls[key]++
		lost := n.fate == loses && w.calls[key] == 1
		if w.effects[key] == "" && (!lost || n.word == call) {
			w.done[n.name]++
			w.effects[key] = fmt.Sprintf("%s#%d", n.name, w.done[n.name])
			w.ledger = append(w.ledger, "do "+w.effects[key])
		}
		if lost {
			return errors.New("no reply")
		}
		return nil
	}
}

func (w *world) undo(n *node) func(context.Context, *saga) error {
	return func(ctx context.Context, _ *saga) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		info := steps.From(ctx)
		effect := w.effects[info.ForwardKey]
		if n.word == task {
			effect = n.name
		}
		// Only a crash excuses a second call, and only an unknown outcome one for nothing.
		w.calls[info.IdempotencyKey]++
		repeat := w.calls[info.IdempotencyKey] == 2 && slices.Contains(w.crashes, n.name+" (undo)")
		if !repeat && (effect != "" || !info.OutcomeUnknown) {
			w.ledger = append(w.ledger, "undo "+effect)
		}
		return nil
	}
}

func (w *world) build(process string, nodes []*node) steps.Step[saga] {
	all := make([]steps.Step[saga], len(nodes))
	for i, n := range nodes {
		all[i] = w.step(process, n)
	}
	return steps.Seq(all...)
}

func (w *world) step(process string, n *node) steps.Step[saga] {
	name, signal, always := w.prefix+n.name, steps.NewSignal[int](n.signal), func(*saga) bool { return true }
	body, handler := w.build(process, n.body), w.build(process, n.handler)
	switch n.word {
	case call, tx:
		return w.action(name, n)
	case task:
		if n.outside {
			return w.outside(name, n)
		}
		return w.task(name, n)
	case sleep:
		return steps.Sleep[saga](name, n.after)
	case wait:
		on := steps.On(signal, func(*saga, int) {})
		if n.fresh {
			on = steps.OnNew[saga](signal, nil)
		}
		if n.after > 0 {
			return steps.Wait(name, on).Timeout(n.after, handler)
		}
		return steps.Wait(name, on)
	case endless:
		return steps.Loop(name, steps.Wait(name+" wait", steps.On[saga](signal, nil)))
	case cond:
		return steps.If(name, func(s *saga) bool { return !s.Flag }, body)
	case loop:
		count := steps.Call(name+" count", func(_ context.Context, s *saga) error { s.Passes[n.name]++; return nil })
		return steps.Loop(name, body, count).While(func(s *saga) bool { return s.Passes[n.name]%2 == 1 })
	case scope:
		switch s := steps.Scope(name, body); {
		case n.catches:
			return s.OnReject(handler)
		case n.signal != "":
			return s.Interrupt(steps.On(signal, nil, handler))
		default:
			return s.Deadline(n.after, handler)
		}
	case meanwhile:
		return steps.Scope(name, body).Meanwhile(w.handler(process, n))
	case parallel:
		var branches []steps.Step[saga]
		for _, branch := range n.branches {
			branches = append(branches, w.build(process, branch))
		}
		if n.count > 0 {
			return steps.Parallel(name, branches...).Need(n.count)
		}
		return steps.Parallel(name, branches...)
	case each:
		return w.children(name, n)
	case fail:
		return steps.If(name, always, steps.Fail[saga]("no"))
	case end:
		return steps.If(name, always, steps.End[saga]("early"))
	}
	return steps.If(name, func(s *saga) bool { return !s.Second }, steps.HandOver(name+" now", steps.Named[saga](process), func(s *saga) saga {
		return saga{Flag: s.Flag, Second: true, Label: s.Label, Passes: map[string]int{}}
	}))
}

var counting = steps.NewQuestion[int, int](question)

func (w *world) handler(process string, n *node) steps.Case[saga] {
	var then []steps.Step[saga]
	if len(n.handler) > 0 {
		then = append(then, w.build(process, n.handler))
	}
	note := func(*saga, int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.ledger = append(w.ledger, handled(n))
	}
	if n.signal != question {
		return steps.On(steps.NewSignal[int](n.signal), note, then...)
	}
	return steps.Reply(counting, func(_ context.Context, s *saga, request int) (int, error) {
		note(s, request)
		w.replies++
		return request, nil
	}, then...)
}

// checkAnswers asks each question again. Each has its own answer, or has come too late.
func (w *world) checkAnswers() {
	answered := 0
	for n := range w.questions {
		got, err := orchestratortest.Ask(orchestratortest.Open[saga](w.Kit, w.prefix), w.prefix, counting.With(fmt.Sprint(n), -1))
		if err == nil && got == n {
			answered++
		} else if !errors.Is(err, orchestrator.ErrTooLate) {
			w.Fatalf("question %d got %d, %v", n, got, err)
		}
	}
	if answered != w.replies {
		w.Fatalf("%d replies ran, but %d questions were answered", w.replies, answered)
	}
}

func (w *world) action(name string, n *node) steps.Step[saga] {
	do := w.do(n)
	a := steps.Call(name, do)
	if n.batched {
		a = steps.TxBatch(name, 10, func(ctx context.Context, _ *sqlx.Tx, s []*saga) error { return do(ctx, s[0]) })
	} else if n.word == tx {
		a = steps.Tx(name, func(ctx context.Context, _ *sqlx.Tx, s *saga) error { return do(ctx, s) })
	}
	if a = a.Retry(steps.Interval{Every: n.after}); n.undo {
		a = a.Undo(w.undo(n))
	}
	if n.noReturn {
		a = a.PointOfNoReturn()
	}
	if n.limited {
		a = a.Limit(steps.Limit{Name: w.prefix, AtOnce: 1})
	}
	return a
}

func (w *world) task(name string, n *node) steps.Step[saga] {
	t := steps.Confirm[saga](name).Users(name)
	if n.undo {
		t = t.Undo(w.undo(n))
	}
	if n.noReturn {
		t = t.PointOfNoReturn()
	}
	if n.after > 0 {
		t = t.Timeout(n.after)
	}
	return t
}

func (w *world) outside(name string, n *node) steps.Step[saga] {
	e := steps.External[saga](name, name)
	if n.undo {
		e = e.Undo(w.undo(n))
	}
	if n.noReturn {
		e = e.PointOfNoReturn()
	}
	if n.after > 0 {
		e = e.Timeout(n.after)
	}
	return e
}

func (w *world) children(name string, n *node) steps.Step[saga] {
	s := steps.Each(name, steps.Define(name, w.build(name, n.body)), 1,
		func(*saga) []saga { return slices.Repeat([]saga{{Passes: map[string]int{}}}, n.count) }, func(*saga, steps.Ended[saga]) {})
	if n.tolerates {
		s = s.TolerateFailures()
	}
	if n.copes {
		s = s.UndoPastNoReturn()
	}
	return s
}
