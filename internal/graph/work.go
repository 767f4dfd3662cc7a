package graph

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/text"
)

// MaxAssignees is the most users and groups that one task can name.
const MaxAssignees = 200

// WorkSpec describes work that is handed to people or to outside workers.
type WorkSpec struct {
	// Users and Groups may do a task. With none, and no Assign, anyone may.
	Users  []string `json:"users,omitempty"`
	Groups []string `json:"groups,omitempty"`
	// Assign, if set, computes an Assignment from the payload instead.
	Assign Ref `json:"assign,omitzero"`
	// OrAnyone lets Assign name nobody, as a task without it may.
	OrAnyone bool `json:"orAnyone,omitempty"`
	// Need is how many different people must complete the task. Zero lets the
	// first answer decide, and a negative number asks every user and group.
	Need int `json:"need,omitempty"`
	// InTurn asks them one after another.
	InTurn bool `json:"inTurn,omitempty"`
	// Station, if set, keeps the task out of inboxes and lists it there.
	Station string `json:"station,omitempty"`
	// Due is how long after it opens the task should be done.
	Due time.Duration `json:"due,omitempty"`
	// Escalations open the task to more people as time passes, earliest first.
	Escalations []Escalation `json:"escalations,omitempty"`
	// Remind is how often an open task nudges its people.
	Remind time.Duration `json:"remind,omitempty"`
	// Rework marks the request's own form. Any later task can return to it, though it has never been done.
	Rework bool `json:"rework,omitempty"`
	// Copy only tells its people: the task closes as it opens, and is listed as copied to them.
	Copy bool `json:"copy,omitempty"`
	// RejectUntouched lets the sweeper reject a task that nobody has touched.
	RejectUntouched bool `json:"rejectUntouched,omitempty"`
	// These people cannot do the task: those whom Except returns, those named at
	// the payload's paths NotIn, and those who answered the tasks NotBy.
	Except Ref      `json:"except,omitzero"`
	NotIn  []string `json:"notIn,omitempty"`
	NotBy  []string `json:"notBy,omitempty"`
	// FreeReassign lets an assignee hand a group's part to anybody.
	FreeReassign bool `json:"freeReassign,omitempty"`
	// Show, if set, lists the only paths of the payload that the task's people see, and Summary those that lists show.
	Show    []string `json:"show,omitempty"`
	Summary []string `json:"summary,omitempty"`
	// Form is a JSON Schema of the task's result; without one, any object will do.
	Form json.RawMessage `json:"form,omitempty"`
	// FormKey names a form that the host provides.
	FormKey string `json:"formKey,omitempty"`

	// Topic is what outside workers fetch an External node by.
	Topic string `json:"topic,omitempty"`
	// Input, if set, computes the variables that an outside worker is given.
	Input Ref `json:"input,omitzero"`

	// Apply, if set, writes a result to the payload. Without it the result, an
	// object, is merged into the payload.
	Apply Ref `json:"apply,omitzero"`
}

// Escalation adds people to a task that is still open After it opened.
type Escalation struct {
	After time.Duration `json:"after"`
	To    Assignment    `json:"to"`
}

// Assignment is what an Assign function returns, as JSON.
type Assignment struct {
	Users  []string `json:"users,omitempty"`
	Groups []string `json:"groups,omitempty"`
}

// Len counts the names.
func (a Assignment) Len() int { return len(a.Users) + len(a.Groups) }

// With returns the names of both, in order and once each.
func (a Assignment) With(more Assignment) Assignment {
	distinct := func(names []string) (once []string) {
		for _, name := range names {
			if !slices.Contains(once, name) {
				once = append(once, name)
			}
		}
		return once
	}
	return Assignment{distinct(slices.Concat(a.Users, more.Users)), distinct(slices.Concat(a.Groups, more.Groups))}
}

