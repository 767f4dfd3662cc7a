package machine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/text"
)

const (
	// MaxLosses is how many leases in a row a step may lose before it is parked.
	MaxLosses = 5
	// suspectLosses is the count from which a worker runs one such instance at a time.
	suspectLosses = 2
	// CodeExhausted is the rejection of a step that is marked to undo when its attempts run out.
	CodeExhausted = "exhausted"
)

// Outcome is how an attempt ended.
type Outcome int

// The ways an attempt can end.
const (
	Succeeded Outcome = iota
	Failed
	Rejected
	Parked
	NotYet
	// Declined hands a hybrid step to a person.
	Declined
	// Unfit parks without having run the handler.
	Unfit
	// Interrupted is a shutdown: no failure, but the outcome is unknown.
	Interrupted
	// Unrun had no effect, for a reason that is not the step's fault. It runs again after Delay.
	Unrun
	// Held is Unrun because of a limit.
	Held
	// Unstorable parks code that succeeded, but whose result cannot be stored.
	Unstorable
	// Conflicted is a success that rested on a value which another writer has changed.
	Conflicted
	// Outdated is Conflicted for the answer of an outside worker, who must be asked again.
	Outdated
	// Disputed parks an undo whose change to a number has several meanings.
	Disputed
	// Misfit is a signal whose body does not fit.
	Misfit
)

// AttemptID names one attempt within an instance.
type AttemptID struct{ Run, Try int }

// Keys returns the idempotency key of a run and, for an undo, that of the run it takes back.
func Keys(instanceID string, run int, undoing *Done) (key, forward string) {
	if undoing == nil {
		return fmt.Sprintf("%s-%d", instanceID, run), ""
	}
	forward = fmt.Sprintf("%s-%d", instanceID, undoing.Run)
	return forward + "-undo", forward
}

// Result is the end of an attempt. It is ignored unless that attempt is open,
// so applying it twice is harmless.
type Result struct {
	AttemptID
	Outcome  Outcome
	Error    string
	Code     string
	Delay    time.Duration
	Duration time.Duration
	// Jitter, from 0 to 1, spreads out retries.
	Jitter float64

	// Decided are the decisions that the attempt evaluated, whatever its outcome.
	Decided []Decided

	// What a success returns depends on the phase.
	Patch payload.Patch
	// Base is the payload that Patch was made from.
	Base    json.RawMessage
	Holding []graph.Ref
	Dates   map[string]Time
	Items   []json.RawMessage
	// Callee is the version that the items will start on.
	Callee int
	// Process is theirs if it is computed, and CalleeFromFile says that it was not written in Go.
	Process        string
	CalleeFromFile bool
	// Cycles holds, for the repeating ones among Dates, a cronspec expression.
	Cycles    map[string]string
	Passes    int
	Broadcast *graph.Broadcast
	Value     json.RawMessage
}

func (m *machine) startJob(t *Token, phase Phase) {
	t.Phase, t.Job = phase, Job{Due: m.clock, Try: t.Try}
}

// Runnable reports whether t has a job that a worker may open when it is due.
func (s *State) Runnable(t *Token) bool {
	return t.Phase.HasJob() && !t.Open && !t.Parked && !t.AwaitsTurn && !s.Paused && (!s.Stopping(t) || s.owesResult(t))
}

func (m *machine) openDueJobs() {
	turns, behind := m.turns(m.now), m.Recheck != 0 || m.hasUnappliedEvent(m.graph, m.now)
	for _, t := range m.Tokens {
		if t.Due > m.now || t.Waits || !m.Runnable(t) || !turns.allow(t) {
			continue
		}
		t.Open, t.Held, t.At, t.Due = true, false, cmp.Or(t.At, t.Due, m.now), 0
		t.Try++
		turns.opened(t)
		switch {
		case !t.takesTime():
		case t.At < m.now && (behind || m.hasMailAfter(t.At) || m.Depth > 0): // a child cannot see what its parent has waiting
			t.Opened = m.now
		case t.At <= t.Since && len(m.Tokens) == 1 && len(t.Timers) == 0:
			t.At = 0 // nothing could overtake it
		}
	}
}

// Attempt is an open attempt, which the holder of the lease must run and report.
type Attempt struct {
	AttemptID
	Token *Token
}

