package tasks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
)

// EventKind says what a person did.
type EventKind string

// The kinds of [Event].
const (
	EventAnswered    EventKind = "ANSWERED"
	EventRejected    EventKind = "REJECTED"
	EventCommented   EventKind = task.LogCommented
	EventReturned    EventKind = task.LogReturned
	EventWithdrawn   EventKind = task.LogWithdrawn
	EventNudged      EventKind = task.LogNudged
	EventReassigned  EventKind = task.LogReassigned
	EventSignerAdded EventKind = task.LogSignerAdded
	EventCopied      EventKind = task.LogCopied
)

// Event is something that a person did to one of an instance's tasks.
type Event struct {
	Kind EventKind `json:"kind"`
	By   string    `json:"by"`
	At   time.Time `json:"at"`
	// Step and Title are those of the task.
	Step  string `json:"step"`
	Title string `json:"title"`
	// Text is the comment or the reason, and To the people or the task that the event was directed at.
	Text string `json:"text,omitempty"`
	To   string `json:"to,omitempty"`
	// Result is an answer, and Previous the one that it replaces from an earlier round.
	Result   json.RawMessage `json:"result,omitempty"`
	Previous json.RawMessage `json:"previous,omitempty"`
}

// Thread is the conversation about one request.
type Thread struct {
	// Events are in order of time.
	Events []Event `json:"events"`
	// Forms has the JSON Schema of each step that has an answer among the events.
	Forms map[string]json.RawMessage `json:"forms"`
	// Own is the person's last answer in an earlier round of this task.
	Own json.RawMessage `json:"own,omitempty"`
}

// Thread returns what people have said and answered in this task, in the tasks
// that ended before it opened, and in any other that the person may read, among
// the instance's latest 100. Of other steps' answers it has only the fields that this step shows.
func (d *Desk) Thread(ctx context.Context, id string) (Thread, error) {
	return readTask(ctx, d, id, d.thread)
}

func (d *Desk) thread(s *subject) (Thread, error) {
	thread := Thread{Events: []Event{}, Forms: map[string]json.RawMessage{}}
	own, err := d.ownTask(s)
	if err != nil {
		return thread, err
	}
	all, err := task.Whole(s.tx, s.InstanceID)
	// previous has the last answer at each step, by its sender and, under "", by whoever answered alone.
	previous := map[[2]string]json.RawMessage{}
	for _, t := range slices.Backward(all) {
		if t.Run == s.Run {
			t = s.Task
		}
		if before := t.Run < own.Run && t.Verdict != nil && t.Closed <= own.Opened; !before && !t.Visible(d.person) {
			continue
		}
		events := d.eventsOf(own, t, s.now)
		for i, e := range events {
			if e.Result == nil {
				continue
			}
			if e.By == d.person.ID && t.Run < s.Run && t.Step == s.Step && slices.Equal(t.Passes, s.Passes) {
				thread.Own = e.Result
			}
			sender := [2]string{fmt.Sprint(t.Passes, t.Step), e.By}
			if len(t.Seats) == 1 {
				sender[1] = ""
			}
			events[i].Previous, previous[sender] = previous[sender], e.Result
			if n := s.instance.Graph.Node(t.Step); n != nil && n.Work != nil && n.Work.Form != nil {
				thread.Forms[t.Step] = slices.Clone(n.Work.Form)
			}
		}
		thread.Events = append(thread.Events, events...)
	}
	slices.SortStableFunc(thread.Events, func(a, b Event) int { return a.At.Compare(b.At) })
	// One withdrawal closes every task that came of the answer.
	thread.Events = slices.CompactFunc(thread.Events, func(a, b Event) bool {
		return a.Kind == EventWithdrawn && b.Kind == EventWithdrawn && a.By == b.By && a.At.Equal(b.At) && a.Step != b.Step
	})
	return thread, err
}

func (d *Desk) eventsOf(own, t *task.Task, now machine.Time) (events []Event) {
	for _, c := range t.Comments {
		events = append(events, *eventOf(t, &task.Event{Comment: c, Outcome: task.LogCommented}))
	}
	for _, e := range t.Events {
		events = append(events, *eventOf(t, &e))
	}
	for _, a := range t.Answers {
		e := Event{Kind: EventAnswered, By: a.By, At: a.At.Std(), Step: t.Step, Title: t.Title, Text: a.Objection, Result: d.resultFor(own, t, a)}
		if a.Result == nil {
			e.Kind = EventRejected
		}
		if a.At <= now {
			events = append(events, e)
		}
	}
	if t.Status() == string(Returned) {
		events = append(events, *eventOf(t, t.Ending()))
	}
	return events
}

func eventOf(t *task.Task, e *task.Event) *Event {
	if e == nil {
		return nil
	}
	return &Event{Kind: EventKind(e.Outcome), By: e.By, At: e.At.Std(), Step: t.Step, Title: t.Title, Text: e.Text, To: e.To}
}

// ownTask returns the task that decides what the person sees of the instance:
// s or, if they may read s only for having done the task before it, that one.
func (d *Desk) ownTask(s *subject) (*task.Task, error) {
	if s.Involves(d.person) {
		return s.Task, nil
	}
	earlier, err := task.Earlier(s.tx, task.ID{InstanceID: s.InstanceID, Run: s.Run})
	if at := slices.IndexFunc(earlier, func(t *task.Task) bool { return t.AnswerOf(d.person.ID) != nil }); at >= 0 {
		return earlier[at], err
	}
	if err == nil {
		err = ErrNotAllowed
	}
	return nil, err
}

// resultFor returns an answer to t as the people of own see it.
func (d *Desk) resultFor(own, t *task.Task, a task.Answer) json.RawMessage {
	if d.person.Supervisor || t.Step == own.Step || a.By == d.person.ID {
		return a.Result
	}
	return task.Pick(a.Result, own.Show)
}

// payloadAt returns the payload as the people of own see it.
func (d *Desk) payloadAt(s *subject, own *task.Task) (document json.RawMessage, err error) {
	seq := own.Seq
	if own.Verdict != nil && seq == 0 { // the first release closed it
		if seq, err = task.OfferedSeq(s.tx, task.ID{InstanceID: own.InstanceID, Run: own.Run}); err != nil {
			return nil, err
		}
	}
	if own.Verdict != nil {
		document, err = replay(s.tx, own.InstanceID, seq)
	} else if document = s.instance.Payload; document == nil {
		document, err = s.tx.Payload(own.InstanceID)
	}
	if document = graph.Visible(document, own.Frames); d.person.Supervisor {
		return document, err
	}
	return task.Pick(document, own.Show), err
}

func replay(tx *store.Tx, instanceID string, seq int) (json.RawMessage, error) {
	document := json.RawMessage("null")
	err := tx.EachEntry(instanceID, 0, seq, func(e machine.Entry) { document = e.Change.Apply(document) })
	return document, err
}
