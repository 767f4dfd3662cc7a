package enginetest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

// Gate holds handlers of a payload P until it is opened.
type Gate[P any] struct {
	// Entered gets a value for each handler that arrives, and Opened is closed by Open.
	Entered, Opened chan struct{}
	Open            func()
}

// NewGate returns a closed gate, which opens when the test ends at the latest.
func NewGate[P any](t testing.TB) *Gate[P] {
	g := &Gate[P]{Entered: make(chan struct{}, 1000), Opened: make(chan struct{})}
	g.Open = sync.OnceFunc(func() { close(g.Opened) })
	t.Cleanup(g.Open)
	return g
}

// Pass is a handler that waits for the gate or the end of its context.
func (g *Gate[P]) Pass(ctx context.Context, _ *P) error {
	g.Entered <- struct{}{}
	select {
	case <-g.Opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Block is [Gate.Pass] for a handler that ignores its context.
func (g *Gate[P]) Block(ctx context.Context, p *P) error {
	return g.Pass(context.WithoutCancel(ctx), p)
}

// AwaitEntries waits for n more handlers to arrive.
func (g *Gate[P]) AwaitEntries(t testing.TB, n int) {
	t.Helper()
	for range n {
		Receive(t, g.Entered)
	}
}

// Receive takes a value from a channel, and fails the test after a minute.
func Receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(time.Minute):
		t.Fatal("gave up waiting on a channel")
		panic("unreachable")
	}
}

// Notes collects what handlers saw.
type Notes[T any] struct {
	mu    sync.Mutex
	notes []T
}

// Add returns how many notes there are now.
func (n *Notes[T]) Add(note T) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.notes = append(n.notes, note)
	return len(n.notes)
}

// All returns the notes so far.
func (n *Notes[T]) All() []T {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.notes)
}

// Log is what an engine has logged.
type Log struct{ lines Notes[string] }

func (l *Log) Write(p []byte) (int, error) {
	l.lines.Add(string(p))
	return len(p), nil
}

func (l *Log) String() string { return strings.Join(l.lines.All(), "") }

// AwaitLog waits until the engine has logged a phrase.
func (r *Rig) AwaitLog(phrase string) {
	r.T.Helper()
	pgtest.Eventually(r.T, "the log says "+phrase, func() bool { return strings.Contains(r.Logs.String(), phrase) })
}

// Complaints returns the engine's warnings and errors.
func (r *Rig) Complaints() string {
	lines := slices.DeleteFunc(strings.Split(r.Logs.String(), "\n"), func(line string) bool {
		return !strings.Contains(line, "level=WARN") && !strings.Contains(line, "level=ERROR")
	})
	return strings.Join(lines, "\n")
}
