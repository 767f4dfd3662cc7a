package machine_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/machine/migration"
)

// TestRandomRepairs adds an operator who skips, moves, fires and migrates at
// random to the world of TestRandomProcesses, whose rules must still hold.
func TestRandomRepairs(t *testing.T) {
	done := map[string]int{}
	for seed := range uint64(400) {
		r := rand.New(rand.NewPCG(seed, 1))
		w := &world{t: t, Rand: r, seed: seed, graph: randomGraph(r), now: epoch, seq: 1, acted: map[int]int{}, undone: map[int]bool{}, consumed: map[int64]bool{}}
		w.state = machine.New(w.graph.Start, 0)
		for turn := 0; w.state.End == nil; turn++ {
			switch {
			case turn > 5000:
				w.fail("it never ends")
			case turn < 60 && len(w.state.Tokens) > 0 && w.IntN(4) == 0:
				seq := w.seq
				if what := w.operate(); w.seq > seq {
					done[what]++
				}
			default:
				w.turn(turn < 60)
			}
		}
		w.checkEnding()
	}
	for _, what := range []string{"skip", "move", "fire", "migrate"} {
		if done[what] < 10 {
			t.Errorf("%s was accepted only %d times, which tests too little", what, done[what])
		}
	}
}

func (w *world) operate() string {
	t := w.state.Tokens[w.IntN(len(w.state.Tokens))]
	switch w.IntN(4) {
	case 0:
		if t.Undoing != nil {
			delete(w.acted, t.Undoing.Run) // the operator answers for it
		}
		w.apply(machine.Skip{Step: t.Node})
		return "skip"
	case 1:
		w.apply(machine.Move{Step: t.Node, To: w.graph.Nodes[w.IntN(len(w.graph.Nodes))].ID})
		return "move"
	case 2:
		w.apply(machine.FireTimer{Step: t.Node})
		return "fire"
	}
	w.migrate(w.graph)
	w.migrate(randomGraph(w.Rand))
	return "migrate"
}

// migrate moves to any graph that accepts the state. Random graphs share their names.
func (w *world) migrate(to *graph.Graph) {
	state, err := migration.Migration{From: w.graph, To: to}.Translate(w.state, w.now)
	switch {
	case err != nil && !errors.Is(err, machine.ErrRefused), err != nil && to == w.graph && !strings.Contains(err.Error(), "running just now"):
		w.fail("%v", err)
	case err != nil:
	case to == w.graph && encode(state) != encode(w.state):
		w.fail("a migration to the same graph gave %s", encode(state))
	case to != w.graph:
		w.graph, w.state = to, state
		w.apply(machine.Note{Outcome: machine.LogMigrated})
	}
}

// forked is first, then a1, a2 beside b, a join and last. The gateway "lose" can end b's branch.
func forked(t *testing.T) *script {
	s := &script{t: t}
	for _, line := range []string{
		"first call >fork", "fork split >a1 >b", "a1 call >a2", "a2 call >join", "b call >lose",
		"lose choice when=yes>join else>gone", "gone pass", "join join >last", "last call",
	} {
		words := strings.Fields(line)
		s.addNode(words[0], graph.Kind(words[1]), words[2:])
	}
	s.graph = &graph.Graph{Process: "p", Start: "first", Nodes: s.nodes}
	if err := s.graph.Seal(); err != nil {
		t.Fatal(err)
	}
	s.state = machine.New("first", 0)
	return s
}

func TestRepairsAroundAJoin(t *testing.T) {
	s := forked(t)
	for _, c := range []struct {
		event machine.Event
		// want is the tokens' nodes afterwards, or words of the refusal.
		want string
	}{
		{machine.Skip{}, "a1 b"},
		{machine.Move{Step: "a1", To: "first"}, "twice"},
		{machine.Move{Step: "a1", To: "lose"}, "twice"},
		{machine.Move{Step: "a1", To: "last"}, "for ever"},
		{machine.Move{Step: "a1", To: "join"}, "is a join"},
		{machine.Move{Step: "a1", To: "a2"}, "b a2"},
		{machine.Skip{Step: "a2"}, "b join"},
		{machine.Skip{Step: "join"}, "other branches"},
		{machine.Move{To: "a1"}, "twice"},
		{machine.Skip{}, "join lose"},
		{machine.Skip{}, "no plain way on"},
		{machine.Dispatch{}, "join lose"},
		{nil, "join"},
		{machine.Skip{}, "last"},
	} {
		if c.event == nil { // no condition holds, which strands the join
			c.event = machine.Result{AttemptID: s.state.OpenAttempts()[0].AttemptID}
		}
		state, _, err := machine.Apply(s.graph, s.state, epoch, c.event)
		var at []string
		for _, token := range state.Tokens {
			at = append(at, token.Node)
		}
		if s.state = state; err == nil && strings.Join(at, " ") != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Fatalf("%#v: at %q with error %v, want %q", c.event, at, err, c.want)
		}
	}
}