// Cancels reports whether the context of t's open attempt should be cancelled. Its result still counts.
func (s *State) Cancels(g *graph.Graph, t *Token) bool {
	return s.Stopping(t) && !s.owesResult(t) && !s.finishesDespiteStop(g, t)
}

// IsOpen reports whether the attempt has no result yet.
func (s *State) IsOpen(id AttemptID) bool {
	t := s.Token(id.Run)
	return t != nil && t.Open && t.Try == id.Try
}

// OpenAttempts lists the attempts that have no result yet.
func (s *State) OpenAttempts() []Attempt {
	var open []Attempt
	for _, t := range s.Tokens {
		if t.Open {
			open = append(open, Attempt{AttemptID{t.Run, t.Try}, t})
		}
	}
	return open
}

// Suspect reports whether a step may be what keeps killing its worker.
func (s *State) Suspect() bool {
	for _, t := range s.Tokens {
		if t.Losses >= suspectLosses && !t.Parked {
			return true
		}
	}
	return false
}

func (r Result) apply(m *machine) error {
	if !m.IsOpen(r.AttemptID) {
		return nil
	}
	t := m.Token(r.Run)
	if m.actFor(t, cmp.Or(m.position(t, m.now, false), m.now)); t.takesTime() {
		m.base = m.now
	}
	// Unless the outcome says when to try again, the job keeps its place on the timeline.
	t.Open, t.Due, t.At, t.Opened = false, m.now, m.clock, 0
	if m.postponed && r.Outcome == Succeeded && m.node(t).Kind == graph.HandOver {
		r.Outcome, r.Delay = Unrun, postponeFor
	}
	switch r.Outcome {
	case Held:
		t.Due, t.At, t.Held = m.now.Add(r.Delay), 0, true
		return nil
	case Unrun:
		t.Due = m.now.Add(r.Delay)
		return nil
	}
	t.Losses, t.Succeeded = 0, r.Outcome == Conflicted && m.node(t).Kind == graph.Call || r.Outcome == Interrupted && t.Succeeded
	m.logDecided(t, r)
	r.Error = text.Clean(r.Error)
	entry := Entry{Detail: r.Error, Attempt: t.Failures + 1, Duration: r.Duration}
	if m.deny(t, r) {
		return nil
	}
	switch r.Outcome {
	case Succeeded:
		m.succeed(t, r, entry)
	case Rejected:
		m.onRejected(t, r, entry)
	case Declined:
		m.onDeclined(t, r, entry)
	case NotYet:
		// Only the first is logged: a patient poll must not fill the history.
		if !t.Tried {
			entry.Outcome = LogNotYet
			m.log(t, entry)
		}
		t.Tried, t.Error, t.Due, t.At = true, "", m.now.Add(max(r.Delay, time.Millisecond)), 0
		m.Rested = m.Runs
	case Unfit:
		m.park(t, entry)
	case Misfit:
		m.misfit(t, r.Error)
	case Conflicted, Outdated:
		m.conflicted(t, r, entry)
	case Unstorable:
		m.fail(t, r, entry)
		if t.Phase == Acting && m.node(t).Kind == graph.Call {
			m.tookEffect(t)
		}
	case Disputed:
		t.Disputed = true
		m.park(t, entry)
	default:
		m.fail(t, r, entry)
	}
	return nil
}

func (m *machine) succeed(t *Token, r Result, entry Entry) {
	// Earlier values are only needed to show an undo the payload of its own run.
	entry.Change = r.Patch
	if m.node(t).Undo == "" {
		entry.Change = r.Patch.WithoutOld()
	}
	switch t.Phase {
	case Acting:
		if m.beginsLoop(t) {
			m.Token(t.Parent).Passes = &PassCounts{Total: r.Passes}
		}
		sends := r.Broadcast != nil && !m.Stopping(t)
		if m.complete(t, entry); sends {
			m.sendBroadcast(t.Run, r.Broadcast)
		}
		return
	case Collecting:
		if len(t.Children.Raised) > 0 {
			m.collectedEarly(t, entry.Change)
			return
		}
		entry.Attempt, entry.Duration = 0, m.now.Sub(t.Since)
		m.complete(t, entry)
		return
	case Accepting:
		m.onAccepted(t, r, entry)
		return
	case Applying:
		m.consume(t, Result{Patch: entry.Change, Value: r.Value})
		return
	}
	// The other jobs only read the payload, and run again if still needed.
	if m.Stopping(t) || m.Paused {
		return
	}
	switch t.Phase {
	case ResolvingDates:
		t.Job = Job{Try: t.Try}
		m.begin(t, r.Dates)
		for i := range t.Timers {
			t.Timers[i].Cycle = r.Cycles[t.Timers[i].Name]
		}
	case Choosing:
		m.choose(t, r.Holding)
	case Watching:
		m.watched(t, r.Holding)
	case Listing:
		m.listed(t, r)
	case Checking:
		m.checked(t, len(r.Holding) > 0)
	case Assigning:
		m.handOut(t, r.Value)
	}
}