func (a Assignment) String() string {
	if a.Len() == 0 {
		return "anyone"
	}
	names := slices.Clone(a.Users)
	for _, group := range a.Groups {
		names = append(names, "group "+group)
	}
	return strings.Join(names, ", ")
}

// Fault says why a task that needs this many people cannot go to a, or "" if it can.
func (a Assignment) Fault(need int) string {
	if a.Len() == 0 {
		return "names nobody; give a user or a group"
	}
	if a.Len() > MaxAssignees {
		return fmt.Sprintf("names %d users and groups, and the limit is %d; use a group", a.Len(), MaxAssignees)
	}
	for _, name := range slices.Concat(a.Users, a.Groups) {
		if fault := text.NameFault(name); fault != "" {
			return "names a user or group whose name " + fault
		}
	}
	if users := len(a.With(Assignment{}).Users); len(a.Groups) == 0 && users < need {
		return fmt.Sprintf("needs %d different people and names %d; add users or a group", need, users)
	}
	return ""
}

// Assignees returns who a task goes to, given the answer of Assign if there is one.
func (w *WorkSpec) Assignees(computed json.RawMessage) (Assignment, error) {
	a := Assignment{w.Users, w.Groups}
	if !w.Assign.IsZero() {
		a = Assignment{}
		if err := json.Unmarshal(computed, &a); err != nil {
			return a, fmt.Errorf("the task's assignment is not a list of users and groups: %w", err)
		}
		// Never "anyone": a gap in an org chart must not open an approval to all.
		if fault := a.Fault(w.Need); fault != "" && (a.Len() > 0 || !w.OrAnyone) {
			return a, fmt.Errorf("the task's assignment %s, then retry", fault)
		}
	}
	return w.without(a.With(Assignment{}), Excluded(computed))
}

// Follows reports whether a token that has left earlier can come to id, or to a
// scope around id, without leaving earlier's own scope.
func (g *Graph) Follows(id, earlier string) bool {
	earlier = g.Whole(earlier)
	from := g.byID[earlier]
	for n := g.byID[id]; n != nil && from != nil; n = g.byID[n.Scope] {
		if n.Scope == from.Scope {
			return g.Reaches(earlier, n.ID, "")
		}
	}
	return false
}

func (w *WorkSpec) refs() []Ref { return []Ref{w.Assign, w.Input, w.Apply, w.Except} }

func (n *Node) workFaults() []string {
	w := n.Work
	switch {
	case w == nil && (n.Kind == Task || n.Kind == External):
		return []string{"does not say who does it"}
	case w == nil:
		return nil
	case n.Kind == External && w.Topic == "":
		return []string{"has no topic; name the one that its workers fetch"}
	case n.Kind == External && text.NameFault(w.Topic) != "":
		return []string{"has a topic whose name " + text.NameFault(w.Topic)}
	}
	return w.taskFaults()
}

func (w *WorkSpec) taskFaults() (faults []string) {
	fixed := Assignment{w.Users, w.Groups}
	if fault := fixed.Fault(w.Need); fault != "" && (fixed.Len() > 0 || w.Need < 0 && w.Assign.IsZero()) {
		faults = append(faults, fault)
	}
	if w.Need > MaxAssignees {
		faults = append(faults, fmt.Sprintf("needs %d people, and the limit is %d", w.Need, MaxAssignees))
	}
	if fault := text.NameFault(w.Station); w.Station != "" && fault != "" {
		faults = append(faults, "has a station whose name "+fault)
	}
	if w.Due < 0 {
		faults = append(faults, "has a negative due time")
	}
	var last time.Duration
	for _, e := range w.Escalations {
		if e.After <= last {
			faults = append(faults, fmt.Sprintf("escalates after %v; give positive durations, each longer than the one before", e.After))
		}
		if fault := e.To.Fault(0); fault != "" {
			faults = append(faults, "has an escalation that "+fault)
		}
		last = e.After
	}
	return faults
}
