package property

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"
)

// word is one of the builder's words.
type word string

const (
	call      word = "call"
	tx        word = "tx"
	task      word = "task"
	sleep     word = "sleep"
	wait      word = "wait"
	cond      word = "if"
	loop      word = "loop"
	endless   word = "endless"
	parallel  word = "parallel"
	scope     word = "scope"
	meanwhile word = "meanwhile"
	each      word = "each"
	end       word = "end"
	fail      word = "fail"
	handOver  word = "hand over"
)

// fate is what a step's handler does.
type fate string

const (
	succeeds fate = ""
	rejects  fate = "rejects"
	// loses has the first attempt's reply get lost. The second, after the node's duration, succeeds.
	loses fate = "loses its reply"
)

// node is a step of a definition, from which both the builder's calls and the model's are made.
type node struct {
	word word
	name string
	fate fate
	// after is a sleep, timeout, deadline or pause between attempts.
	after  time.Duration
	signal string
	// count is the branches that a race needs, or the items of an each.
	count int

	undo, noReturn, limited, fresh, catches, tolerates, copes bool
	// batched makes a tx a TxBatch, and outside gives a task to an outside worker. The rules are the same.
	batched, outside bool

	body, handler []*node
	branches      [][]*node
}

func (n *node) GoString() string { return describe([]*node{n}, "\n") }

type definition []*node

func (d definition) GoString() string { return describe(d, "\n") }

func describe(nodes []*node, indent string) string {
	var b strings.Builder
	for _, n := range nodes {
		parts := []string{string(n.word), n.name, string(n.fate), n.signal}
		for text, set := range map[string]bool{
			n.after.String(): n.after > 0, fmt.Sprint("count ", n.count): n.count > 0, "undo": n.undo, "no return": n.noReturn, "limited": n.limited,
			"fresh": n.fresh, "catches": n.catches, "tolerates": n.tolerates, "copes": n.copes, "batched": n.batched, "outside": n.outside,
		} {
			if set {
				parts = append(parts, "["+text+"]")
			}
		}
		slices.Sort(parts[4:])
		b.WriteString(indent + strings.Join(strings.Fields(strings.Join(parts, " ")), " ") + describe(n.body, indent+"  "))
		for _, branch := range n.branches {
			b.WriteString(indent + "  branch" + describe(branch, indent+"    "))
		}
		if len(n.handler) > 0 {
			b.WriteString(indent + "  then" + describe(n.handler, indent+"    "))
		}
	}
	return b.String()
}

// shaper draws a definition.
type shaper struct {
	*rapid.T
	nodes int
	// timersFirst puts no timer after a step, so that no step's running time is at stake.
	timersFirst, worked bool
	// handlers makes much use of Meanwhile.
	handlers bool
}

func (s *shaper) pick(n int) int { return rapid.IntRange(0, n-1).Draw(s.T, "") }

func (s *shaper) oneIn(n int) bool { return s.pick(n) == n/2 }

func (s *shaper) node(w word) *node {
	s.nodes++
	return &node{word: w, name: fmt.Sprint("s", s.nodes)}
}

// duration differs for each node by some microseconds, so that no two things happen at once.
func (s *shaper) duration() time.Duration {
	s.nodes++
	return time.Duration(1+s.pick(12))*time.Minute + time.Duration(s.nodes*s.nodes*s.nodes*7919%99991+1)*time.Microsecond
}

func (s *shaper) mayTime() bool { return !s.timersFirst || !s.worked }

func (s *shaper) signal() string { return []string{"red", "green"}[s.pick(2)] }

// question is the one name that is asked, not signalled.
const question = "question"

// beside is a name that only Meanwhile listens for.
func (s *shaper) beside() string { return []string{"note", question}[s.pick(2)] }

// several draws a list from which shrinking can take any element.
func several[T any](s *shaper, least, most int, one func() T) []T {
	outer := s.T
	defer func() { s.T = outer }()
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) T {
		s.T = t
		return one()
	}), least, most).Draw(outer, "")
}

func (s *shaper) sequence(depth, least int) []*node {
	return several(s, least, least+2, func() *node { return s.step(depth) })
}

