package property

import (
	"cmp"
	"slices"
	"time"
)

// asked is the ledger's line for an instance that parks, and that a person then retries.
const asked = "a person is asked"

// model plays a definition by the manual's rules, with prompt workers and steps
// that take no time. It shares nothing with the engine.
type model struct {
	now    time.Duration
	root   *instance
	frames []*frame

	ledger []string
	ending string
	// times are all at which something happened.
	times []time.Duration
	done  map[string]int
	// unordered says that the rules allow several ledgers.
	unordered bool
	// marks holds when things happened that make a late worker's ending differ.
	marks map[mark][]time.Duration
}

type mark int

const (
	stepRan mark = iota
	timerBegan
	personNeeded
	childBegan
	childStopped
	twoChildrenLive
)

type instance struct {
	body    []*node
	top     *frame
	isChild bool
	hasNext bool // a sibling has yet to start
	flag    bool
	second  bool // it has handed over
	passes  map[string]int
	mail    []letter
	undo    []*entry
	final   bool // it has passed a point of no return
	ended   func(status string)
}

type letter struct {
	name string
	at   time.Duration
}

// frame is a step or a scope that has been entered.
type frame struct {
	*node
	in     *instance
	parent *frame
	live   bool

	due      time.Duration
	onTimer  func()
	onSignal func()
	onAnswer func()
	// onReject reports whether it takes the rejection.
	onReject func() bool
	// race is set for a branch of one.
	race *frame
	// doubt is the ledger's name for an effect whose reply was lost.
	doubt string

	// handling is the running handler of a meanwhile. finish is set once a
	// meanwhile's body has ended, or an ending has been reached, at closed.
	handling *frame
	finish   func()
	closed   time.Duration

	child    *instance
	finished []*instance
	final    bool
}

// entry is work that can be undone.
type entry struct {
	in                       *frame
	effect                   string
	children                 []*instance
	unknown, barrier, ifLost bool
}

func (f *frame) within(outer *frame) bool { return f != nil && (f == outer || f.parent.within(outer)) }

func (m *model) mark(what mark) { m.marks[what] = append(m.marks[what], m.now) }

func (m *model) write(line string) {
	m.ledger = append(m.ledger, line)
	m.mark(stepRan)
}

func (m *model) ask(parked *instance) {
	// A parked child does not count against its step's limit, so the next one starts beside it.
	m.unordered = m.unordered || parked.hasNext
	m.write(asked)
	m.mark(personNeeded)
}

func play(body []*node, inputs []input) *model {
	m := &model{done: map[string]int{}, marks: map[mark][]time.Duration{}}
	m.root = &instance{body: body, ended: func(status string) { m.ending = status }}
	m.start(m.root)
	for i := range inputs {
		for m.fireTimerBefore(inputs[i].at) {
			m.times = append(m.times, m.now)
		}
		if m.ending != "" {
			break
		}
		m.now = inputs[i].at
		m.times = append(m.times, m.now)
		m.take(&inputs[i])
		m.serve()
	}
	return m
}

func (m *model) find(wanted func(*frame) bool) (found []*frame) {
	for _, f := range m.frames {
		if f.live && wanted(f) {
			found = append(found, f)
		}
	}
	return found
}

func (m *model) fireTimerBefore(limit time.Duration) bool {
	timers := m.find(func(f *frame) bool { return f.onTimer != nil && f.due < limit })
	if len(timers) == 0 {
		return false
	}
	slices.SortFunc(timers, func(a, b *frame) int { return cmp.Compare(a.due, b.due) })
	m.unordered = m.unordered || len(timers) > 1 && timers[0].due == timers[1].due
	m.now = timers[0].due
	timers[0].onTimer()
	m.serve()
	return true
}

func (m *model) take(in *input) {
	switch in.act {
	case signalRoot:
		m.signal(m.root, in.signal)
	case signalChild:
		if parents := m.find(func(f *frame) bool { return f.in == m.root && f.child != nil }); len(parents) == 1 {
			in.target = parents[0].name
			m.signal(parents[0].child, in.signal)
		}
	case answer:
		if tasks := m.find(func(f *frame) bool { return f.onAnswer != nil }); len(tasks) > 0 {
			in.target, in.outside = tasks[0].name, tasks[0].outside
			tasks[0].onAnswer()
		}
	case edit:
		m.root.flag = !m.root.flag
	case cancel:
		m.stop(m.root.top)
		m.root.ended("CANCELLED")
	}
}

