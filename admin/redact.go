package admin

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

// placeholder stands for a hidden value.
const placeholder = "[redacted]"

// What is nested deeper, or has a longer path, is hidden without asking the hook.
// Each field's path repeats its parent's, so the work would grow with the square of the size.
const (
	maxRedactedDepth = 64
	maxRedactedPath  = 2048
)

// Field is a part of a payload, a signal's body or a task's result that is about to be shown.
type Field struct {
	Actor   Actor
	Process string
	// Path is the keys that lead to the field, with dots between them. Places in
	// lists, and keys that are whole numbers, are left out: "items.card.number".
	// The whole document has the path "".
	Path string
	// Name is the last key of Path.
	Name string
	// Signal is the signal's name if the field is in its body, and "" in a payload.
	Signal string
	// Task is the step's name if the field is in the result of a task, and "" in a payload.
	Task string
}

// A redactor stands at one field. Values are as decodeJSON gives them.
type redactor struct {
	hook func(Field) bool
	Field
	depth int
}

func (r *request) redactor(process string) redactor {
	return redactor{hook: r.console.config.Redact, Field: Field{Actor: r.actor, Process: process}}
}

func (d redactor) hidden() bool {
	return d.hook != nil && (d.depth > maxRedactedDepth || len(d.Path) > maxRedactedPath || d.hook(d.Field))
}

// item stands at any item of a list.
func (d redactor) item() redactor {
	d.depth++
	return d
}

func (d redactor) into(key string) redactor {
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
func (d redactor) down(keys []string) (at redactor, depth int) {
	for ; depth < len(keys) && !d.hidden(); depth++ {
		d = d.into(keys[depth])
	}
	return d, depth
}

func (d redactor) mask(value any) any {
	if d.hidden() {
		return placeholder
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

// document returns data as the actor may see it.
func (d redactor) document(data json.RawMessage) json.RawMessage {
	if d.hook == nil || len(data) == 0 {
		return data
	}
	value, err := decodeJSON(data)
	if err != nil {
		return encodeJSON(placeholder)
	}
	return encodeJSON(d.mask(value))
}

func (d redactor) entry(e *inspect.Entry) {
	if d.hook == nil {
		return
	}
	for i, change := range e.Changes {
		at, depth := d.down(pointerKeys(change.Path))
		// The keys inside a hidden field are hidden too.
		path := strings.Join(strings.Split(change.Path, "/")[:depth+1], "/")
		e.Changes[i] = orchestrator.Change{Path: path, Value: at.document(change.Value), Old: at.document(change.Old)}
	}
}

func (d redactor) history(h inspect.History) {
	for i := range h.Entries {
		d.entry(&h.Entries[i])
	}
}

func (d redactor) report(report *inspect.Report) {
	report.Instance.Payload = d.document(report.Instance.Payload)
	d.history(report.History)
	for i, signal := range report.UnconsumedSignals {
		d.Signal = signal.Name
		report.UnconsumedSignals[i].Body = d.document(signal.Body)
	}
}

// checkFilter refuses a search that would let the actor test guesses at a hidden value.
func (d redactor) checkFilter(f orchestrator.Filter) error {
	switch at, _ := d.down(strings.Split(f.PayloadField, ".")); {
	case d.hook == nil || f.PayloadField == "":
		return nil
	case f.Process == "":
		return invalid("choose a process to search by a payload field")
	case at.hidden():
		return invalid("the field %q is hidden from you, so you cannot search by it", f.PayloadField)
	case strings.HasPrefix(f.PayloadValue, "{") || strings.HasPrefix(f.PayloadValue, "["):
		return invalid("search by a single value, not by an object or a list")
	}
	return nil
}
