package property

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

// TestWorkIsUndoneAsTheRulesSay runs a random definition under random inputs and
// crashes, and compares what the outside world saw with the model. It then does so
// again with no worker, or with a pause, for a random stretch.
func TestWorkIsUndoneAsTheRulesSay(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	forAll(t, func(c *trial) {
		timersFirst := rapid.Bool().Draw(c.rapid, "timers first")
		handlers := rapid.IntRange(0, 2).Draw(c.rapid, "handlers") == 1
		body := rapid.Custom(func(t *rapid.T) definition {
			return (&shaper{T: t, timersFirst: timersFirst, handlers: handlers}).definition()
		}).Draw(c.rapid, "definition")
		inputs := rapid.Custom(func(t *rapid.T) []input { return (&shaper{T: t, handlers: handlers}).inputs() }).Draw(c.rapid, "inputs")
		want := play(body, inputs)
		crashes := drawCrashes(c.rapid, body, want)
		labelled := slices.ContainsFunc(inputs, func(in input) bool { return in.byLabel })

		newWorld(c, body, crashes, labelled).play(inputs, want, absence{})
		seen[want.ending]++
		if want.unordered {
			return
		}
		seen["exact"]++
		for what, prefix := range map[string]string{"undone": "undo", "parked": asked, "handled": "handle"} {
			if slices.ContainsFunc(want.ledger, func(line string) bool { return strings.HasPrefix(line, prefix) }) {
				seen[what]++
			}
		}
		for _, paused := range []bool{false, true} {
			if gap := drawAbsence(c.rapid, inputs, want, paused); gap.to > 0 {
				newWorld(c, body, crashes, labelled).play(inputs, want, gap)
				seen[map[bool]string{false: "late", true: "paused"}[paused]]++
			}
		}
	})
	t.Log(seen)
	for _, what := range []string{"DONE", "COMPENSATED", "CANCELLED", "exact", "undone", "late", "paused", "handled"} {
		if seen[what] < 3 && !t.Failed() {
			t.Errorf("only %d cases were %s, which tests too little", seen[what], what)
		}
	}
}

// drawCrashes picks some of the steps and undos that will run. A crash at each changes nothing.
func drawCrashes(t *rapid.T, body []*node, want *model) (at []string) {
	fates := map[string]fate{}
	var note func(nodes []*node)
	note = func(nodes []*node) {
		for _, n := range nodes {
			if fates[n.name] = n.fate; n.word == task {
				fates[n.name] = rejects
			}
			note(slices.Concat(append(n.branches[:len(n.branches):len(n.branches)], n.body, n.handler)...))
		}
	}
	note(body)
	for _, line := range want.ledger {
		verb, effect, _ := strings.Cut(line, " ")
		name, _, _ := strings.Cut(effect, "#")
		if verb == "undo" {
			name += " (undo)"
		}
		if !want.unordered && line != asked && verb != "handle" && fates[name] == succeeds && !slices.Contains(at, name) && rapid.IntRange(0, 5).Draw(t, "crash at "+name) == 3 {
			at = append(at, name)
		}
	}
	return at
}

// absence is a stretch in which no worker runs, or the instance is paused.
type absence struct {
	from, to time.Duration
	paused   bool
}

// drawAbsence returns the longest stretch from a random moment in which workers should make no difference.
func drawAbsence(t *rapid.T, inputs []input, want *model, paused bool) (gap absence) {
	if len(want.times) == 0 {
		return gap
	}
	from := append([]time.Duration{0}, want.times...)[rapid.IntRange(0, len(want.times)-1).Draw(t, "absent from")]
	for _, in := range inputs {
		// A cancel and an edit act at once, and a child that has not begun has no address.
		// Outside workers pass over a paused instance.
		if to := in.at - time.Second; to > from {
			if want.dependsOnWorkers(from, to, paused) {
				break
			}
			if slices.ContainsFunc(want.times, func(at time.Duration) bool { return from < at && at < to }) {
				gap = absence{from, to, paused}
			}
			if in.act == cancel || in.act == edit || paused && in.outside || in.act == signalChild && in.target != "" && want.marked(childBegan, from, to) {
				break
			}
		}
	}
	return gap
}

func (w *world) play(inputs []input, want *model, gap absence) {
	_, err := w.process.Start(w.Context(), w.prefix, saga{Label: w.prefix, Passes: map[string]int{}})
	w.check(err)
	times := slices.Concat([]time.Duration{0, gap.to}, want.times)
	for _, in := range inputs {
		times = append(times, in.at)
	}
	slices.Sort(times)
	for _, at := range slices.Compact(times) {
		absent, ahead := gap.from < at && at < gap.to, w.began.Add(at).Sub(w.Now())
		if gap.from < at && at <= gap.to && !gap.paused {
			w.Outage(ahead)
		} else {
			w.Advance(ahead)
		}
		if i := slices.IndexFunc(inputs, func(in input) bool { return in.at == at }); i >= 0 {
			w.take(inputs[i], want)
		}
		if gap.paused && at == gap.to {
			w.repair(w.root().ID, orchestrator.Repair{Action: orchestrator.ActionResume})
		}
		if !absent || gap.paused {
			w.retryParked()
		}
		if gap.paused && at == gap.from {
			w.repair(w.root().ID, orchestrator.Repair{Action: orchestrator.ActionPause})
		}
	}
	w.compare(want, gap)
}

