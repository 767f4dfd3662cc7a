package task

import (
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
)

// Handover is to whom a seat goes.
type Handover struct {
	// From is the user or group whose seat a supervisor means, or "".
	From string
	To   graph.Assignment
	// Members are the users of To as a directory knows them. It is nil without one.
	Members []Person
}

// Reassign gives a seat to others: p's own or, for a supervisor, anybody's.
// Whoever gives their own seat away cannot take another, as they would have chosen their fellow signer.
func (t *Task) Reassign(p Person, h Handover, now machine.Time) error {
	seat, err := t.seatToMove(p, h.From)
	if err != nil {
		return err
	}
	if err := t.checkNotExcluded(h.To.Users...); err != nil {
		return err
	}
	own, _ := t.SeatFor(p) // a supervisor need have none
	before := *seat
	seat.Assignment, seat.Holder, seat.HandedBy = graph.Assignment{}, "", nil
	taken := len(h.To.Groups) == 0 && !slices.ContainsFunc(h.To.Users, t.canJoin)
	if *seat = before; taken {
		return refuse("%s already has a part in this task, and nobody answers twice", h.To)
	}
	for i := range t.Seats {
		other := &t.Seats[i]
		for _, id := range slices.Concat(other.Passed, other.HandedBy) {
			if other != seat && !p.Supervisor && slices.Contains(h.To.Users, id) {
				return refuse("%s chose another of this task's signers, and so cannot sign it", id)
			}
		}
	}
	if len(seat.Groups) > 0 && !p.Supervisor && !t.FreeReassign {
		err = t.handWithinGroup(p, seat, h)
	} else {
		passed := slices.Concat(seat.Passed, seat.HandedBy)
		if own == seat && !slices.Contains(passed, p.ID) {
			passed = append(passed, p.ID)
		}
		// A lone seat says by itself who may answer, and whoever gets a seat back has not given it away.
		seat.Passed = slices.DeleteFunc(passed, func(id string) bool { return len(t.Seats) == 1 || slices.Contains(h.To.Users, id) })
		seat.Assignment = h.To
		seat.free()
	}
	if err == nil {
		t.note(LogReassigned, p.ID, fmt.Sprintf("from %s to %s", before.Assignment, h.To))
		t.record(LogReassigned, p, h.To.String(), "", now)
	}
	return err
}

// handWithinGroup leaves the seat the group's, so that only a member can ever answer it, and has one colleague hold it.
func (t *Task) handWithinGroup(p Person, seat *Seat, h Handover) error {
	refusal := func(why string) error {
		return fmt.Errorf("%w: this part belongs to %s, and %s; ask a supervisor to reassign it", ErrNotAllowed, seat.Assignment, why)
	}
	switch {
	case len(h.To.Groups) > 0 || len(h.To.Users) != 1:
		return refusal("you can hand it only to one of its members")
	case h.Members != nil && !slices.ContainsFunc(h.Members, seat.admits):
		return refusal(h.To.Users[0] + " is not a member")
	case h.Members == nil && len(t.Seats) > 1 && !slices.Contains(seat.Users, h.To.Users[0]):
		return refusal("there is no directory to tell whether " + h.To.Users[0] + " is a member")
	}
	seat.Holder = h.To.Users[0]
	seat.HandedBy = append(slices.DeleteFunc(seat.HandedBy, func(id string) bool { return id == seat.Holder || id == p.ID }), p.ID)
	return nil
}

func (t *Task) checkNotExcluded(users ...string) error {
	if at := slices.IndexFunc(users, func(user string) bool { return slices.Contains(t.Except, user) }); at >= 0 {
		return refuse("the task must be done by somebody other than %s", users[at])
	}
	return nil
}

func (t *Task) canJoin(id string) bool { return t.AnswerOf(id) == nil && !t.reserves(id) }

func (t *Task) seatToMove(p Person, from string) (*Seat, error) {
	if !p.Supervisor && from != "" && from != p.ID {
		return nil, fmt.Errorf("%w: only a supervisor can reassign another person's part", ErrNotAllowed)
	}
	if own, err := t.SeatFor(p); !p.Supervisor || t.Verdict != nil || err == nil && from == "" {
		return own, err
	}
	var found []*Seat
	for i := range t.Seats {
		s := &t.Seats[i]
		if s.By == "" && from != "" && s.Holder == from {
			return s, nil
		}
		if s.By == "" && (from == "" || slices.Contains(s.Users, from) || slices.Contains(s.Groups, from)) {
			found = append(found, s)
		}
	}
	if len(found) == 0 || from == "" && len(found) > 1 {
		return nil, refuse("say whose part to reassign; %s", t.whereabouts())
	}
	return found[0], nil
}