func (m *model) signal(in *instance, name string) {
	listeners := m.find(func(f *frame) bool { return f.in == in && f.onSignal != nil && f.signal == name && m.takes(f, m.now) })
	if len(listeners) == 0 {
		in.mail = append(in.mail, letter{name, m.now})
		return
	}
	// The innermost listener takes it. Between branches the manual does not say.
	last := listeners[len(listeners)-1]
	m.unordered = m.unordered || slices.ContainsFunc(listeners, func(f *frame) bool { return !last.within(f) })
	last.onSignal()
}

func (m *model) enter(n *node, parent *frame) *frame {
	f := &frame{node: n, in: parent.in, parent: parent, live: true}
	m.frames = append(m.frames, f)
	return f
}

func (m *model) start(in *instance) {
	in.passes, in.top = map[string]int{}, &frame{node: &node{}, in: in, live: true}
	m.frames = append(m.frames, in.top)
	m.run(in.body, in.top, func() {
		in.top.live = false
		in.ended("DONE")
	})
}

func (m *model) reject(from *frame) {
	for f := from.parent; f != nil; f = f.parent {
		if f.onReject != nil && f.onReject() {
			return
		}
	}
	m.stop(from.in.top)
	from.in.undo = nil
	from.in.ended("COMPENSATED")
}

// stop ends what runs in the frames, and undoes their work.
func (m *model) stop(frames ...*frame) {
	if len(frames) == 0 {
		return
	}
	inside := func(f *frame) bool { return slices.ContainsFunc(frames, f.within) }
	in := frames[0].in
	m.haltAll(inside, true)
	isMine := func(e *entry) bool { return inside(e.in) && !e.ifLost }
	for slices.ContainsFunc(in.undo, func(e *entry) bool { return isMine(e) && e.isWork() }) {
		var last *entry
		for _, e := range in.undo {
			if isMine(e) && (last == nil || e.unknown || !last.unknown) {
				last = e
			}
		}
		in.undo = slices.DeleteFunc(in.undo, func(e *entry) bool { return e == last })
		switch {
		case last.barrier:
			m.ask(in)
		case last.effect != "":
			m.write("undo " + last.effect)
		}
		for _, child := range slices.Backward(last.children) {
			m.stop(child.top)
		}
	}
}

func (e *entry) isWork() bool { return !e.barrier && !e.ifLost }

func (m *model) halt(top *frame, undoing bool) {
	m.haltAll(func(f *frame) bool { return f.within(top) }, undoing)
}

func (m *model) haltAll(inside func(*frame) bool, undoing bool) {
	frames, unfinished := m.find(inside), 0
	for _, f := range frames {
		lines, entries := len(m.ledger), len(f.in.undo)
		// The signals that a stopped ending held back are handled beside the undos.
		m.unordered = m.unordered || f.finish != nil && f.word != meanwhile && len(f.in.mail) > 0
		switch {
		case f.doubt != "" && f.undo:
			f.in.undo = append(f.in.undo, &entry{in: f, effect: f.doubt, unknown: true})
		case f.doubt != "" && f.noReturn && undoing:
			m.ask(f.in)
			m.complete(f, f.doubt)
		case f.child != nil && undoing:
			m.mark(childStopped)
			m.mark(stepRan)
			m.stop(f.child.top)
			f.child.undo = nil
			m.childEnded(f)
		case f.child != nil:
			m.mark(childStopped)
			m.halt(f.child.top, false)
			m.childEnded(f)
		}
		if m.recordChildren(f); len(m.ledger) != lines || len(f.in.undo) != entries {
			unfinished++
		}
	}
	for _, f := range frames {
		f.live = false
	}
	m.unordered = m.unordered || unfinished > 1
}

// marked reports whether something happened from one time up to another.
func (m *model) marked(what mark, from, to time.Duration) bool {
	return slices.ContainsFunc(m.marks[what], func(at time.Duration) bool { return from < at && at <= to })
}

// dependsOnWorkers reports whether the manual lets the ending differ if nothing
// runs between the two times: chiefly, when a timer counts from a step that ran late.
func (m *model) dependsOnWorkers(from, to time.Duration, paused bool) bool {
	first := slices.IndexFunc(m.marks[stepRan], func(at time.Duration) bool { return from < at && at <= to })
	return first >= 0 && (m.marked(timerBegan, m.marks[stepRan][first]-1, to) || m.marked(personNeeded, from, to)) ||
		m.marked(twoChildrenLive, -1, to) || paused && m.marked(childStopped, from, to)
}
