package machine_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
)

var seeds = flag.Int("seeds", 1200, "how many random processes to run")

// TestRandomProcesses gives random events, in random order, to random graphs,
// and holds the machine to its rules as seen from outside.
func TestRandomProcesses(t *testing.T) {
	endings := map[machine.Status]int{}
	for seed := range uint64(*seeds) {
		r := rand.New(rand.NewPCG(seed, 0))
		w := &world{t: t, Rand: r, seed: seed, graph: (&generator{Rand: r, beside: seed%2 == 1}).graph(), now: epoch, seq: 1, acted: map[int]int{}, undone: map[int]bool{}, consumed: map[int64]bool{}}
		w.state, w.asked, w.promised = machine.New(w.graph.Start, 0), map[int64]bool{}, map[string]bool{}
		for turn := 0; w.state.End == nil; turn++ {
			if turn > 5000 {
				w.fail("it never ends")
			}
			w.turn(turn < 60)
		}
		w.checkEnding()
		endings[w.state.End.Status]++
	}
	for _, status := range []machine.Status{machine.StatusDone, machine.StatusCompensated, machine.StatusCancelled} {
		if endings[status] < 30 {
			t.Errorf("only %d runs ended as %s, which tests too little", endings[status], status)
		}
	}
}

// world plays the workers, the people and the children around one instance.
type world struct {
	*rand.Rand
	t     *testing.T
	seed  uint64
	graph *graph.Graph
	state machine.State
	now   machine.Time
	trace []string

	seq      int
	signals  int64
	consumed map[int64]bool
	inbox    []machine.Event
	// rows are the tasks and external work, by run.
	rows    map[int]*workRow
	results []machine.Result
	// acted holds the runs that may have taken effect and have an undo: the
	// log position of their completion, or 0 if they never reported one.
	acted                 map[int]int
	undone                map[int]bool
	cancelled, terminated bool
	// asked holds the questions that have no answer yet, and promised the promises that have not ended.
	asked    map[int64]bool
	promised map[string]bool
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	state, _ := json.Marshal(w.state)
	w.t.Fatalf("seed %d: %s\n%s\n%s", w.seed, fmt.Sprintf(format, args...), strings.Join(w.trace[max(0, len(w.trace)-40):], "\n"), state)
}

// turn makes one thing happen. Once the world is no longer unruly, all goes well.
func (w *world) turn(unruly bool) {
	open, summary := w.state.OpenAttempts(), w.state.Summarize(w.graph, w.now)
	switch {
	case unruly && w.IntN(5) == 0:
		w.disturb()
	case unruly && len(w.openRows()) > 0 && w.IntN(3) == 0:
		w.work(true)
	case len(w.inbox) > 0 && (len(open) == 0 || w.IntN(2) == 0):
		update := w.inbox[0]
		w.inbox = w.inbox[1:]
		w.apply(update)
	case len(open) > 0:
		w.report(open[w.IntN(len(open))], unruly)
	case summary.Status == machine.StatusPaused:
		w.apply(machine.Resume{})
	case summary.Status == machine.StatusFailed:
		w.apply(machine.Retry{})
	case len(w.openRows()) > 0 && (summary.Due == 0 || w.IntN(2) == 0):
		w.work(unruly)
	case summary.Due != 0:
		w.now = max(w.now, summary.Due)
		w.apply()
	default:
		w.fail("it is %s, and nothing can wake it", summary.Status) // every wait here has a timeout
	}
}

func (w *world) disturb() {
	switch roll := w.IntN(60); {
	case roll == 0:
		w.terminated = true
		w.apply(machine.Terminate{})
	case roll < 4:
		w.cancelled = true
		w.apply(machine.Cancel{})
	case roll < 8:
		w.apply(machine.Pause{})
	case roll < 16:
		for _, open := range w.state.OpenAttempts() {
			w.mayHaveActed(open.Token)
		}
		if roll < 12 {
			w.apply(machine.LeaseLost{})
		} else {
			w.reclaimLater()
		}
	case roll >= 45 && w.graph.Answers(questionName):
		w.signals++
		w.asked[w.signals], w.now = true, w.now.Add(time.Millisecond)
		w.apply(machine.Signal{ID: w.signals, Name: questionName, At: w.now, Question: true})
	case roll < 30:
		w.signals++
		w.apply(machine.Signal{ID: w.signals, Name: signalNames[w.IntN(len(signalNames))], At: w.now})
	case roll < 40 && len(w.results) > 0:
		stale := w.results[w.IntN(len(w.results))]
		with, _, _ := machine.Apply(w.graph, w.state, w.now, stale)
		without, _, _ := machine.Apply(w.graph, w.state, w.now)
		if encode(with) != encode(without) {
			w.fail("a repeated result changed the state")
		}
	default:
		w.now = w.now.Add(time.Duration(w.IntN(60)) * time.Second)
		w.apply()
	}
}

