package task

import (
	"slices"

	"github.com/steptable/steptable/internal/machine"
)

// The lists that a task can be in. A station's is StationList and its name.
const (
	InboxList     = "inbox"
	CopiedList    = "copied"
	ScheduledList = "scheduled"
	AnsweredList  = "answered"
	StationList   = "station:"
)

// The readers of a list that are neither a user nor a group.
const (
	anyone = "anyone"
	// Supervisors is the reader of every open task.
	Supervisors = "supervisors"
)

// Listing puts a task in one reader's list.
type Listing struct {
	Reader, List string
	At           machine.Time
	HiddenFrom   []string
}

// Readers returns the readers whose lists make up p's.
func (p Person) Readers() []string {
	readers := []string{"user:" + p.ID, anyone}
	for _, group := range p.Groups {
		readers = append(readers, "group:"+group)
	}
	return readers
}

// Listings returns every list that the task belongs in now.
func (t *Task) Listings() []Listing {
	var all []Listing
	add := func(reader, list string, at machine.Time, hiddenFrom []string) {
		if !slices.ContainsFunc(all, func(l Listing) bool { return l.Reader == reader && l.List == list }) {
			all = append(all, Listing{reader, list, at, hiddenFrom})
		}
	}
	for _, reader := range t.copyReaders() {
		add(reader, CopiedList, t.Opened, nil)
	}
	var answered []string
	for _, seat := range t.Seats {
		if seat.By == "" {
			continue
		}
		answered = append(answered, seat.By)
		if seat.Pending {
			add("user:"+seat.By, ScheduledList, seat.At, nil)
		} else {
			add("user:"+seat.By, AnsweredList, seat.At, nil)
		}
	}
	list := InboxList
	if t.Station != "" {
		list = StationList + t.Station
	}
	if t.Verdict == nil {
		add(Supervisors, list, t.Opened, nil)
	}
	to := t.WaitsFor()
	for _, user := range to.Users {
		if !t.barred(user) || t.reserves(user) {
			add("user:"+user, list, t.Opened, slices.Concat(answered, t.Except))
		}
	}
	answered = slices.Concat(answered, t.barredPeople())
	for _, group := range to.Groups {
		add("group:"+group, list, t.Opened, answered)
	}
	if slices.ContainsFunc(t.Awaited(), func(s *Seat) bool { return s.Len() == 0 && s.Holder == "" }) {
		add(anyone, list, t.Opened, answered)
	}
	return all
}
