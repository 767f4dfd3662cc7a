package worker

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/text"
)

// CheckPayload refuses a payload that does not fit its process's type, if this binary has that.
func (w *Worker) CheckPayload(process string, data json.RawMessage) error {
	if err := w.catalog.types(process).CheckPayload(data); err != nil {
		return text.Invalid("the payload %w", err)
	}
	return nil
}

// CheckBody refuses the body of a signal or question that does not fit its type, if this binary has that.
func (w *Worker) CheckBody(process, signal string, data json.RawMessage) error {
	if err := w.catalog.types(process).CheckBody(signal, data); err != nil {
		return text.Invalid("the body of %q %w", signal, err)
	}
	return nil
}

func (c *catalog) types(process string) *handler.Types {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if own := c.own[process]; own.Program != nil {
		return &own.Types
	}
	return new(handler.Types)
}

// SetFields returns the change that makes each member of an object a field of
// the payload, replacing it whole, and then removes some.
func (w *Worker) SetFields(process string, data, object json.RawMessage, removed ...string) (payload.Patch, error) {
	var given, fields map[string]json.RawMessage
	if err := json.Unmarshal(object, &given); err != nil || len(given)+len(removed) == 0 {
		return nil, err
	}
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, fmt.Errorf("the result has fields, but the payload is not an object that could hold them: %w", err)
	}
	replaced, written := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	for n, name := range append(slices.Sorted(maps.Keys(given)), removed...) {
		for _, key := range payload.Spellings(fields, name, w.catalog.distinguishes(process)) {
			if fields[key] != nil {
				replaced[key] = fields[key]
			}
			if written[key] = given[name]; n >= len(given) {
				delete(written, key)
			}
		}
	}
	before, err := json.Marshal(replaced)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(written)
	return payload.Diff(before, after), err
}
