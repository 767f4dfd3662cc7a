// Package migration translates the state of an instance to another version of its process.
package migration

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/text"
)

// Migration translates states from one version of a process to another. Run
// numbers stay, and with them every idempotency key.
type Migration struct {
	From, To *graph.Graph
	// Names maps steps and triggers whose names differ. The rest keep theirs.
	Names map[string]string
}

// CheckTargets refuses a mapping onto names that the new version does not have.
func (mg Migration) CheckTargets() error {
	for _, old := range slices.Sorted(maps.Keys(mg.Names)) {
		if !HasName(mg.To, mg.Names[old]) {
			return text.Invalid("%q is mapped to %q, but the new version has no such step or timer", old, mg.Names[old])
		}
	}
	return nil
}

// HasName reports whether g has a node or a trigger of this name.
func HasName(g *graph.Graph, name string) bool {
	return slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.ID == name || n.Trigger(name) != nil })
}

// step returns the new id of a node, and "" for "".
func (mg Migration) step(id string) string {
	if mapped := mg.Names[id]; mg.To.Node(mapped) != nil {
		return mapped
	}
	return id
}

// trigger returns what a trigger of old has become in n, or nil.
func (mg Migration) trigger(old, n *graph.Node, name string) *graph.Trigger {
	was, is := old.Trigger(name), cmp.Or(n.Trigger(mg.Names[name]), n.Trigger(graph.Counterparts(old, n, mg.step)[name]), n.Trigger(name))
	if was == nil || is == nil || was.On != is.On && (!was.IsTimed() || !is.IsTimed()) {
		return nil
	}
	return is
}

// Translate returns s as a state of the new version, or ErrRefused with the reason.
func (mg Migration) Translate(s machine.State, now machine.Time) (machine.State, error) {
	next := s.Clone()
	for i := range next.Undo {
		if err := mg.done(&next.Undo[i]); err != nil {
			return s, err
		}
	}
	if next.Stop != nil {
		if err := mg.stop(next.Stop, ""); err != nil {
			return s, err
		}
	}
	if err := mg.unwrap(&next); err != nil {
		return s, err
	}
	tokens := next.Tokens
	mg.wrap(&next, now)
	for _, t := range tokens { // an enclosing token comes before those inside it
		if err := mg.token(&next, t, now); err != nil {
			return s, err
		}
	}
	if err := next.Check(mg.To); err != nil {
		return s, refuse("%v", err)
	}
	return next, nil
}

// wrap puts the tokens in a process scope, if the new version is the first to need one.
func (mg Migration) wrap(s *machine.State, now machine.Time) {
	n := mg.To.Node(graph.ProcessScope)
	if n == nil || mg.From.Node(n.ID) != nil || s.Stop != nil || len(s.Tokens) == 0 || s.Tokens[0].Phase == machine.Listing && mg.From.Node(s.Tokens[0].Node).Kind == graph.HandOver {
		return
	}
	scope := &machine.Token{Run: machine.AddedScopeRun, Node: n.ID, Phase: machine.Enclosing, Since: now}
	if first := s.Tokens[0]; first.Phase == machine.Arriving && len(s.Tokens) == 1 {
		scope.Since = max(now, first.Due) // it may have been started for later
	}
	for _, trigger := range n.Triggers {
		if trigger.On == graph.OnTimer {
			scope.Timers = append(scope.Timers, machine.Timer{Name: trigger.Name, Due: scope.Since.Add(trigger.After)})
		}
	}
	for _, t := range s.Tokens {
		if is := mg.To.Node(mg.step(t.Node)); t.Parent == 0 && is != nil && is.Scope != "" {
			t.Parent = scope.Run
		}
	}
	for i := range s.Undo {
		s.Undo[i].Owner = cmp.Or(s.Undo[i].Owner, scope.Run)
	}
	s.Tokens = append([]*machine.Token{scope}, s.Tokens...)
}

// unwrap takes the tokens out of a process scope that the new version no longer needs.
func (mg Migration) unwrap(s *machine.State) error {
	if len(s.Tokens) == 0 || mg.To.Node(graph.ProcessScope) != nil {
		return nil
	}
	scope := s.Tokens[0]
	if scope.Node != graph.ProcessScope || scope.Phase != machine.Enclosing || scope.Stop != nil {
		return nil
	}
	if len(scope.Promises) > 0 {
		return refuse("it has made the promise %q, and the new version makes none for the whole process; let it finish on this version", scope.Promises[0].Name)
	}
	s.Tokens = s.Tokens[1:]
	for _, t := range s.Tokens {
		if t.Parent == scope.Run {
			t.Parent = 0
		}
	}
	for i := range s.Undo {
		if s.Undo[i].Owner == scope.Run {
			s.Undo[i].Owner = 0
		}
	}
	return nil
}

