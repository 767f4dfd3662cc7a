package machine

import (
	"cmp"
	"iter"
	"slices"
)

// Parallel passes share the process's variables, so a gateway in one could read
// what another has just written. In an Exclusive loop they therefore take turns:
// one pass runs until it has to wait for something, and only then does the next.

// takeTurns gives each Exclusive loop's turn to one of its busy passes, and holds back the jobs of the others.
func (m *machine) takeTurns() {
	if m.graph.Format == 1 || !slices.ContainsFunc(m.Tokens, func(t *Token) bool { return t.Passes != nil }) {
		return
	}
	// next holds, for each loop, the token whose pass is first in line, and that pass.
	next, holds := map[*Token][2]*Token{}, map[*Token]bool{}
	for _, t := range m.Tokens {
		if !m.isBusy(t) {
			continue
		}
		for loop, pass := range m.exclusivePasses(t) {
			holds[loop] = holds[loop] || loop.Passes.Turn == pass.Run
			if first := next[loop]; first[0] == nil || cmp.Or(cmp.Compare(t.answeredAt(), first[0].answeredAt()), cmp.Compare(pass.Pass, first[1].Pass)) < 0 {
				next[loop] = [2]*Token{t, pass}
			}
		}
	}
	for loop, first := range next {
		if !holds[loop] {
			loop.Passes.Turn = first[1].Run
		}
	}
	for _, t := range m.Tokens {
		waits := false
		if m.needsTurn(t) {
			for loop, pass := range m.exclusivePasses(t) {
				waits = waits || loop.Passes.Turn != pass.Run
			}
		}
		// A job that was held back has no place on the timeline until its turn comes.
		if t.AwaitsTurn && !waits {
			t.Due, t.At = max(t.Due, m.clock), 0
		}
		t.AwaitsTurn = waits
	}
}

// exclusivePasses yields the Exclusive loops around t, each with the pass that t is in.
func (m *machine) exclusivePasses(t *Token) iter.Seq2[*Token, *Token] {
	return func(yield func(loop, pass *Token) bool) {
		for pass := t; pass != nil; {
			loop := m.Token(pass.Parent)
			if pass.Pass > 0 && m.node(loop).Exclusive && !yield(loop, pass) {
				return
			}
			pass = loop
		}
	}
}

// isBusy reports whether t is moving, or could if it had the turn.
func (m *machine) isBusy(t *Token) bool {
	return t.Open || (t.Phase == Arriving || t.Phase.HasJob()) && !t.Parked && t.Due <= m.now && !m.Stopping(t)
}

// needsTurn leaves out the jobs that write no shared variable, so that many tasks
// open together, and those that everything else is waiting for.
func (m *machine) needsTurn(t *Token) bool {
	if t.Open || !t.Phase.HasJob() || !m.isBusy(t) || t.Blocking || t.Phase == Assigning || t.Phase == Listing || t.Phase == ResolvingDates {
		return false
	}
	pass := m.Token(t.Parent)
	return pass == nil || pass.Pass == 0 || m.node(pass).Entries[0] != t.Node
}

// answeredAt puts results from outside first in line, in the order in which they came.
func (t *Token) answeredAt() Time {
	if t.Phase == Accepting || t.Phase == Applying || t.Phase == Collecting {
		return t.Due
	}
	return latest
}
