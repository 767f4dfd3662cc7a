package tasks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
)

const (
	defaultPage = 50
	maxPage     = 500
)

// Box is one of a person's lists of tasks.
type Box string

// The boxes. Open tasks come oldest first, and the other two newest first.
const (
	// Inbox holds what waits for the person or one of their groups. It is the default.
	Inbox Box = "inbox"
	// Scheduled holds their delayed sends, the soonest first.
	Scheduled Box = "scheduled"
	// Everyone holds all open tasks, and is for supervisors.
	Everyone Box = "everyone"
	// Answered holds what they have completed or rejected.
	Answered Box = "answered"
	// Copied holds what they have been copied in on.
	Copied Box = "copied"
)

// Query asks for a page of tasks. The zero Query is the first page of the inbox.
type Query struct {
	Box Box
	// Station lists that station's tasks, which Inbox and Everyone otherwise leave out.
	Station string
	// After is the Next of the page before.
	After string
	// Limit is 50 unless set, and at most 500.
	Limit int
}

// Page is part of a list.
type Page struct {
	Tasks []Task `json:"tasks"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// List returns a page of the person's tasks. Its cost does not grow with the number of tasks.
func (d *Desk) List(ctx context.Context, query Query) (Page, error) {
	q, err := d.plan(query)
	if err != nil {
		return Page{}, err
	}
	return read(ctx, d, func(tx *store.Tx) (Page, error) {
		listed, err := store.Gather(tx, func(tx *store.Tx) ([]task.Listed, error) { return task.List(tx, q) })
		slices.SortFunc(listed, func(a, b task.Listed) int {
			return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.InstanceID, b.InstanceID), a.Run-b.Run)
		})
		if q.NewestFirst {
			slices.Reverse(listed)
		}
		page := Page{Tasks: []Task{}}
		if len(listed) >= q.Limit {
			listed = listed[:q.Limit-1]
			last := listed[len(listed)-1]
			page.Next = fmt.Sprintf("%d_%s", last.At, ID(last.InstanceID, last.Run))
		}
		// A group's part may have been handed to somebody who turns out not to be a member.
		listed = slices.DeleteFunc(listed, func(l task.Listed) bool { return !l.Involves(d.person) })
		if err != nil || len(listed) == 0 {
			return page, err
		}
		page.Tasks, err = d.rows(tx, listed)
		return page, err
	})
}

// rows adds to each task its summary, and how its instance stands.
func (d *Desk) rows(tx *store.Tx, listed []task.Listed) ([]Task, error) {
	ids, standings := make([]string, len(listed)), map[string]task.Standing{}
	for i, l := range listed {
		ids[i] = l.InstanceID
	}
	found, err := store.Gather(tx, func(tx *store.Tx) ([]task.Standing, error) { return task.Standings(tx, ids) })
	for _, standing := range found {
		standings[standing.ID] = standing
	}
	rows := make([]Task, len(listed))
	for i := range listed {
		t, standing := &listed[i].Task, standings[ids[i]]
		if t.Verdict == nil && standing.Payload != nil {
			t.Facts = t.Summarize(standing.Payload)
		}
		rows[i] = d.view(t)
		rows[i].InstanceStatus = orchestrator.Status(standing.Status)
		for _, fact := range t.Facts {
			rows[i].Summary = append(rows[i].Summary, Fact{fact.Path, fact.Value, t.Fields[fact.Path]})
		}
	}
	return rows, err
}

func (d *Desk) plan(query Query) (q task.Query, err error) {
	if query.Limit < 0 || query.Limit > maxPage {
		return q, text.Invalid("Query.Limit is %d; choose from 1 to %d", query.Limit, maxPage)
	}
	// One more than a page shows whether there is a next.
	q = task.Query{Readers: d.person.Readers(), User: d.person.ID, List: task.InboxList, Limit: cmp.Or(query.Limit, defaultPage) + 1}
	switch query.Box {
	case "", Inbox:
	case Everyone:
		if q.Readers = []string{task.Supervisors}; !d.person.Supervisor {
			return q, fmt.Errorf("%w: only a supervisor can list everyone's tasks", ErrNotAllowed)
		}
	case Scheduled:
		q.List = task.ScheduledList
	case Answered:
		q.List, q.NewestFirst = task.AnsweredList, true
	case Copied:
		q.List, q.NewestFirst = task.CopiedList, true
	default:
		return q, text.Invalid("there is no box %q; use inbox, scheduled, answered, copied or everyone", text.Cut(string(query.Box), 64))
	}
	if query.Station != "" {
		if q.List != task.InboxList {
			return q, text.Invalid("the box %q is not kept by station; leave Station empty", query.Box)
		}
		q.List, err = task.StationList+query.Station, text.CheckName("the station", query.Station)
	}
	if query.After != "" && err == nil {
		q.After, err = parseCursor(query.After)
	}
	return q, err
}

func parseCursor(cursor string) (task.Position, error) {
	micros, id, _ := strings.Cut(cursor, "_")
	at, badTime := strconv.ParseUint(micros, 10, 58)
	workID, badID := task.ParseID(id)
	if badTime != nil || badID != nil {
		return task.Position{}, text.Invalid("Query.After is not the Next of an earlier page")
	}
	return task.Position{At: machine.Time(at), ID: workID}, nil
}

// OfInstance returns those of an instance's latest 1,000 tasks, open or closed,
// that the person may read, oldest first.
func (d *Desk) OfInstance(ctx context.Context, instanceID string) ([]Task, error) {
	if _, err := task.ParseID(ID(instanceID, 1)); err != nil {
		return nil, text.Invalid("%q is not an instance id, which is a UUID", text.Cut(instanceID, 64))
	}
	all, err := read(ctx, d.at(instanceID), func(tx *store.Tx) ([]*task.Task, error) { return task.OfInstance(tx, instanceID) })
	var visible []Task
	for _, t := range slices.Backward(all) {
		if t.Visible(d.person) {
			visible = append(visible, d.view(t))
		}
	}
	return visible, err
}