func (mg Migration) done(done *machine.Done) error {
	old, n := mg.From.Node(done.Node), mg.To.Node(mg.step(done.Node))
	switch {
	case n == nil:
		return refuse("step %q may have to be undone, and the new version does not have it; map it to its new name", done.Node)
	case old == nil || (old.Kind == graph.Spawn) != (n.Kind == graph.Spawn) || n.Kind != graph.Spawn && n.Undo == "":
		return refuse("step %q may have to be undone, and the new version has no undo for it", done.Node)
	case n.Kind != graph.Spawn && countFrames(mg.To, n) != len(done.Frames):
		return refuse("step %q may have to be undone, and has other local variables in the new version", done.Node)
	}
	done.Node = n.ID
	return nil
}

func (mg Migration) stop(stop *machine.Stop, scope string) error {
	if stop.Target == "" {
		return nil
	}
	old, n := mg.From.Node(stop.Target), mg.To.Node(mg.step(stop.Target))
	if old == nil || n == nil || stop.Then == machine.ThenGoTo && n.Scope != scope || stop.Then == machine.ThenHandOver && n.Kind != old.Kind {
		return refuse("it is on its way to step %q, which the new version does not have there; try again when it has arrived", stop.Target)
	}
	stop.Target = n.ID
	return nil
}

func (mg Migration) token(s *machine.State, t *machine.Token, now machine.Time) error {
	old, n := mg.From.Node(t.Node), mg.To.Node(mg.step(t.Node))
	if t.Undoing != nil {
		if err := mg.done(t.Undoing); err != nil {
			return err
		}
		n = mg.To.Node(t.Undoing.Node)
		if n.Kind != graph.Spawn {
			n = mg.To.Node(n.Undo)
		}
	}
	if n == nil || t.Undoing == nil && n.UndoOf != "" {
		return refuse("it is at step %q, which the new version does not have; map it to one that it has", old.ID)
	}
	if err := mg.checkPlace(s, t, n); err != nil {
		return err
	}
	if err := cmp.Or(checkWork(t, old, n), checkFrames(t, old, n)); err != nil {
		return err
	}
	if t.Stop != nil {
		if err := mg.stop(t.Stop, s.ScopeOf(t)); err != nil {
			return err
		}
	}
	if t.Trigger != "" {
		trigger := mg.trigger(old, n, t.Trigger)
		if trigger == nil || !sameHandling(old.Trigger(t.Trigger), trigger) || t.Phase == machine.Applying && trigger.Apply.IsZero() {
			return refuse("step %q is acting on %q, which the new version treats differently; try again when it has", old.ID, t.Trigger)
		}
		t.Trigger = trigger.Name
	}
	t.Node, t.Via = n.ID, mg.step(t.Via)
	t.Conditions = slices.DeleteFunc(t.Conditions, func(name string) bool { return n.Trigger(name) == nil || n.Trigger(name).When.IsZero() })
	return mg.timers(t, old, n, now)
}

// checkPlace refuses a token whose surroundings differ in the new version.
func (mg Migration) checkPlace(s *machine.State, t *machine.Token, n *graph.Node) error {
	switch {
	case s.ScopeOf(t) == n.ID: // a proxy inside its own scope
	case n.Scope != s.ScopeOf(t) && t.Undoing == nil && (n.Kind != graph.HandOver || t.Phase == machine.Arriving):
		return refuse("step %q is in another scope in the new version; migrate before it gets there, or after", t.Node)
	case t.Via != "" && n.IsJoin() && !slices.Contains(mg.To.Incoming(n.ID), mg.step(t.Via)):
		return refuse("a branch came to the join %q from %q, which no longer leads there; map that to the branch's last step", t.Node, t.Via)
	}
	return nil
}

