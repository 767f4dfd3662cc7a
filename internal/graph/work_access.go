package graph

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// MaxFileBytes is the largest file that a form can take.
const MaxFileBytes = 25 << 20

// Computed is the value with which a task is handed out.
type Computed struct {
	Assignment
	// Except are the people who cannot do the task.
	Except []string `json:"except,omitempty"`
}

// Excluded returns the Except of an encoded Computed.
func Excluded(computed json.RawMessage) []string {
	var c Computed
	_ = json.Unmarshal(computed, &c) // a task that computes nothing excludes nobody
	return c.Except
}

// Excludes reports whether the task has people to work out who cannot do it.
func (w *WorkSpec) Excludes() bool { return !w.Except.IsZero() || len(w.NotIn)+len(w.NotBy) > 0 }

// without drops the excluded users, unless too few would be left.
func (w *WorkSpec) without(a Assignment, except []string) (Assignment, error) {
	left := Assignment{slices.DeleteFunc(slices.Clone(a.Users), func(user string) bool { return slices.Contains(except, user) }), a.Groups}
	if fault := left.Fault(w.Need); left.Len() < a.Len() && fault != "" {
		return a, fmt.Errorf("the task goes to %s but excludes %s, and so it %s, then retry", a, strings.Join(except, ", "), fault)
	}
	return left, nil
}

// restrictsAccess reports whether the first release would show or allow what the task forbids.
func (w *WorkSpec) restrictsAccess() bool {
	return w != nil && (w.Excludes() || len(w.Show) > 0 || bytes.Contains(w.Form, []byte(`"format":"file"`)))
}

func (g *Graph) accessFaults(n *Node) (faults []string) {
	w := n.Work
	if w == nil {
		return nil
	}
	for _, step := range w.NotBy {
		if other := g.byID[step]; other == nil || other.Work == nil || other.Kind == External {
			faults = append(faults, fmt.Sprintf("excludes those who did %q, which is not a task of this process", step))
		}
	}
	for _, path := range slices.Concat(w.NotIn, w.Show, w.Summary) {
		if slices.Contains(strings.Split(path, "."), "") {
			faults = append(faults, fmt.Sprintf(`names the field %q; write its JSON names with dots between them, as in "customer.name"`, path))
		}
	}
	for _, path := range w.Summary {
		if len(w.Show) > 0 && !slices.ContainsFunc(w.Show, func(shown string) bool { return strings.HasPrefix(path+".", shown+".") }) {
			faults = append(faults, fmt.Sprintf("has %q in its summary, but does not show it", path))
		}
	}
	return faults
}