func (s *shaper) step(depth int) *node {
	words := []word{call, wait, call, sleep, tx, task, wait, call}
	if depth > 0 {
		words = []word{call, scope, parallel, each, wait, parallel, scope, call, sleep, each, loop, cond, task, fail, end, handOver, tx, meanwhile, meanwhile}
	}
	w := words[s.pick(len(words))]
	if w == sleep && !s.mayTime() {
		w = wait
	}
	n := s.node(w)
	switch w {
	case call, tx, task:
		s.work(n)
	case sleep:
		n.after = s.duration()
	case wait:
		if n.signal = s.signal(); s.mayTime() {
			if n.fresh = s.oneIn(4); s.oneIn(2) {
				n.after, n.handler = s.duration(), s.aside(depth-1)
			}
		}
	case cond:
		n.body = s.sequence(depth-1, 1)
	case loop:
		s.worked = true // each pass ends with a step
		n.body = s.sequence(depth-1, 1)
	case scope:
		s.scope(n, depth)
	case parallel:
		s.parallel(n, depth)
	case meanwhile:
		s.meanwhile(n, s.beside(), s.sequence(depth-1, 1), depth)
	case each:
		n.count, n.tolerates, n.copes = 1+s.pick(2), s.oneIn(4), s.oneIn(5)
		n.body = s.sequence(depth-1, 1)
	}
	return n
}

// meanwhile begins any handler with a sleep, so that the order of steps is known.
func (s *shaper) meanwhile(n *node, signal string, body []*node, depth int) *node {
	n.signal, n.body = signal, body
	if !s.oneIn(4) {
		first := s.node(sleep)
		first.after = s.duration()
		n.handler = append([]*node{first}, s.aside(depth-1)...)
	}
	return n
}

// definition gives some processes handlers for their whole length, and a sleep in which to use them.
func (s *shaper) definition() definition {
	if !s.handlers {
		return s.sequence(3, 1)
	}
	first := s.node(sleep)
	first.after = s.duration()
	body := append([]*node{first}, s.sequence(2, 1)...)
	for _, signal := range []string{"note", question} {
		body = []*node{s.meanwhile(s.node(meanwhile), signal, body, 2)}
	}
	return append(body, s.aside(1)...)
}

func (s *shaper) aside(depth int) []*node {
	if depth < 0 {
		return nil
	}
	return s.sequence(depth, 0)
}

func (s *shaper) work(n *node) {
	n.noReturn = s.oneIn(4)
	n.undo = s.oneIn(4) == n.noReturn
	if s.worked = true; n.word == task {
		n.outside = s.oneIn(2)
		if s.mayTime() && s.oneIn(2) {
			n.after = s.duration()
		}
		return
	}
	n.limited, n.batched = s.oneIn(6), n.word == tx && s.oneIn(2)
	if n.fate = []fate{succeeds, succeeds, loses, rejects, succeeds, succeeds}[s.pick(6)]; n.fate == loses {
		n.after = s.duration()
	}
}

func (s *shaper) scope(n *node, depth int) {
	switch kind := s.pick(3); {
	case kind == 0 && s.mayTime():
		n.after = s.duration()
	case kind < 2:
		n.signal = s.signal()
	default:
		n.catches = true
	}
	n.body, n.handler = s.sequence(depth-1, 1), s.aside(depth-1)
}

// parallel lets only the first branch act at once, so that the order of steps is known.
func (s *shaper) parallel(n *node, depth int) {
	workedBefore, worked := s.worked, false
	for i := range 2 + s.pick(2) {
		var branch []*node
		if s.worked = workedBefore; i > 0 {
			first := s.node(sleep)
			first.after = s.duration()
			branch = append(branch, first)
		}
		n.branches = append(n.branches, append(branch, s.sequence(depth-1, 1)...))
		worked = worked || s.worked
	}
	s.worked = worked
	if n.count = s.pick(len(n.branches)); n.count > 0 && s.oneIn(4) {
		last, listen := len(n.branches)-1, s.node(endless)
		listen.signal = "blue"
		n.branches[last] = append(n.branches[last][:1], listen)
	}
}

// act is something that the outside world does.
type act string

const (
	signalRoot  act = "signal"
	signalChild act = "signal the child"
	answer      act = "answer the task"
	edit        act = "edit"
	cancel      act = "cancel"
)

type input struct {
	at     time.Duration
	act    act
	signal string
	// target is the task or the child's step that the model found, or "" for none.
	target string
	// outside says that the target is outside work, and byLabel that a signal is sent to the root's label.
	outside, byLabel bool
}

func (in input) GoString() string {
	return fmt.Sprintf("\n%v: %s %s (by label: %t)", in.at, in.act, in.signal, in.byLabel)
}

// inputs end with a cancel, so that every case has an ending.
func (s *shaper) inputs() (all []input) {
	at := 30 * time.Second
	all = several(s, 0, 10, func() input {
		at += time.Duration(1+s.pick(6)) * time.Minute
		if s.handlers && !s.oneIn(3) || s.oneIn(6) {
			return input{at: at, act: signalRoot, signal: s.beside(), byLabel: s.oneIn(3)}
		}
		return input{at: at, act: []act{signalRoot, signalRoot, answer, signalChild, signalRoot, edit}[s.pick(6)], signal: s.signal(), byLabel: s.oneIn(3)}
	})
	return append(all, input{at: at + time.Duration(1+s.pick(40))*time.Minute, act: cancel})
}