func (m *machine) onRejected(t *Token, r Result, entry Entry) {
	if t.Undoing != nil {
		entry.Detail = "an undo cannot be rejected: " + r.Error
		m.park(t, entry)
		return
	}
	t.Tried = t.Doubt
	entry.Outcome = LogRejected
	m.log(t, entry)
	m.reject(t, text.Clean(r.Code), r.Error)
}

func (m *machine) fail(t *Token, r Result, entry Entry) {
	t.Tried, t.Doubt = true, true
	if r.Outcome == Interrupted || m.Stopping(t) {
		entry.Outcome = LogInterrupted
		m.log(t, entry)
		return
	}
	policy, failures := m.node(t).Retry, t.countFailure(r.Error)
	if r.Outcome != Failed {
		m.park(t, entry)
	} else if reason := m.retryOrGiveUp(t, entry, policy.Exhausted(failures), policy.Delay(failures, r.Jitter)); reason != "" {
		entry.Outcome = LogRejected
		m.log(t, entry)
		m.reject(t, CodeExhausted, reason)
	}
}

// countFailure returns the number of failures since an operator's last retry.
func (t *Token) countFailure(problem string) int {
	t.Failures++
	t.Error, t.At = text.Clean(problem), 0
	return t.Failures - t.Forgiven
}

// retryOrGiveUp schedules the next attempt, or parks t once its attempts are
// exhausted. If the step rejects instead, it returns the reason for the caller to reject with.
func (m *machine) retryOrGiveUp(t *Token, entry Entry, exhausted bool, delay time.Duration) (rejection string) {
	switch n := m.node(t); {
	case !exhausted:
		t.Due, entry.Outcome = m.now.Add(delay), LogRetry
		m.log(t, entry)
	// A point of no return never rejects: one of its failed attempts may have passed it.
	case n.RejectWhenExhausted && t.Undoing == nil && !isGuarded(n):
		return text.Clean(fmt.Sprintf("%q failed %d times: %s", n.Title(), t.Failures, entry.Detail))
	default:
		m.park(t, entry)
	}
	return ""
}

// park holds t until a person acts. The entry's Detail says why.
func (m *machine) park(t *Token, entry Entry) {
	t.Parked, t.Due, t.At, t.Error = true, 0, 0, text.Clean(entry.Detail)
	entry.Outcome = LogFailed
	m.log(t, entry)
}

// LeaseLost closes the attempts of a holder that never reported them.
type LeaseLost struct{}

func (LeaseLost) apply(m *machine) error {
	for _, t := range slices.Clone(m.Tokens) {
		if !t.Open {
			continue
		}
		t.At, t.Opened = m.position(t, m.now, true), 0 // the time that it was lost for does not count
		t.Open, t.Tried, t.Doubt, t.Due = false, true, true, m.now
		t.Losses++
		m.log(t, Entry{Outcome: LogLost, Attempt: t.Failures + 1, Detail: "the worker died, froze or lost the database during this attempt"})
		if t.Losses >= MaxLosses && !m.Stopping(t) && !m.deny(t, Result{Outcome: Failed, Error: fmt.Sprintf("%d workers in a row were lost during the reply", t.Losses)}) {
			m.park(t, Entry{Detail: fmt.Sprintf("%d workers in a row were lost during this step; it may crash its process or exhaust its memory. Check the service's logs, then retry", t.Losses)})
		}
	}
	return nil
}