func (w *world) root() orchestrator.Instance {
	root, err := w.process.Get(w.Context(), w.prefix)
	w.check(err)
	return root.Instance
}

func (w *world) list(filter orchestrator.Filter) []orchestrator.Instance {
	page, err := w.Engine().List(w.Context(), filter, "", 0)
	w.check(err)
	return page.Instances
}

func (w *world) take(in input, want *model) {
	ctx, message := w.Context(), steps.NewSignal[int](in.signal).With("", 1)
	var err error
	switch {
	case in.act == signalRoot && in.signal == question:
		if err = orchestrator.Submit(ctx, w.process, w.prefix, counting.With(fmt.Sprint(w.questions), w.questions)); err == nil {
			w.questions++
		} else if errors.Is(err, orchestrator.ErrRefused) { // the definition has no reply
			err = nil
		}
	case in.act == signalRoot && in.byLabel:
		_, err = w.process.SignalLabelled(ctx, orchestrator.Label{Name: "label", Value: w.prefix}, steps.NewSignal[int](in.signal).With(in.at.String(), 1))
	case in.act == signalRoot:
		err = w.process.Signal(ctx, w.prefix, message)
	case in.act == cancel:
		err = w.process.Cancel(ctx, w.prefix, "enough")
	case in.act == edit && !w.root().Status.Final():
		w.flag = !w.flag
		w.repair(w.root().ID, orchestrator.Repair{Action: orchestrator.ActionEdit, Patch: json.RawMessage(fmt.Sprintf(`{"Flag": %v}`, w.flag))})
	case in.act == signalChild && in.target != "":
		for _, child := range w.list(orchestrator.Filter{Process: w.prefix + in.target, Live: true}) {
			err = orchestrator.Open[saga](w.Engine(), child.Process).Signal(ctx, child.BusinessKey, message)
		}
	case in.act == answer && in.outside:
		if fetched := w.fetchWork(w.prefix + in.target); fetched != nil {
			w.ledger = append(w.ledger, "do "+in.target)
			w.post(fetched.ID+"/complete", object{})
		} else if !want.unordered {
			w.Fatalf("at %v the outside work %s is not offered; the ledger is %q", in.at, in.target, w.ledger)
		}
	case in.act == answer && in.target != "":
		desk := tasks.For(w.Engine(), tasks.Person{ID: w.prefix + in.target})
		page, listErr := desk.List(ctx, tasks.Query{})
		if w.check(listErr); len(page.Tasks) > 0 {
			w.ledger = append(w.ledger, "do "+in.target)
			err = desk.Complete(ctx, page.Tasks[0].ID, struct{}{})
		} else if !want.unordered {
			w.Fatalf("at %v the task %s is not open; the ledger is %q", in.at, in.target, w.ledger)
		}
	}
	if !errors.Is(err, orchestrator.ErrFinished) {
		w.check(err)
	}
}

func (w *world) retryParked() {
	for range 100 {
		w.Settle()
		parked := w.list(orchestrator.Filter{Statuses: []orchestrator.Status{orchestrator.StatusFailed}})
		if len(parked) == 0 {
			return
		}
		if !strings.Contains(parked[0].LastError, "point of no return") {
			w.Fatalf("it parked at %s: %s", parked[0].CurrentStep, parked[0].LastError)
		}
		w.ledger = append(w.ledger, asked)
		w.repair(parked[0].ID, orchestrator.Repair{Action: orchestrator.ActionRetry})
	}
	w.Fatalf("it parks again and again")
}

func (w *world) compare(want *model, gap absence) {
	if live := w.list(orchestrator.Filter{Live: true}); len(live) > 0 {
		w.Fatalf("%s is still %s at %s; the ledger is %q", live[0].Process, live[0].Status, live[0].CurrentStep, w.ledger)
	}
	w.checkAnswers()
	standing := map[string]int{}
	for _, line := range w.ledger {
		verb, effect, _ := strings.Cut(line, " ")
		if standing[effect] += map[string]int{"do": 1, "undo": -1}[verb]; standing[effect] < 0 {
			w.Fatalf("%q is undone more often than it was done: %q", effect, w.ledger)
		}
	}
	got, wanted := w.ledger, want.ledger
	if gap.to > 0 && len(want.marks[childBegan]) > 0 {
		// Parent and child catch up each at their own pace.
		got, wanted = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(wanted))
	}
	if status := string(w.root().Status); !want.unordered && (status != want.ending || !slices.Equal(got, wanted)) {
		w.Fatalf("with the absence %+v\n got %s %q\nwant %s %q", gap, status, w.ledger, want.ending, want.ledger)
	}
}
