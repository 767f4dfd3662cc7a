package limit

import "time"

const (
	// paceWindow is how far back a gate's pace is counted.
	paceWindow = 100 * time.Millisecond
	// MaxLinger is how long a step whose turn is near may wait for it in its worker's slot.
	MaxLinger = 2 * paceWindow
)

// Pace is what one worker has seen of how fast gates turn over. Waking a step
// takes longer than a quick one runs, so at a fast gate those whose turn is near
// are woken early. At a slow gate none are. The zero Pace is ready for use.
type Pace struct {
	since time.Time
	// recent is the current window, and earlier the one before.
	recent, earlier window
	reviewed        time.Time
}

type window struct {
	begun map[Need]int
	woken map[RunID]bool
}

// Ahead returns, for each fast gate, how many of its queue will be called
// within a window. They are at most limit in all. With fewer, waking and claiming
// them would take as long as their wait, and each pass would find only a handful.
func (p *Pace) Ahead(now time.Time, limit int) map[Gate]int {
	if age := now.Sub(p.since); age >= paceWindow {
		if p.earlier = p.recent; age >= 2*paceWindow {
			p.earlier = window{}
		}
		p.recent, p.since = window{map[Need]int{}, map[RunID]bool{}}, now
	}
	ahead := map[Gate]int{}
	for _, w := range []window{p.earlier, p.recent} {
		for need, n := range w.begun {
			// The first round of permits says nothing about how long they are held.
			if n -= need.Size; n > ahead[need.Gate] {
				ahead[need.Gate] = n
			}
		}
	}
	for gate, n := range ahead {
		ahead[gate] = min(n, limit/len(ahead))
	}
	return ahead
}

// Note counts what a pass admitted, and returns those whose turn is near that have yet to be woken.
// It follows a call of Ahead.
func (p *Pace) Note(requests []PermitRequest, grants Grants) (wake []RunID) {
	present := make(map[RunID]bool, len(requests))
	for _, r := range requests {
		present[r.RunID] = true
		for _, need := range r.Needs {
			if need.Per == 0 && grants.Admitted[r.RunID] == r.Try {
				p.recent.begun[need]++
			}
		}
	}
	for _, runs := range grants.Near {
		for _, run := range runs {
			if !present[run] && !p.recent.woken[run] && !p.earlier.woken[run] {
				p.recent.woken[run], wake = true, append(wake, run)
			}
		}
	}
	return wake
}

// ReviewDue reports whether a pass should review the permits, which passes in quick succession need not.
func (p *Pace) ReviewDue(now time.Time, idle bool) bool {
	due := idle || now.Sub(p.reviewed) >= paceWindow/5
	if due {
		p.reviewed = now
	}
	return due
}
