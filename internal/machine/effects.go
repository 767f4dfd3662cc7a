package machine

import (
	"time"

	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/text"
)

// Effects is what must be stored together with a new state.
type Effects struct {
	// Log is the new history. Its changes, in order, are the only way that a payload changes.
	Log []Entry
	// Decided holds the facts of the DECIDED entries in Log.
	Decided []Decided
	// Consumed are the inbox rows of the signals that were used.
	Consumed []int64
	// Misfits are those whose body did not fit. A corrected signal may have the same message id.
	Misfits []int64
	// Answers are for the questions among them.
	Answers []Answer
	// Promises are the changes to promises, in order.
	Promises []PromiseUpdate
	// Escalations are sent to the parent, before any Ending.
	Escalations []ChildUpdate
	// Family is what to do about children, in order.
	Family []FamilyOrder
	// Work is what to do about tasks and external work, in order.
	Work []WorkOrder
	// Ending is set when the instance finishes, and is sent to its parent.
	Ending *ChildUpdate
	// Mailbox, if set, holds signals that now belong to this instance, which has finished.
	Mailbox string

	// These say that the result is void: apply the events again, after
	// Unconsumed or FamilyPositions.
	NeedsBacklog, NeedsFamily bool
}

// ReachesOtherTables reports whether there is more to store than the instance and its log.
func (e *Effects) ReachesOtherTables() bool {
	return len(e.Decided)+len(e.Consumed)+len(e.Misfits)+len(e.Family)+len(e.Work)+len(e.Promises)+len(e.Escalations) > 0 || e.Mailbox != ""
}

// Entry is one row of the step log.
type Entry struct {
	Seq      int
	Step     string
	Outcome  string
	Detail   string
	Run      int
	Attempt  int
	Duration time.Duration
	Actor    string
	Change   payload.Patch
}

// The outcomes in the step log; docs/schema.md explains each.
const (
	LogStarted     = "STARTED"
	LogOK          = "OK"
	LogRetry       = "RETRY"
	LogFailed      = "FAILED"
	LogRejected    = "REJECTED"
	LogCompensated = "COMPENSATED"
	LogNotYet      = "NOT_YET"
	LogLost        = "LOST"
	LogInterrupted = "INTERRUPTED"
	LogStopped     = "STOPPED"
	LogWaiting     = "WAITING"
	LogSignal      = "SIGNAL"
	LogTimer       = "TIMER"
	LogCaught      = "CAUGHT"
	LogBranch      = "BRANCH"
	LogPassed      = "PASSED"
	LogFinished    = "FINISHED"
	LogCancel      = "CANCEL"
	LogTerminate   = "TERMINATE"
	LogPaused      = "PAUSED"
	LogResumed     = "RESUMED"
	LogRetried     = "RETRIED"
	LogEdited      = "EDITED"
)

// log adds an entry about t, or about the whole instance if t is nil.
func (m *machine) log(t *Token, entry Entry) {
	m.Seq++
	entry.Seq, entry.Detail = m.Seq, text.Clean(entry.Detail)
	if t != nil {
		entry.Run = t.Run
		if entry.Step == "" {
			entry.Step = t.Node
		}
	}
	m.effects.Log = append(m.effects.Log, entry)
	m.noteChange(entry.Change)
}
