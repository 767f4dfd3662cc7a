package web

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

// Placeholder stands for a hidden value.
const Placeholder = "[redacted]"

// What is nested deeper, or has a longer path, is hidden without asking the hook.
// Each field's path repeats its parent's, so the work would grow with the square of the size.
const (
	maxRedactedDepth = 64
	maxRedactedPath  = 2048
)

// Field is admin.Field without the actor.
type Field struct{ Process, Path, Name, Signal, Task string }

// A Redactor stands at one field. Values are as decodeJSON gives them.
type Redactor struct {
	hook func(Field) bool
	Field
	depth int
}

// Redactor stands at the top of a payload of the process.
func (r *Request) Redactor(process string) Redactor {
	return Redactor{hook: r.Actor.Hides, Field: Field{Process: process}}
}

func (d Redactor) hidden() bool {
	return d.hook != nil && (d.depth > maxRedactedDepth || len(d.Path) > maxRedactedPath || d.hook(d.Field))
}

// item stands at any item of a list.
func (d Redactor) item() Redactor {
	d.depth++
	return d
}

func (d Redactor) into(key string) Redactor {
	d.depth++
	if _, err := strconv.Atoi(strings.TrimSpace(key)); err == nil {
		return d
	}
	if d.Name = key; d.Path != "" {
		key = d.Path + "." + key
	}
	d.Path = key
	return d
}

// down follows keys, and stops early at a hidden field.
func (d Redactor) down(keys []string) (at Redactor, depth int) {
	for ; depth < len(keys) && !d.hidden(); depth++ {
		d = d.into(keys[depth])
	}
	return d, depth
}

// At stands at a path of keys with dots between them, or at the hidden field that it leads through.
func (d Redactor) At(path string) Redactor {
	at, _ := d.down(strings.Split(path, "."))
	return at
}

func (d Redactor) mask(value any) any {
	if d.hidden() {
		return Placeholder
	}
	switch v := value.(type) {
	case map[string]any:
		masked := make(map[string]any, len(v))
		for key, member := range v {
			masked[key] = d.into(key).mask(member)
		}
		return masked
	case []any:
		masked := make([]any, len(v))
		for i, item := range v {
			masked[i] = d.item().mask(item)
		}
		return masked
	}
	return value
}

// Document returns data as the actor may see it.
func (d Redactor) Document(data json.RawMessage) json.RawMessage {
	if d.hook == nil || len(data) == 0 {
		return data
	}
	value, err := DecodeJSON(data)
	if err != nil {
		return EncodeJSON(Placeholder)
	}
	return EncodeJSON(d.mask(value))
}

// Entry hides values in an entry's changes.
func (d Redactor) Entry(e *inspect.Entry) {
	if d.hook == nil {
		return
	}
	d.decided(e.Decision)
	for i, change := range e.Changes {
		at, depth := d.down(pointerKeys(change.Path))
		// The keys inside a hidden field are hidden too.
		path := strings.Join(strings.Split(change.Path, "/")[:depth+1], "/")
		e.Changes[i] = orchestrator.Change{Path: path, Value: at.Document(change.Value), Old: at.Document(change.Old)}
	}
}

// History is Entry for a page.
func (d Redactor) History(h inspect.History) {
	for i := range h.Entries {
		d.Entry(&h.Entries[i])
	}
}

// Report hides values in a report's payload, history and signals.
func (d Redactor) Report(report *inspect.Report) {
	report.Instance.Payload = d.Document(report.Instance.Payload)
	d.History(report.History)
	for i, signal := range report.UnconsumedSignals {
		d.Signal = signal.Name
		report.UnconsumedSignals[i].Body = d.Document(signal.Body)
	}
}

// Unmatched hides a label's value if the field that would hold it is hidden, or is not known.
func (d Redactor) Unmatched(s *inspect.UnmatchedSignal) {
	if d.hook != nil && len(s.Paths) == 0 || slices.ContainsFunc(s.Paths, d.hidesLabel) {
		s.Value = Placeholder
	}
	d.Signal = s.Name
	s.Body = d.Document(s.Body)
}