// checkWork refuses a token whose work so far would mean something else in n.
func checkWork(t *machine.Token, old, n *graph.Node) error {
	automatic := func(n *graph.Node) bool { return n.Kind == graph.Call || n.Kind == graph.Tx }
	switch {
	case t.Phase == machine.Arriving:
		return nil
	case t.Open && (t.Phase != machine.Acting || old.ID != n.ID || old.Kind != n.Kind):
		return refuse("step %q is running just now; try again", old.ID)
	case old.Kind != n.Kind && (!automatic(old) || !automatic(n) || t.Tried && old.Kind == graph.Call):
		return refuse("step %q is a %s, and %q in the new version is a %s; migrate before it gets there, or after", old.ID, old.Kind, n.ID, n.Kind)
	case old.Undo != "" && n.Undo == "" && (t.Open || t.Tried && old.Kind == graph.Call || t.Work.MayHaveActed()):
		return refuse("step %q may have taken effect, and the new version has no undo for it", old.ID)
	case len(old.Entries) != len(n.Entries) || old.Need != n.Need:
		return refuse("it is inside %q, which has other branches in the new version; migrate before it gets there, or after", old.ID)
	case t.Children != nil && !sameChildren(old.Children, n.Children):
		return refuse("step %q has children, and the new version treats them differently; migrate when they have ended", old.ID)
	case t.Work != nil && (old.ID != n.ID || !sameWork(old.Work, n.Work)):
		return refuse("step %q has been handed out, and the new version names or offers it differently; migrate when it is done", old.ID)
	}
	return nil
}

func sameHandling(a, b *graph.Trigger) bool {
	return a.NonInterrupting == b.NonInterrupting && a.Inside == b.Inside && a.Question == b.Question
}

func sameChildren(a, b *graph.Children) bool {
	return a != nil && b != nil && a.Process == b.Process && a.Collect.IsZero() == b.Collect.IsZero() && a.Until.IsZero() == b.Until.IsZero()
}

func sameWork(a, b *graph.WorkSpec) bool {
	return a != nil && b != nil && a.Topic == b.Topic && a.Apply.IsZero() == b.Apply.IsZero() &&
		a.Assign.IsZero() == b.Assign.IsZero() && a.Input.IsZero() == b.Input.IsZero()
}

// timers keeps pending timers due as they were, and spent ones spent. A timer
// that is new counts from now, so that a migration times nobody out.
func (mg Migration) timers(t *machine.Token, old, n *graph.Node, now machine.Time) error {
	if t.Phase == machine.Arriving || t.Phase == machine.ResolvingDates || t.Phase == machine.Applying || t.Phase == machine.Watching || t.Phase == machine.Drained && len(t.Timers) == 0 || t.Phase == machine.UndoingChildren {
		t.Timers = nil
		return nil
	}
	var kept []machine.Timer
	inherited, dropped := map[string]bool{}, ""
	for _, was := range old.Triggers {
		if !was.IsTimed() {
			continue
		}
		is := mg.trigger(old, n, was.Name)
		if is == nil || inherited[is.Name] {
			dropped = was.Name
			continue
		}
		inherited[is.Name] = true
		if at := slices.IndexFunc(t.Timers, func(timer machine.Timer) bool { return timer.Name == was.Name }); at >= 0 {
			kept = append(kept, machine.Timer{Name: is.Name, Due: t.Timers[at].Due, Fired: t.Timers[at].Fired, Cycle: t.Timers[at].Cycle})
		}
	}
	for _, is := range n.Triggers {
		switch {
		case !is.IsTimed() || is.Promise && t.Closed != 0 || inherited[is.Name]:
		case dropped != "":
			return refuse("step %q loses its timer %q and gains %q; map the one to the other, or migrate by way of a version with only one of the changes", old.ID, dropped, is.Name)
		case is.On == graph.OnDate:
			return refuse("step %q gains the date %q, which is read only when the step begins; migrate before it gets there, or after", old.ID, is.Name)
		default:
			kept = append(kept, machine.Timer{Name: is.Name, Due: now.Add(is.After)})
		}
	}
	t.Timers = kept
	return nil
}

// checkFrames refuses to migrate a token whose local variables or passes would mean something else in n.
func checkFrames(t *machine.Token, old, n *graph.Node) error {
	if t.Phase != machine.Arriving && (old.Locals != n.Locals || (old.Passes > 0) != (n.Passes > 0) || t.Finally > 0 && len(old.Finally) != len(n.Finally)) {
		return refuse("it is inside %q, which has other variables, passes or listeners in the new version; migrate before it gets there, or after", old.ID)
	}
	return nil
}

// countFrames counts the scopes with Locals around n.
func countFrames(g *graph.Graph, n *graph.Node) (count int) {
	for n = g.Node(n.Scope); n != nil; n = g.Node(n.Scope) {
		if n.Locals {
			count++
		}
	}
	return count
}

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", machine.ErrRefused, fmt.Sprintf(format, args...))
}
