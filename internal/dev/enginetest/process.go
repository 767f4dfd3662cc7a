package enginetest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Define registers a process named "p".
func Define[P any](h Holder, all ...steps.Step[P]) *orchestrator.Process[P] {
	h.held().T.Helper()
	return Register(h, steps.Define("p", all...))
}

// Register registers a definition, or fails the test.
func Register[P any](h Holder, definition steps.Definition[P]) *orchestrator.Process[P] {
	r := h.held()
	r.T.Helper()
	p, err := orchestrator.Register(r.T.Context(), r.Engine, definition)
	Check(r.T, err)
	return p
}

// Nothing is a handler that succeeds.
func Nothing[P any](context.Context, *P) error { return nil }

// Reach waits until the instance has the status. It fails at once if a root ends otherwise.
func Reach[P any](t testing.TB, p *orchestrator.Process[P], key string, status orchestrator.Status) (result orchestrator.Result[P]) {
	t.Helper()
	pgtest.Eventually(t, fmt.Sprintf("%s is %s", key, status), func() bool {
		result, _ = p.Get(t.Context(), key)
		if result.Status != status && result.Status.Final() && result.ParentID == "" {
			t.Fatalf("%s ended as %s (%s), want %s", key, result.Status, result.Reason, status)
		}
		return result.Status == status
	})
	return result
}

// Stored reads an instance.
func (r *Rig) Stored(id string) orchestrator.Instance { return Must(r.Get(r.T.Context(), id)) }

// Entries returns the history's entries that have one of the outcomes, or all of them.
func (r *Rig) Entries(id string, outcomes ...orchestrator.Outcome) []orchestrator.Entry {
	r.T.Helper()
	var entries []orchestrator.Entry
	for entry, err := range r.History(r.T.Context(), id) {
		Check(r.T, err)
		if len(outcomes) == 0 || slices.Contains(outcomes, entry.Outcome) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// WantPath compares [Rig.Entries] with "step OUTCOME, step OUTCOME".
func (r *Rig) WantPath(id, want string, outcomes ...orchestrator.Outcome) {
	r.T.Helper()
	var path []string
	for _, entry := range r.Entries(id, outcomes...) {
		path = append(path, strings.TrimSpace(entry.Step+" "+string(entry.Outcome)))
	}
	if got := strings.Join(path, ", "); got != want {
		r.T.Errorf("history:\n got %s\nwant %s", got, want)
	}
}
