package machine

import (
	"encoding/json"
	"fmt"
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

	// What a success returns depends on the phase.
	Patch   payload.Patch
	Holding []graph.Ref
	Dates   map[string]Time
	Items   []json.RawMessage
	// Callee is the version that the items will start on.
	Callee int
	Value  json.RawMessage
}

func (m *machine) startJob(t *Token, phase Phase) {
	t.Phase, t.Job = phase, Job{Due: m.now, Try: t.Try}
}

// Runnable reports whether t has a job that a worker may open when it is due.
func (s *State) Runnable(t *Token) bool {
	return t.Phase.HasJob() && !t.Open && !t.Parked && !s.Paused && (!s.Stopping(t) || s.owesResult(t))
}

func (m *machine) openDueJobs() {
	for _, t := range m.Tokens {
		if t.Due <= m.now && m.Runnable(t) {
			t.Open, t.Held, t.Due = true, false, 0
			t.Try++
		}
	}
}

// Attempt is an open attempt, which the holder of the lease must run and report.
type Attempt struct {
	AttemptID
	Token *Token
	// Cancelled says that its context should be cancelled. Its result still counts.
	Cancelled bool
}

// OpenAttempts lists the attempts that have no result yet.
func (s *State) OpenAttempts() []Attempt {
	var open []Attempt
	for _, t := range s.Tokens {
		if t.Open {
			open = append(open, Attempt{AttemptID{t.Run, t.Try}, t, s.Stopping(t) && !s.owesResult(t)})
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
	t := m.Token(r.Run)
	if t == nil || !t.Open || t.Try != r.Try {
		return nil
	}
	t.Open, t.Due = false, m.now
	if r.Outcome == Unrun || r.Outcome == Held {
		t.Due, t.Held = m.now.Add(r.Delay), r.Outcome == Held
		return nil
	}
	t.Losses = 0
	r.Error = text.Clean(r.Error)
	entry := Entry{Detail: r.Error, Attempt: t.Failures + 1, Duration: r.Duration}
	switch r.Outcome {
	case Succeeded:
		m.succeed(t, r, entry)
	case Rejected:
		m.refused(t, r, entry)
	case Declined:
		m.declined(t, r, entry)
	case NotYet:
		// Only the first is logged: a patient poll must not fill the history.
		if !t.Tried {
			entry.Outcome = LogNotYet
			m.log(t, entry)
		}
		t.Tried, t.Error, t.Due = true, "", m.now.Add(max(r.Delay, time.Millisecond))
		m.Rested = m.Runs
	case Unfit:
		m.park(t, entry)
	default:
		m.fail(t, r, entry)
	}
	return nil
}

func (m *machine) succeed(t *Token, r Result, entry Entry) {
	// Earlier values are only needed to show an undo the payload of its own run.
	if entry.Change = r.Patch; m.node(t).Undo == "" {
		entry.Change = r.Patch.WithoutOld()
	}
	switch t.Phase {
	case Acting, Collecting:
		m.complete(t, entry)
		return
	case Accepting:
		m.accepted(t, r, entry)
		return
	case Applying:
		m.consume(t, entry.Change)
		return
	}
	// The other jobs only answer questions, which are asked again if still needed.
	if m.Stopping(t) || m.Paused {
		return
	}
	switch t.Phase {
	case Dating:
		t.Job = Job{Try: t.Try}
		m.begin(t, r.Dates)
	case Choosing:
		m.choose(t, r.Holding)
	case Listing:
		m.listed(t, r)
	case Checking:
		m.checked(t, len(r.Holding) > 0)
	case Assigning:
		m.offer(t, r.Value)
	}
}

func (m *machine) refused(t *Token, r Result, entry Entry) {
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
	t.Failures++
	t.Error = r.Error
	n, failures := m.node(t), t.Failures-t.Forgiven
	switch {
	case r.Outcome == Failed && !n.Retry.Exhausted(failures):
		t.Due = m.now.Add(n.Retry.Delay(failures, r.Jitter))
		entry.Outcome = LogRetry
		m.log(t, entry)
	case r.Outcome == Failed && n.RejectWhenExhausted && t.Undoing == nil:
		entry.Outcome = LogRejected
		m.log(t, entry)
		m.reject(t, CodeExhausted, text.Clean(fmt.Sprintf("%q failed %d times: %s", n.Title(), t.Failures, r.Error)))
	default:
		m.park(t, entry)
	}
}

// park holds t until a person acts. The entry's Detail says why.
func (m *machine) park(t *Token, entry Entry) {
	t.Parked, t.Due, t.Error = true, 0, text.Clean(entry.Detail)
	entry.Outcome = LogFailed
	m.log(t, entry)
}

// LeaseLost closes the attempts of a holder that never reported them.
type LeaseLost struct{}

func (LeaseLost) apply(m *machine) error {
	for _, t := range m.Tokens {
		if !t.Open {
			continue
		}
		t.Open, t.Tried, t.Doubt, t.Due = false, true, true, m.now
		t.Losses++
		m.log(t, Entry{Outcome: LogLost, Attempt: t.Failures + 1, Detail: "the worker died, froze or lost the database during this attempt"})
		if t.Losses >= MaxLosses && !m.Stopping(t) {
			m.park(t, Entry{Detail: fmt.Sprintf("%d workers in a row were lost during this step; it may crash its process or exhaust its memory. Check the service's logs, then retry", t.Losses)})
		}
	}
	return nil
}
