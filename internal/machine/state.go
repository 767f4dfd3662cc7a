package machine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
)

// Time is a reading of the database's clock, in microseconds since 1970. Zero is "none".
type Time int64

// latest is the end of year 9999, well inside what PostgreSQL and JSON can hold.
const latest Time = 253402214400_000000

// TimeOf converts t, keeping it within the range that can be stored.
func TimeOf(t time.Time) Time {
	if t.Unix() >= int64(latest)/1e6 {
		return latest
	}
	if t.Unix() <= 0 {
		return 1
	}
	return Time(t.UnixMicro())
}

// Std converts t to UTC, or to the zero time.
func (t Time) Std() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(t)).UTC()
}

// Add returns the time d later.
func (t Time) Add(d time.Duration) Time { return min(t+Time(d.Microseconds()), latest) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration {
	const longest = math.MaxInt64 / Time(time.Microsecond)
	return time.Duration(max(-longest, min(t-u, longest))) * time.Microsecond
}

// State is everything that the machine knows of an instance.
type State struct {
	// Runs is the last run number given out, and Seq the last log entry's.
	Runs int `json:"runs"`
	Seq  int `json:"seq"`
	// Rested is Runs when the instance last waited for something.
	Rested int `json:"rested,omitempty"`
	// Depth is how many parents are above this instance.
	Depth int `json:"depth,omitempty"`
	// Continued says that another instance handed over to this one.
	Continued bool `json:"continued,omitempty"`
	// Tokens are in order of Run.
	Tokens []*Token `json:"tokens,omitempty"`
	// Undo is the finished work that can be taken back, in order of completion.
	Undo []Done `json:"undo,omitempty"`
	// Mail holds the signals that no wait has consumed, but for those in Backlog.
	Mail    []Signal        `json:"mail,omitempty"`
	Backlog *Backlog        `json:"backlog,omitempty"`
	Results []PendingResult `json:"news,omitempty"`
	// Recheck is when to try again what has had to wait for something outside the state.
	Recheck Time `json:"recheck,omitempty"`
	// Irreversible says that this child, or one of its own, has passed a point of no return.
	Irreversible bool `json:"irreversible,omitempty"`
	// NoReturn is the first step at which the instance, or a child, passed a point of
	// no return. The first release drops it, so only the log can show that there is none.
	NoReturn string `json:"noReturn,omitempty"`
	Paused   bool   `json:"paused,omitempty"`
	// Catchers are the ancestors' triggers, nearest first. They never change.
	Catchers []Catcher `json:"catchers,omitempty"`
	// Queue is the queue that it was started in, and Queued says that its turn has not come.
	Queue  string `json:"queue,omitempty"`
	Queued bool   `json:"queued,omitempty"`
	// Labels, if set, stand in for those of its version. They are never changed in place.
	Labels *[]graph.Label `json:"labels,omitempty"`
	// Stop is set while the whole instance winds down, and End once it has.
	Stop *Stop `json:"stop,omitempty"`
	End  *End  `json:"end,omitempty"`
}

// New returns the state of an instance that enters node at the given time, or at once for zero.
// Entry 1 of its log is the start itself.
func New(node string, at Time) State {
	return State{Runs: 1, Seq: 1, Tokens: []*Token{{Run: 1, Node: node, Phase: Arriving, Since: at, Job: Job{Due: at}}}}
}

// IsSuccessor reports whether another instance handed over to this one.
func (s *State) IsSuccessor() bool { return s.Continued || s.Rested < 0 }

// Created gives a new instance that nothing handed a time to that of its row,
// so that its first timers do not depend on when a worker comes to it.
func (s *State) Created(at Time) {
	if s.Runs == 1 && s.Rested == 0 && len(s.Tokens) == 1 && s.Tokens[0].Phase == Arriving {
		if first := s.Tokens[0]; first.Due == 0 || s.Depth == 0 && first.Due < at {
			first.Since, first.Due = at, at
		}
	}
}

// Phase is what a token is doing in its node.
type Phase string

// Phases in which the token has a job: user code for a worker to run.
const (
	Acting         Phase = "" // the step's own handler; the commonest, so it takes no space
	ResolvingDates Phase = "dating"
	Choosing       Phase = "choosing"
	Applying       Phase = "applying"
	Listing        Phase = "listing"
	Checking       Phase = "checking"
	Collecting     Phase = "collecting"
	Assigning      Phase = "assigning"
	Accepting      Phase = "accepting"
	Watching       Phase = "watching" // asking the conditions of another token's triggers
)

// Phases with no job.
const (
	Arriving        Phase = "arriving"
	Waiting         Phase = "waiting"
	Enclosing       Phase = "enclosing"
	Joining         Phase = "joining"
	Spawning        Phase = "spawning"
	UndoingChildren Phase = "recalling" // undoing finished children
	Offered         Phase = "offered"
	Ending          Phase = "ending"  // at a Finish or HandOver, until the queued handlers are done
	Drained         Phase = "drained" // stopping, with nothing of its own still going
)

// HasJob reports whether a worker has code to run in this phase.
func (p Phase) HasJob() bool {
	switch p {
	case Acting, ResolvingDates, Choosing, Applying, Listing, Checking, Collecting, Assigning, Accepting, Watching:
		return true
	}
	return false
}

// AddedScopeRun is the run of a process scope that a migration has added. It must
// come before the runs inside it, whose numbers are in idempotency keys.
const AddedScopeRun = -1

// Token is one entry into one node. Moving on makes a new token.
type Token struct {
	Run  int    `json:"run"`
	Node string `json:"node"`
	// Parent is the run of the enclosing token, 0 at the top.
	Parent int   `json:"parent,omitempty"`
	Phase  Phase `json:"phase,omitempty"`
	// Since is when it entered, and what its timers count from.
	Since Time `json:"since"`
	// After is when the work inside it last really ended, if that was late.
	After Time `json:"after,omitempty"`
	Job
	// Conflicts counts the results in a row that rested on a value which another writer had changed.
	Conflicts int `json:"conflicts,omitempty"`
	// Unresolved marks a point of no return whose outcome a stop needs to know. It does not obey that stop.
	Unresolved bool    `json:"unresolved,omitempty"`
	Timers     []Timer `json:"timers,omitempty"`
	// Via is the node that the token came from, kept at a join.
	Via string `json:"via,omitempty"`
	// Trigger is the one that fired, and Message the inbox row whose body is to be applied.
	Trigger string `json:"trigger,omitempty"`
	Message int64  `json:"message,omitempty"`
	// Caught is the rejection or escalation that is to be applied in place of a message.
	Caught *Cause `json:"caught,omitempty"`
	// Interrupted says that an interrupting handler has taken the place of a scope's own work.
	Interrupted bool `json:"interrupted,omitempty"`
	// Closed is when a scope's own work ended, or an Ending token arrived. Queued triggers take no later signal.
	Closed Time `json:"closed,omitempty"`
	// Conditions names the triggers whose conditions are to be asked. A Watching token asks those of the run Watched.
	Conditions []string `json:"conditions,omitempty"`
	Watched    int      `json:"watched,omitempty"`
	// Promises are those of a scope whose work has not ended.
	Promises []Promise `json:"promises,omitempty"`
	// Passes counts those of a loop, Pass numbers one of them from 1, and Completed is set by endPass.
	Passes    *PassCounts `json:"passes,omitempty"`
	Pass      int         `json:"pass,omitempty"`
	Completed int         `json:"completed,omitempty"`
	// Finally counts the Finally steps that a scope has begun, and Cut says that its work was stopped.
	Finally int  `json:"finally,omitempty"`
	Cut     bool `json:"cut,omitempty"`
	// Final marks such a step. It obeys only a hard stop.
	Final bool `json:"final,omitempty"`
	// Won and Lost count the branches of a scope that needs only some.
	Won  int `json:"won,omitempty"`
	Lost int `json:"lost,omitempty"`
	// Rejection is that of the last branch to be lost.
	Rejection *End `json:"rejection,omitempty"`

	Stop *Stop `json:"stop,omitempty"`
	// Undoing is set on the token that takes back one piece of work.
	Undoing  *Done        `json:"undoing,omitempty"`
	Children *ChildCounts `json:"brood,omitempty"`
	Work     *WorkItem    `json:"offer,omitempty"`
}

// Job is the progress of a token's attempts.
type Job struct {
	Due Time `json:"due,omitempty"`
	// At is the job's place on the timeline, where Due does not say. Opened is
	// when an attempt that runs behind the real time began.
	At     Time `json:"at,omitempty"`
	Opened Time `json:"opened,omitempty"`
	// Try numbers every attempt of the token, so that a result names exactly one.
	Try  int  `json:"try,omitempty"`
	Open bool `json:"open,omitempty"`
	// Failures counts failed attempts; Forgiven is how many of them came before an operator's retry.
	Failures int `json:"failures,omitempty"`
	Forgiven int `json:"forgiven,omitempty"`
	// Losses counts the leases lost in a row with an attempt open.
	Losses int `json:"losses,omitempty"`
	// Tried says that the handler has run, and Doubt that one of its attempts
	// may have taken effect without saying so.
	Tried  bool   `json:"tried,omitempty"`
	Doubt  bool   `json:"doubt,omitempty"`
	Parked bool   `json:"parked,omitempty"`
	Error  string `json:"error,omitempty"`
	// Succeeded says that the last attempt's result met a conflict after its work was done.
	Succeeded bool `json:"succeeded,omitempty"`
	// Disputed says that an undo has parked over a number, so that a retry applies its difference.
	Disputed bool `json:"disputed,omitempty"`
	// Misfit says that it has parked over a signal's body.
	Misfit bool `json:"misfit,omitempty"`
	// Held says that a limit keeps the next attempt back.
	Held bool `json:"held,omitempty"`
	// Waits says that a retry is due, but something that came before it is not done.
	Waits bool `json:"waits,omitempty"`
	// AwaitsTurn says that another pass of its loop is working.
	AwaitsTurn bool `json:"awaitsTurn,omitempty"`
	// Blocking keeps other jobs from opening and other tokens from moving until this one has its result.
	Blocking bool `json:"blocking,omitempty"`
	// ForcedAt is when the sweeper retried a step that had taken too long.
	ForcedAt Time `json:"prodded,omitempty"`
}

// End is how an instance finished.
type End struct {
	Status Status `json:"status"`
	Code   string `json:"code,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Raised says that a rejection or an escalation, which an ancestor catches, ended it without undo.
	Raised graph.Event `json:"raised,omitempty"`
}

// Token returns the token of this run, or nil.
func (s *State) Token(run int) *Token {
	if at, found := slices.BinarySearchFunc(s.Tokens, run, func(t *Token, run int) int { return cmp.Compare(t.Run, run) }); found {
		return s.Tokens[at]
	}
	return nil
}

// Clone returns a copy that can be changed without changing s.
func (s *State) Clone() State {
	c := *s
	c.Undo, c.Mail, c.Results, c.Backlog = slices.Clone(s.Undo), slices.Clone(s.Mail), slices.Clone(s.Results), s.Backlog.clone()
	c.Stop, c.End = copyOf(s.Stop), copyOf(s.End)
	c.Tokens = make([]*Token, len(s.Tokens), len(s.Tokens)+1)
	for i, t := range s.Tokens {
		t = copyOf(t)
		t.Timers, t.Conditions, t.Promises = slices.Clone(t.Timers), slices.Clone(t.Conditions), slices.Clone(t.Promises)
		t.Stop, t.Undoing, t.Children, t.Work = copyOf(t.Stop), copyOf(t.Undoing), t.Children.clone(), t.Work.clone()
		t.Passes = copyOf(t.Passes)
		c.Tokens[i] = t
	}
	return c
}

func copyOf[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// Check reports a state that does not belong to g, as after an edit by hand.
// The rest of the package relies on what it verifies.
func (s *State) Check(g *graph.Graph) error {
	if s.Runs < 1 {
		return fmt.Errorf("the state has no runs")
	}
	last := AddedScopeRun - 1
	for _, t := range s.Tokens {
		if t == nil || t.Run == 0 || t.Run <= last || t.Run > s.Runs {
			return fmt.Errorf("the state's tokens are out of order")
		}
		last = t.Run
	}
	for _, t := range s.Tokens {
		n := g.Node(t.Node)
		if n == nil {
			return fmt.Errorf("the state is at step %q, which its version does not have", t.Node)
		}
		if t.Parent != 0 && (t.Parent >= t.Run || s.Token(t.Parent) == nil) || !t.fits(g, n) || !t.fitsFrames(s, n) {
			return fmt.Errorf("the state of step %q does not fit its version", t.Node)
		}
	}
	if slices.ContainsFunc(s.Results, func(r PendingResult) bool {
		return r.At == 0 || (r.Child == nil || r.Child.End == nil && r.Child.Escalation == nil) && r.Verdict == nil
	}) {
		return fmt.Errorf("the state has an empty pending result")
	}
	for _, done := range s.Undo {
		if n := g.Node(done.Node); n == nil || n.Undo == "" && n.Kind != graph.Spawn {
			return fmt.Errorf("the state has step %q to undo, but its version has no undo for it", done.Node)
		}
	}
	return nil
}

func (t *Token) fits(g *graph.Graph, n *graph.Node) bool {
	for _, timer := range t.Timers {
		if n.Trigger(timer.Name) == nil {
			return false
		}
	}
	if slices.ContainsFunc(t.Conditions, func(name string) bool { return n.Trigger(name) == nil }) {
		return false
	}
	if stop := t.Stop; stop != nil && (stop.Then == ThenTrigger && n.Trigger(t.Trigger) == nil || stop.Then == ThenGoTo && g.Node(stop.Target) == nil) {
		return false
	}
	switch t.Phase {
	case Acting:
		return n.Kind == graph.Call || n.Kind == graph.Tx
	case Applying:
		return n.Trigger(t.Trigger) != nil
	case Listing:
		return n.Children != nil
	case Spawning, Checking, Collecting:
		return n.Children != nil && t.Children != nil
	case UndoingChildren:
		return t.Undoing != nil
	case Assigning, Offered, Accepting:
		return n.Work != nil
	}
	return true
}
