package machine

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// Position is how an instance stands: its status, and the step that it is at.
type Position struct {
	Status Status `json:"status"`
	Step   string `json:"step,omitempty"`
	// Unreadable says that the step is unknown, because the state is damaged.
	Unreadable bool `json:"unreadable,omitempty"`
}

func (p Position) String() string {
	switch {
	case p.Unreadable:
		return string(p.Status) + " and unreadable"
	case p.Step == "":
		return string(p.Status)
	}
	return fmt.Sprintf("%s at %q", p.Status, p.Step)
}

// Transition is how a command moved an instance.
type Transition struct {
	// Seq is the command's log entry.
	Seq  int      `json:"-"`
	From Position `json:"from"`
	To   Position `json:"to"`
}

// Suffix is what the entry's detail ends with, for those who read the log with SQL.
func (t *Transition) Suffix() string { return fmt.Sprintf(" [%s -> %s]", t.From, t.To) }

// NoteTransition completes the last entry of a command, and returns nil if there
// is none. Any earlier one came with the mail.
func (e *Effects) NoteTransition(from, to Position) *Transition {
	for at, entry := range slices.Backward(e.Log) {
		if entry.IsCommand() {
			t := &Transition{entry.Seq, from, to}
			e.Log[at].Detail = text.Clean(entry.Detail + t.Suffix())
			return t
		}
	}
	return nil
}

var transitionSuffix = regexp.MustCompile(`(?s)^(.*) \[([A-Z]+)(?: at (".*"))? (?:->|→) ([A-Z]+)(?: at (".*"))?\]$`)

// ParseTransition reads a transition from an entry of format 1, which has it
// only as text. It returns nil if there is none, and the rest of the detail.
func ParseTransition(e Entry) (_ *Transition, reason string) {
	if !e.IsCommand() {
		return nil, e.Detail
	}
	parts := transitionSuffix.FindStringSubmatch(e.Detail)
	if parts == nil {
		return nil, e.Detail
	}
	position := func(status, quoted string) Position {
		step, _ := strconv.Unquote(quoted) // "" for none
		return Position{Status: Status(status), Step: step}
	}
	return &Transition{e.Seq, position(parts[2], parts[3]), position(parts[4], parts[5])}, parts[1]
}

// TerminatedPrefix begins the reason of an instance that ended without undo.
const TerminatedPrefix = "terminated without undo: "

// Blank stands in for a state that cannot be read, and whose log ends with entry seq.
func Blank(seq int) State { return State{Runs: 1, Seq: seq} }

// TerminateBlank is Terminate for a Blank state, which cannot name the runs that have children.
type TerminateBlank struct {
	By
	ChildRuns []int
}

func (c TerminateBlank) apply(m *machine) error {
	for _, run := range c.ChildRuns {
		m.effects.Family = append(m.effects.Family, FamilyOrder{Action: TerminateChildren, Run: run})
	}
	return Terminate{c.By}.apply(m)
}

// StartStatus is the status of a new instance whose first step is due at the given time, or at once for zero.
func StartStatus(at, now Time) Status {
	if at > now {
		return StatusWaiting
	}
	return StatusRunning
}

// UpdateForParent returns what a child's write means to its parent, and whether
// that is anything: the child has ended, parked or resumed. stored is the status of its row.
func UpdateForParent(g *graph.Graph, before *State, stored, after Status, ending *ChildUpdate, now Time) (update ChildUpdate, changed bool) {
	if ending != nil {
		update = *ending
	}
	// A row that was set aside is FAILED without its parent having been told.
	was := stored == StatusFailed && before.Summarize(g, now).Status == StatusFailed
	if is := after == StatusFailed; is && !was {
		update.Parked = 1
	} else if was && !is {
		update.Parked = -1
	}
	return update, update.Parked != 0 || update.End != nil
}