// reclaimLater has the sweeper release a lost lease, and a worker claim the instance some time after.
func (w *world) reclaimLater() {
	w.now = w.now.Add(time.Second)
	w.give(machine.LeaseLost{})
	if w.now = w.now.Add(2 * time.Second); w.state.End != nil {
		return
	}
	if w.state = machine.Claimed(w.graph, w.state, w.now); w.state.OpenedLateRetry(w.now) {
		w.apply(machine.PutBack{})
	}
}

func (w *world) mayHaveActed(t *machine.Token) {
	if _, known := w.acted[t.Run]; !known && t.Phase == machine.Acting && w.graph.Node(t.Node).Undo != "" {
		w.acted[t.Run] = 0
	}
}

func (w *world) report(open machine.Attempt, unruly bool) {
	t, n := open.Token, w.graph.Node(open.Token.Node)
	r := machine.Result{AttemptID: open.AttemptID, Delay: time.Second, Jitter: w.Float64(), Dates: map[string]machine.Time{"date": w.now.Add(time.Minute)}}
	if unruly && (t.Phase == machine.Acting || t.Phase == machine.Applying && t.Trigger == questionName) && w.IntN(3) == 0 {
		r.Outcome = []machine.Outcome{machine.Failed, machine.Failed, machine.Rejected, machine.Rejected, machine.Parked, machine.NotYet, machine.Interrupted, machine.Unrun}[w.IntN(8)]
		r.Code, r.Error = []string{"caught", "other"}[w.IntN(2)], "error"
	}
	if unruly && t.Phase == machine.Accepting && w.IntN(6) == 0 {
		r.Outcome = []machine.Outcome{machine.Parked, machine.Interrupted, machine.Unrun}[w.IntN(3)]
	}
	if t.Phase == machine.Acting && n.Work != nil && w.IntN(2) == 0 {
		r.Outcome = machine.Declined
	}
	if unruly && t.Phase == machine.Choosing && w.IntN(2) == 0 {
		r.Holding = []graph.Ref{n.Next[0].When}
	}
	if t.Phase == machine.Listing {
		r.Items = make([]json.RawMessage, 1+w.IntN(4))
	}
	if r.Outcome == machine.Failed || r.Outcome == machine.Parked || r.Outcome == machine.Interrupted {
		w.mayHaveActed(t)
	}
	if done := t.Undoing; done != nil && t.Phase == machine.Acting && r.Outcome == machine.Succeeded {
		w.undo(done.Run)
	}
	w.results = append(w.results, r)
	w.apply(r)
}

func (w *world) undo(run int) {
	if w.undone[run] {
		w.fail("run %d was undone twice", run)
	}
	w.undone[run] = true
}

func (w *world) apply(events ...machine.Event) { w.give(append(events, machine.Dispatch{})...) }

func (w *world) give(events ...machine.Event) {
	w.trace = append(w.trace, fmt.Sprintf("> %T", events[0]))
	before := encode(w.state)
	state, effects, err := machine.Apply(w.graph, w.state, w.now, events...)
	if encode(w.state) != before {
		w.fail("Apply changed its input")
	}
	if errors.Is(err, machine.ErrRefused) {
		return
	}
	if err != nil {
		w.fail("%v", err)
	}
	previous := w.state
	// Each state goes through its stored form, as it would between workers.
	if w.state = (machine.State{}); json.Unmarshal([]byte(encode(state)), &w.state) != nil || w.state.Check(w.graph) != nil {
		w.fail("the new state cannot be read back: %v", w.state.Check(w.graph))
	}
	w.absorb(effects)
	w.checkAttempts(previous)
}

