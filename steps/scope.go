package steps

import (
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/graph"
)

// ScopeStep is a group of steps that can be stopped and undone as one.
type ScopeStep[P any] struct {
	name     string
	body     []Step[P]
	hidden   bool
	triggers triggers[P]
}

// Scope runs steps in order. When its deadline passes, a case interrupts it or
// it catches a rejection, its running steps are cancelled and its finished ones
// undone. Then that handler's steps run, and the process goes on after the scope.
func Scope[P any](name string, steps ...Step[P]) ScopeStep[P] {
	return ScopeStep[P]{name: name, body: steps}
}

// Deadline stops the scope if it is still running after d. With no steps in
// then, it rejects with the code "deadline".
func (s ScopeStep[P]) Deadline(d time.Duration, then ...Step[P]) ScopeStep[P] {
	if len(then) == 0 {
		then = []Step[P]{Fail[P]("deadline")}
	}
	s.triggers = s.triggers.with(timer("deadline", d, then))
	return s
}

// Interrupt stops the scope, wherever it is, when the case fires.
func (s ScopeStep[P]) Interrupt(on Case[P]) ScopeStep[P] {
	s.triggers = s.triggers.with(on.trigger)
	return s
}

// Meanwhile handles the cases while the scope's work goes on, as often as they
// fire. Each takes its signals one at a time, in order: the next waits until the
// steps for the last have ended. Those steps belong to the scope: they are stopped
// and undone with it, and their rejection is its own.
//
// The scope, [End] and [HandOver] wait until every signal that came before them is handled.
func (s ScopeStep[P]) Meanwhile(cases ...Case[P]) ScopeStep[P] {
	s.triggers = s.triggers.meanwhile(cases)
	return s
}

// Promise records whether the scope's steps end within d of its start, for reports
// and alerts. If they do not, the steps in missed run once, beside the work. It
// stops nothing: a rejection among those steps undoes only them.
func (s ScopeStep[P]) Promise(name string, d time.Duration, missed ...Step[P]) ScopeStep[P] {
	s.triggers = s.triggers.with(promise(name, d, missed))
	return s
}

// Catch handles rejections with this code from inside the scope.
func (s ScopeStep[P]) Catch(code string, then ...Step[P]) ScopeStep[P] {
	s.triggers = s.triggers.with(catch(code, then))
	return s
}

// OnReject handles the rejections from inside the scope that no Catch does.
func (s ScopeStep[P]) OnReject(then ...Step[P]) ScopeStep[P] { return s.Catch("", then...) }

func (s ScopeStep[P]) compile(c *compiler[P], in ways) ways {
	n := c.add(in, &graph.Node{ID: s.name, Kind: graph.Scope, Hidden: s.hidden})
	c.enclose(n, s.body)
	return append(onward(n), c.listen(n, s.triggers)...)
}

// ParallelStep is a step whose branches run at once.
type ParallelStep[P any] struct {
	name     string
	branches []Step[P]
	need     *int
}

// Parallel runs its branches at the same time, and goes on when all have
// finished. Use [Seq] for a branch of several steps. A rejection in one branch
// stops the others. Branches keep each other's writes: lists merge by element,
// and a step that changed the same number as another runs again. On any other
// field that both wrote, the later commit wins.
func Parallel[P any](name string, branches ...Step[P]) ParallelStep[P] {
	return ParallelStep[P]{name: name, branches: branches}
}

// Need goes on as soon as n branches have finished; the rest are stopped and
// undone first. A branch that rejects is undone and drops out, until too few
// can still finish and its rejection becomes the whole step's.
func (s ParallelStep[P]) Need(n int) ParallelStep[P] {
	s.need = &n
	return s
}

// First is Need(1): the first branch to finish wins.
func (s ParallelStep[P]) First() ParallelStep[P] { return s.Need(1) }

func (s ParallelStep[P]) compile(c *compiler[P], in ways) ways {
	n := c.add(in, &graph.Node{ID: s.name, Kind: graph.Scope, Entries: make([]string, len(s.branches))})
	if s.need != nil {
		n.Need = *s.need
		if n.Need == 0 {
			c.fault(n.ID, "needs 0 of its branches; choose at least 1")
		}
	}
	outer := c.scope
	c.scope = n.ID
	for i, branch := range s.branches {
		id := derived(n.ID, fmt.Sprintf("branch %d", i+1))
		c.enclose(c.add(ways{&n.Entries[i]}, &graph.Node{ID: id, Kind: graph.Scope, Hidden: true}), []Step[P]{branch})
	}
	c.scope = outer
	return onward(n)
}
