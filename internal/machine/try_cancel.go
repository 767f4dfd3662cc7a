package machine

import (
	"fmt"
	"slices"
	"strings"
)

// LogTooLate is the entry for a TryCancel that was refused.
const LogTooLate = "TOO_LATE"

// PastNoReturn says that not all of an instance's work can be undone.
type PastNoReturn struct {
	// Step is the point of no return, or the step whose child passed one. It is empty for an earlier hand-over.
	Step string
	// UnderWay says that it has begun, and its outcome is not known yet.
	UnderWay bool
}

func (p *PastNoReturn) Error() string {
	switch {
	case p.Step == "":
		return "it has passed a point of no return, or a hand-over"
	case p.UnderWay:
		return fmt.Sprintf("%q, a point of no return, is under way", p.Step)
	}
	return fmt.Sprintf("it has passed a point of no return at %q", p.Step)
}

// TryCancel is Cancel, unless this instance has passed a point of no return or may
// be passing one. Its error is then a *PastNoReturn. It knows of children only what they have reported.
type TryCancel struct{ By }

func (c TryCancel) apply(m *machine) error {
	if m.terminating() || m.End != nil && strings.HasPrefix(m.End.Reason, TerminatedPrefix) {
		return refuse("it was terminated, so its work stands")
	}
	if m.NoReturn != "" || m.Irreversible || m.Depth == 0 && m.IsSuccessor() {
		return &PastNoReturn{Step: m.NoReturn}
	}
	for _, t := range m.Tokens {
		if passed, underWay := m.noReturnProgress(t); passed || underWay {
			return &PastNoReturn{Step: m.node(t).Title(), UnderWay: !passed}
		}
	}
	return Cancel{By: c.By}.apply(m)
}

// noReturnProgress looks at what t has done, or been told, without having moved on yet.
func (m *machine) noReturnProgress(t *Token) (passed, underWay bool) {
	n := m.node(t)
	if t.Children != nil {
		return t.Children.Irreversible || slices.ContainsFunc(m.Results, func(r PendingResult) bool {
			return r.Child != nil && r.Child.Run == t.Run && r.Child.Irreversible
		}), false
	}
	if !n.NoReturn || t.Undoing != nil {
		return false, false
	}
	reported := func(kind VerdictKind) bool {
		return slices.ContainsFunc(m.Results, func(r PendingResult) bool { return r.Run == t.Run && r.Verdict != nil && r.Verdict.Kind == kind })
	}
	// One that has an undo of its own is in doubt only while it runs: a stop undoes it otherwise.
	inDoubt := t.Phase == Acting && t.Tried || t.Work != nil && t.Work.Doubt || reported(WorkFailed)
	return t.Work.reportedDone() || reported(WorkDone), t.Phase == Acting && t.Open || inDoubt && isGuarded(n)
}
