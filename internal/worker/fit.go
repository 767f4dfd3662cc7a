package worker

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// CheckPayload refuses a payload that does not fit its process's type or, if this binary lacks that, its stored shape.
func (w *Worker) CheckPayload(tx *store.Tx, process string, data json.RawMessage) error {
	if types := w.Types(process); types.Payload != nil {
		return unfit("the payload", types.CheckPayload(data))
	}
	shapes, err := tx.CurrentShapes(process)
	if err != nil {
		return err
	}
	return unfit("the payload does not fit:", shapes.Payload.Check(data))
}

// CheckBody is CheckPayload for the body of a signal or question.
func (w *Worker) CheckBody(tx *store.Tx, process, signal string, data json.RawMessage) error {
	if types := w.Types(process); types.Payload != nil {
		return unfit("the body", types.CheckBody(signal, data))
	}
	shapes, err := tx.CurrentShapes(process)
	if err != nil {
		return err
	}
	for _, shape := range shapes.Bodies[signal] {
		if err = shape.Check(data); err == nil {
			break
		}
	}
	return unfit("the body does not fit:", err)
}

func unfit(what string, err error) error {
	if err == nil {
		return nil
	}
	return text.Invalid("%s %w", what, err)
}

func (c *catalog) types(process string) *handler.Types {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if own := c.own[process]; own.Program != nil {
		return &own.Types
	}
	return new(handler.Types)
}

// register stores a program's graph with the shapes of its types.
func register(tx *store.Tx, program *handler.Program) (*store.Version, error) {
	version, err := tx.Register(program.Graph)
	if err != nil {
		return nil, err
	}
	shapes := store.Shapes{Payload: payload.ShapeOf(program.Types.Payload), Bodies: map[string][]*payload.Shape{}}
	for name, types := range program.Types.Bodies {
		for _, t := range types {
			shapes.Bodies[name] = append(shapes.Bodies[name], payload.ShapeOf(t))
		}
	}
	return version, tx.SetShapes(version.VersionID, shapes)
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