func (w *world) absorb(effects machine.Effects) {
	for _, entry := range effects.Log {
		w.trace = append(w.trace, fmt.Sprintf("  %s#%d %s %s", entry.Step, entry.Run, entry.Outcome, entry.Detail))
		w.seq++
		if entry.Seq != w.seq {
			w.fail("log entry %d follows %d", entry.Seq, w.seq-1)
		}
		if n := w.graph.Node(entry.Step); entry.Outcome == machine.LogOK && n.Undo != "" {
			w.acted[entry.Run] = entry.Seq
		} else if entry.Outcome == machine.LogOK && (n.NoReturn || n.Kind == graph.HandOver) {
			clear(w.acted)
		}
	}
	for _, id := range effects.Consumed {
		if w.consumed[id] {
			w.fail("signal %d was consumed twice", id)
		}
		w.consumed[id] = true
	}
	for _, answer := range effects.Answers {
		if !w.asked[answer.Message] {
			w.fail("question %d was answered twice", answer.Message)
		}
		delete(w.asked, answer.Message)
	}
	for _, id := range effects.Consumed {
		if w.asked[id] {
			w.fail("question %d was consumed with no answer", id)
		}
	}
	for _, p := range effects.Promises {
		key := fmt.Sprint(p.Run, p.Name)
		if open, known := w.promised[key]; known != (p.Status != machine.PromiseOpen) || known && !open || p.Status == machine.PromiseKept && p.Ended > p.Due {
			w.fail("promise %s cannot become %+v", key, p)
		}
		w.promised[key] = p.Ended == 0
	}
	if w.state.End == nil && int64(len(w.consumed)+len(w.state.Mail)) != w.signals {
		w.fail("a signal was lost")
	}
	for _, order := range effects.Work {
		w.carryOut(order)
	}
	for _, order := range effects.Family {
		for range order.To - order.From {
			end := machine.End{Status: []machine.Status{machine.StatusDone, machine.StatusDone, machine.StatusDone, machine.StatusCompensated}[w.IntN(4)]}
			w.inbox = append(w.inbox, machine.ChildUpdate{Run: order.Run, End: &end, Undoable: end.Status == machine.StatusDone})
		}
		if order.Action == machine.UndoLastChild {
			w.inbox = append(w.inbox, machine.ChildUpdate{Run: order.Run, None: true})
		}
	}
}

// checkAttempts looks at the attempts that have just been opened.
func (w *world) checkAttempts(previous machine.State) {
	open, undos := w.state.OpenAttempts(), 0
	for _, a := range open {
		done := a.Token.Undoing
		if done != nil {
			undos++
		}
		if slices.ContainsFunc(previous.OpenAttempts(), func(old machine.Attempt) bool { return old.AttemptID == a.AttemptID }) {
			continue
		}
		// An answer that was accepted is recorded even during a cancel.
		if w.state.Cancels(w.graph, a.Token) || w.state.Paused || w.terminated || w.cancelled && done == nil && a.Token.Phase != machine.Accepting && !a.Token.Unresolved {
			w.fail("%s began although the instance is stopping or paused", a.Token.Node)
		}
		if done == nil || previous.Token(a.Run) != nil || a.Token.Parent != 0 {
			continue
		}
		if len(open) > 1 {
			w.fail("the instance's undo began beside another attempt")
		}
		for run, completed := range w.acted {
			if !w.undone[run] && run != done.Run && !done.Unknown && (completed == 0 || completed > done.Seq) {
				w.fail("run %d is undone before run %d", done.Run, run)
			}
		}
	}
	if undos > 1 {
		w.fail("%d undos run at once", undos)
	}
}

func (w *world) checkEnding() {
	status := w.state.End.Status
	if status == machine.StatusDone && (w.cancelled || w.terminated) {
		w.fail("it finished despite a cancel")
	}
	if open := w.openRows(); len(open) > 0 {
		w.fail("the work of runs %v is still handed out", open)
	}
	for key, open := range w.promised {
		if open {
			w.fail("promise %s never ended", key)
		}
	}
	for run := range w.acted {
		if status != machine.StatusDone && !w.terminated && !w.undone[run] {
			w.fail("run %d was never undone", run)
		}
	}
}

func encode(s machine.State) string {
	data, _ := json.Marshal(s)
	return string(data)
}
