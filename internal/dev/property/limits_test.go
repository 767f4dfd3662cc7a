package property

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

var fullSize = flag.Bool("full-size", false, "try the limits of 100,000 at their full size too")

// mostForTenTimes bounds the cost of ten times the work. A quadratic cost would be 100 times.
const mostForTenTimes = 20

// undoRow is allowed 30 times, because every write stores the whole list. Its limit exists to bound that.
const undoRow = "Finished steps awaiting a possible undo"

// errParked is how a limit's workload reports that its instance parked.
var errParked = errors.New("parked")

// limit is a row of the manual's table of limits.
type limit struct {
	row, figure string
	size        int
	// past is the error for one more than size.
	past error
	// work does something of size n to its end.
	work func(w *workload, n int) error
}

var limits = []limit{
	{"Business key, name, message id", "255 bytes", 255, orchestrator.ErrInvalid, func(w *workload, n int) error {
		return w.run(strings.Repeat("k", n), load{}, steps.Call("a", count))
	}},
	{"Payload, signal body", "1 MiB", 1 << 20, orchestrator.ErrTooLarge, func(w *workload, n int) error {
		return w.run("k", load{Text: strings.Repeat("x", n-len(`{"Text":""}`))}, steps.Call("a", idle))
	}},
	{"Starts in one `StartMany`", "100,000", 100_000, orchestrator.ErrTooLarge, func(w *workload, n int) error {
		requests := make([]orchestrator.Request[load], n)
		for i := range requests {
			requests[i].BusinessKey = fmt.Sprint(i)
		}
		_, err := w.register(steps.Call("a", idle)).StartMany(w.Context(), requests)
		return err
	}},
	{"Unconsumed signals and questions of an instance", "1,000", 1000, orchestrator.ErrTooLarge, func(w *workload, n int) error {
		ping := steps.NewSignal[int]("ping")
		p := w.register(steps.Sleep[load]("nap", time.Hour), steps.Loop("each", steps.Wait("w", steps.On(ping, func(l *load, _ int) { l.N++ }))).While(below(n)))
		_, err := p.Start(w.Context(), "k", load{})
		for i := 0; i < n && err == nil; i++ {
			err = p.Signal(w.Context(), "k", ping.With(fmt.Sprint(i), i))
		}
		if err != nil {
			return err
		}
		return w.finish(p, "k")
	}},
	{"Nodes in a definition", "5,000", 5000, orchestrator.ErrInvalidDefinition, func(w *workload, n int) error {
		all := make([]steps.Step[load], n-1) // the end is a node too
		for i := range all {
			all[i] = steps.Call(fmt.Sprint("s", i), idle)
		}
		_, err := orchestrator.Register(w.Context(), w.Engine(), steps.Define("p", all...))
		return err
	}},
	{"Items of one `Each`", "100,000", 100_000, errParked, func(w *workload, n int) error {
		items := func(*load) []load { return make([]load, n) }
		return w.run("k", load{}, steps.Each("each", steps.Define("c", steps.Call("a", idle)), 100, items, func(l *load, _ steps.Ended[load]) { l.N++ }))
	}},
	{"Steps in a row with no wait, across hand-overs", "100,000", 100_000, errParked, func(w *workload, n int) error {
		// A pass is a step and a condition, and entering the loop is one more.
		all := []steps.Step[load]{steps.Loop("each", steps.Call("a", count)).While(below((n - 1) / 2))}
		if n%2 == 0 {
			all = append(all, steps.Call("last", idle))
		}
		return w.run("k", load{}, all...)
	}},
	{undoRow, "1,000", 1000, errParked, func(w *workload, n int) error {
		return w.run("k", load{}, steps.Scope("s",
			steps.Loop("each", steps.Call("a", count).Undo(idle)).While(below(n)), steps.Fail[load]("no")).OnReject(steps.Call("b", idle)))
	}},
	{"Branches open at once", "1,000", 1000, errParked, func(w *workload, n int) error {
		halves := make([][]steps.Step[load], 2)
		for i := range n {
			halves[i%2] = append(halves[i%2], steps.Call(fmt.Sprint("s", i), idle))
		}
		return w.run("k", load{}, steps.Parallel("all", steps.Parallel("even", halves[0]...), steps.Parallel("odd", halves[1]...)))
	}},
	{"Depth of children", "32", 32, errParked, func(w *workload, n int) error {
		return w.run("k", load{}, steps.If("deeper", below(n), steps.Child("child", steps.Named[load]("p"), func(l *load) load { return load{N: l.N + 1} }, nil)))
	}},
}

// TestLimitsAreAsStatedAndCostGrowsWithTheWork counts cost in allocated bytes,
// which take in all that is sent to and read from the database. So it runs alone.
func TestLimitsAreAsStatedAndCostGrowsWithTheWork(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/guarantees.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range limits {
		t.Run(l.row, func(t *testing.T) {
			if row := fmt.Sprintf("| %s | %s", l.row, l.figure); !strings.Contains(string(manual), row) {
				t.Errorf("the manual has no row %q", row)
			}
			size := l.size
			if size == 100_000 && !*fullSize {
				size = 500
			} else if _, err := l.try(t, size+1); !errors.Is(err, l.past) {
				t.Errorf("one past the limit: got %v, want %v", err, l.past)
			}
			tenth := max(size/10, 3)
			small, err := l.try(t, tenth)
			if err != nil {
				t.Fatalf("at %d: %v", tenth, err)
			}
			large, err := l.try(t, size)
			if err != nil {
				t.Fatalf("at %d: %v", size, err)
			}
			t.Logf("%d kB at %d, %d kB at %d", small>>10, tenth, large>>10, size)
			if large > mostForTenTimes*small && (l.row != undoRow || large > 30*small) {
				t.Errorf("ten times the work costs %d times as much", large/small)
			}
		})
	}
}

func (l limit) try(t *testing.T, n int) (allocated uint64, err error) {
	config := orchestratortest.Config{Engine: orchestrator.Config{Logger: slog.New(slog.DiscardHandler)}}
	w := &workload{orchestratortest.New(t, pgtest.Open(t), config), t}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err = l.work(w, n)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, err
}

type load struct {
	N    int    `json:",omitempty"`
	Text string `json:",omitempty"`
}

func idle(context.Context, *load) error { return nil }

func count(_ context.Context, l *load) error {
	l.N++
	return nil
}

func below(n int) func(*load) bool { return func(l *load) bool { return l.N < n } }

type workload struct {
	*orchestratortest.Kit
	*testing.T
}

func (w *workload) register(all ...steps.Step[load]) *orchestrator.Process[load] {
	return orchestratortest.Register(w.Kit, steps.Define("p", all...)).Handle()
}

func (w *workload) run(key string, payload load, all ...steps.Step[load]) error {
	p := w.register(all...)
	if _, err := p.Start(w.Context(), key, payload); err != nil {
		return err
	}
	return w.finish(p, key)
}

func (w *workload) finish(p *orchestrator.Process[load], key string) error {
	w.Advance(time.Hour)
	parked, err := w.Engine().List(w.Context(), orchestrator.Filter{Statuses: []orchestrator.Status{orchestrator.StatusFailed}}, "", 1)
	if err != nil {
		return err
	}
	if len(parked.Instances) > 0 {
		return fmt.Errorf("%w: %s", errParked, parked.Instances[0].LastError)
	}
	result, err := p.Get(w.Context(), key)
	if err == nil && result.Status != orchestrator.StatusDone {
		return fmt.Errorf("it is %s at %q", result.Status, result.CurrentStep)
	}
	return err
}
