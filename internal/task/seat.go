package task

import (
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
)

func (s *Seat) admits(p Person) bool {
	return s.Len() == 0 || slices.Contains(s.Users, p.ID) ||
		slices.ContainsFunc(s.Groups, func(group string) bool { return slices.Contains(p.Groups, group) })
}

// free lifts a claim, and with it a hand-over within the group.
func (s *Seat) free() { s.Holder, s.HandedBy = "", nil }

// barredPeople cannot take a seat that others could take too.
func (t *Task) barredPeople() []string {
	people := slices.Clone(t.Except)
	for _, seat := range t.Seats {
		people = append(append(people, seat.Passed...), seat.HandedBy...)
	}
	return people
}

func (t *Task) barred(id string) bool { return slices.Contains(t.barredPeople(), id) }

// Awaited returns the seats that can be answered now.
func (t *Task) Awaited() []*Seat {
	if t.Verdict != nil {
		return nil
	}
	var awaited []*Seat
	enough := t.count().done >= t.Need
	for i := range t.Seats {
		seat := &t.Seats[i]
		if seat.By == "" && (seat.Added || !enough) {
			awaited = append(awaited, seat)
		}
		if t.InTurn && (len(awaited) > 0 || seat.Pending) {
			break
		}
	}
	return awaited
}

// WaitsFor returns whom the task waits for now: for a claimed seat, only its holder.
func (t *Task) WaitsFor() (to graph.Assignment) {
	for _, seat := range t.Awaited() {
		if seat.Holder != "" {
			to = to.With(graph.Assignment{Users: []string{seat.Holder}})
		} else {
			to = to.With(seat.Assignment)
		}
	}
	return to
}

// AnswerOf returns the seat that this person has answered, or nil.
func (t *Task) AnswerOf(id string) *Seat {
	for i := range t.Seats {
		if t.Seats[i].By == id {
			return &t.Seats[i]
		}
	}
	return nil
}

// SeatFor returns the seat that p may answer now, or says why there is none.
// Nobody answers twice, so a person takes the seat that fewest others could.
func (t *Task) SeatFor(p Person) (*Seat, error) {
	if slices.Contains(t.Except, p.ID) {
		return nil, fmt.Errorf("%w: the task must be done by somebody other than %s", ErrNotAllowed, p.ID)
	}
	if !t.Visible(p) {
		return nil, fmt.Errorf("%w: the task is not assigned to %s", ErrNotAllowed, p.ID)
	}
	if err := t.CheckOpen(); err != nil {
		return nil, err
	}
	if t.AnswerOf(p.ID) != nil {
		return nil, fmt.Errorf("%w: %s has already answered", ErrNotAllowed, p.ID)
	}
	var best *Seat
	for _, seat := range t.Awaited() {
		switch {
		case seat.Holder == p.ID && (seat.HandedBy == nil || seat.admits(p)):
			return seat, nil
		case seat.Holder != "" || !seat.admits(p) || !seat.isOnlyFor(p.ID) && t.barred(p.ID):
		case best == nil || seat.isOnlyFor(p.ID) && !best.isOnlyFor(p.ID):
			best = seat
		}
	}
	if best == nil || !best.isOnlyFor(p.ID) && t.reserves(p.ID) {
		return nil, fmt.Errorf("%w: the task is not with %s now; %s", ErrNotAllowed, p.ID, t.whereabouts())
	}
	return best, nil
}

func (t *Task) whereabouts() string {
	if len(t.Awaited()) == 0 {
		return "it waits for a delayed send"
	}
	return "it waits for " + t.WaitsFor().String()
}

func (s *Seat) isOnlyFor(id string) bool {
	return len(s.Groups) == 0 && len(s.Users) == 1 && s.Users[0] == id
}

// reserves reports whether an unanswered seat can be filled by this person alone.
func (t *Task) reserves(id string) bool {
	return slices.ContainsFunc(t.Seats, func(s Seat) bool { return s.By == "" && (s.Holder == id || s.isOnlyFor(id)) })
}

// Visible reports whether p may read the task.
func (t *Task) Visible(p Person) bool {
	return t.Involves(p) || slices.Contains(t.Submitters, p.ID)
}

// Involves reports whether p may read the task for a reason other than having done the one before it.
func (t *Task) Involves(p Person) bool {
	return p.Supervisor || slices.Contains(t.Copied, p.ID) || t.assigns(p)
}

func (t *Task) assigns(p Person) bool {
	return slices.ContainsFunc(t.Seats, func(s Seat) bool { return s.By == p.ID || s.admits(p) && !slices.Contains(t.Except, p.ID) })
}

// Acted reports whether anybody has claimed or answered the task.
func (t *Task) Acted() bool {
	return slices.ContainsFunc(t.Seats, func(s Seat) bool { return s.By != "" || s.Holder != "" })
}

type count struct {
	// done and possible count the first seats that have completed, and that still can or have.
	done, possible int
	addedOpen      bool
	vetoed         bool
}

func (t *Task) count() (c count) {
	for _, seat := range t.Seats {
		answered := seat.By != "" && !seat.Pending
		switch {
		case seat.Added:
			c.addedOpen, c.vetoed = c.addedOpen || !answered, c.vetoed || seat.Rejected
		case seat.Rejected:
		case answered:
			c.done++
			c.possible++
		default:
			c.possible++
		}
	}
	return c
}

// decide closes the task if seat's answer settles it, and otherwise logs that answer.
func (t *Task) decide(seat *Seat, objection string, now machine.Time) {
	c := t.count()
	if c.vetoed || c.possible < t.Need {
		t.Close(machine.Verdict{Kind: machine.WorkRejected, Actor: seat.By, Code: CodeRejected, Reason: objection}, now)
		return
	}
	if seat.Rejected {
		t.note(LogObjected, seat.By, objection)
	} else if len(t.Seats) > 1 {
		t.note(LogSigned, seat.By, "")
	}
	if c.done >= t.Need && !c.addedOpen {
		t.Close(machine.Verdict{Kind: machine.WorkDone, Actor: seat.By}, now)
	} else if t.InTurn {
		t.note(machine.LogOffered, "", "to "+t.WaitsFor().String())
	}
}

// takeBack erases an answer at its sender's wish, and keeps it for them to start from.
func (t *Task) takeBack(seat *Seat) {
	t.dropDraft(seat.By)
	for _, a := range t.Answers {
		if a.By == seat.By && a.Result != nil {
			t.Drafts = append(t.Drafts, a)
		}
	}
	t.erase(seat)
}

func (t *Task) dropDraft(id string) {
	t.Drafts = slices.DeleteFunc(t.Drafts, func(a Answer) bool { return a.By == id })
}

// erase takes a seat's answer back.
func (t *Task) erase(seat *Seat) {
	t.Answers = slices.DeleteFunc(t.Answers, func(a Answer) bool { return a.By == seat.By })
	seat.By, seat.At, seat.Pending, seat.Rejected = "", 0, false, false
}
