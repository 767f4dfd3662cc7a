package task

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/steptable/steptable/internal/machine"
)

// maxReminders keeps a forgotten task from filling the log.
const maxReminders = 30

func (t *Task) nextReminder() machine.Time {
	if t.Remind <= 0 || t.Reminded >= maxReminders {
		return 0
	}
	return t.Opened.Add(t.Remind * time.Duration(t.Reminded+1))
}

// remind nudges once, however many reminders have come due.
func (t *Task) remind(now machine.Time) {
	if t.Reminded = max(t.Reminded+1, int(now.Sub(t.Opened)/t.Remind)); len(t.Awaited()) > 0 {
		t.Nudged = &Event{Comment: Comment{At: now}, Outcome: LogNudged}
		t.note(LogNudged, "", "a reminder; "+t.whereabouts())
	}
}

// CloseAsCopy ends a task that only tells its people.
func (t *Task) CloseAsCopy(now machine.Time) {
	t.IsCopy = true
	t.note(LogCopied, "", t.Seats[0].String())
	t.Close(machine.Verdict{Kind: machine.WorkDone}, now)
}

// copyReaders are those in whose list of copies the task is.
func (t *Task) copyReaders() (readers []string) {
	for _, user := range t.Copied {
		readers = append(readers, "user:"+user)
	}
	if t.IsCopy {
		for _, user := range t.Seats[0].Users {
			readers = append(readers, "user:"+user)
		}
		for _, group := range t.Seats[0].Groups {
			readers = append(readers, "group:"+group)
		}
	}
	return readers
}

// describedFacts is how many of a request's fields make a summary.
const describedFacts = 4

// Describe gives the summary its fields' schemas from the payload's form. A task that names no summary gets the first short fields.
func (t *Task) Describe(payloadForm json.RawMessage) {
	chosen := len(t.Summary)+len(t.Show) > 0
	t.Fields = map[string]json.RawMessage{}
	gjson.GetBytes(payloadForm, "properties").ForEach(func(key, field gjson.Result) bool {
		kind := field.Get("type").Str
		if !chosen && len(t.Summary) < describedFacts && kind != "array" && kind != "object" && field.Get("maxLength").Int() <= 200 {
			t.Summary = append(t.Summary, key.Str)
		}
		if slices.Contains(t.Summary, key.Str) {
			t.Fields[key.Str] = json.RawMessage(field.Raw)
		}
		return true
	})
}
