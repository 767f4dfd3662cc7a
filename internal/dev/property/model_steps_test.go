package property

import (
	"cmp"
	"fmt"
	"slices"
)

func (m *model) run(nodes []*node, parent *frame, next func()) {
	if len(nodes) == 0 {
		next()
		return
	}
	f := m.enter(nodes[0], parent)
	onward := func() {
		f.live = false
		m.run(nodes[1:], parent, next)
	}
	instead := func() {
		m.stop(f)
		m.run(f.handler, parent, onward)
	}
	switch in := f.in; f.word {
	case call, tx:
		m.work(f, onward)
	case task:
		m.mark(stepRan)
		m.mark(personNeeded)
		m.setTimer(f, instead)
		f.onAnswer = func() {
			m.write("do " + f.name)
			m.complete(f, f.name)
			onward()
		}
	case sleep:
		m.setTimer(f, onward)
	case wait:
		m.setTimer(f, instead)
		m.listen(f, onward)
	case endless:
	case cond:
		if in.flag {
			onward()
		} else {
			m.run(f.body, f, onward)
		}
	case loop:
		m.pass(f, onward)
	case scope:
		if m.setTimer(f, instead); f.catches {
			f.onReject = func() bool { instead(); return true }
		}
		if f.signal == "" || !m.listen(f, instead) {
			m.run(f.body, f, onward)
		}
	case meanwhile:
		m.meanwhile(f, onward)
	case parallel:
		m.fork(f, onward)
	case each:
		m.spawn(f, 0, onward)
	case fail:
		m.reject(f)
	case end:
		m.afterHandlers(f, func() {
			m.halt(in.top, false)
			in.ended("DONE")
		})
	case handOver:
		if in.second {
			onward()
			return
		}
		m.afterHandlers(f, func() {
			m.halt(in.top, false)
			in.final = in.final || slices.ContainsFunc(in.undo, (*entry).isWork)
			in.undo, in.second = nil, true
			m.start(in)
		})
	}
}

func (m *model) setTimer(f *frame, fire func()) {
	if f.after > 0 {
		f.due, f.onTimer = m.now+f.after, fire
		m.mark(timerBegan)
	}
}

// listen reports whether a stored signal fired at once.
func (m *model) listen(f *frame, fire func()) bool {
	if f.onSignal = fire; f.fresh {
		m.mark(timerBegan) // what counts as new depends on when it began
		return false
	}
	at := slices.IndexFunc(f.in.mail, func(l letter) bool { return l.name == f.signal })
	if at >= 0 {
		f.in.mail = slices.Delete(f.in.mail, at, at+1)
		fire()
	}
	return at >= 0
}

func (m *model) effect(f *frame) string {
	m.done[f.name]++
	effect := fmt.Sprintf("%s#%d", f.name, m.done[f.name])
	m.write("do " + effect)
	return effect
}

func (m *model) work(f *frame, onward func()) {
	finish := func() {
		if f.doubt == "" {
			f.doubt = m.effect(f)
		}
		m.complete(f, f.doubt)
		onward()
	}
	switch m.mark(stepRan); f.fate {
	case rejects:
		m.reject(f)
	case loses:
		if m.setTimer(f, func() { m.mark(stepRan); finish() }); f.word == call {
			f.doubt = m.effect(f)
		}
	default:
		finish()
	}
}

func (m *model) complete(f *frame, effect string) {
	if f.doubt = ""; f.undo {
		f.in.undo = append(f.in.undo, &entry{in: f, effect: effect})
	}
	if !f.noReturn {
		return
	}
	f.in.final = true
	// Everything so far is final, but a branch that goes on to lose its race is still undone.
	f.in.undo = slices.DeleteFunc(f.in.undo, func(e *entry) bool {
		rival, racing := false, false
		for branch := e.in; branch != nil && !f.within(branch); branch = branch.parent {
			if branch.race != nil && branch.live {
				rival, racing = rival || f.within(branch.race), true
			}
		}
		e.ifLost = e.ifLost || !rival
		return !racing
	})
}

func (m *model) pass(f *frame, onward func()) {
	m.run(f.body, f, func() {
		m.mark(stepRan)
		if f.in.passes[f.name]++; f.in.passes[f.name]%2 == 1 {
			m.pass(f, onward)
		} else {
			onward()
		}
	})
}

func (m *model) fork(f *frame, onward func()) {
	need, won := cmp.Or(f.count, len(f.branches)), 0
	var branches []*frame
	for _, body := range f.branches {
		branches = append(branches, m.enter(&node{body: body}, f))
	}
	for _, b := range slices.Backward(branches) {
		if f.count > 0 {
			b.race = f
			b.onReject = func() bool {
				m.lose(b)
				able := won
				for _, other := range branches {
					if other != b && other.live && other.body[len(other.body)-1].word != endless {
						able++
					}
				}
				if able >= need {
					m.stop(b)
				}
				return able >= need
			}
		}
		m.run(b.body, b, func() {
			b.live = false
			if won++; won < need {
				return
			}
			losers := slices.DeleteFunc(slices.Clone(branches), func(b *frame) bool { return !b.live })
			m.lose(losers...)
			m.stop(losers...)
			onward()
		})
	}
}

func (m *model) lose(branches ...*frame) {
	for _, b := range branches {
		for _, e := range b.in.undo {
			e.ifLost = e.ifLost && !e.in.within(b)
		}
	}
}

func (m *model) spawn(f *frame, item int, onward func()) {
	if item == f.count {
		m.recordChildren(f)
		onward()
		return
	}
	child := &instance{body: f.body, isChild: true, hasNext: item+1 < f.count}
	f.child, child.ended = child, func(status string) {
		if m.childEnded(f); status == "DONE" || f.tolerates {
			m.spawn(f, item+1, onward)
		} else {
			m.reject(f)
		}
	}
	if m.mark(childBegan); len(m.find(func(other *frame) bool { return other.child != nil && !other.child.encloses(f, m) })) > 1 {
		m.mark(twoChildrenLive)
	}
	m.start(child)
}

// encloses reports whether f belongs to in, or to one of its descendants.
func (in *instance) encloses(f *frame, m *model) bool {
	return f.in == in || len(m.find(func(p *frame) bool { return p.in == in && p.child != nil && p.child.encloses(f, m) })) > 0
}

func (m *model) childEnded(f *frame) {
	if slices.ContainsFunc(f.child.undo, (*entry).isWork) {
		f.finished = append(f.finished, f.child)
	}
	f.final, f.child = f.final || f.child.final, nil
}

func (m *model) recordChildren(f *frame) {
	var entries []*entry
	if len(f.finished) > 0 {
		entries = append(entries, &entry{in: f, children: f.finished})
	}
	if f.final && !f.copes {
		entries = append(entries, &entry{in: f, barrier: true})
	}
	if f.count == 1 {
		slices.Reverse(entries)
	}
	f.in.undo, f.in.final = append(f.in.undo, entries...), f.in.final || f.final
	f.finished, f.final = nil, false
}
