package bpmn

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/text"
)

const skeleton = `<bpmn:definitions xmlns:bpmn="http://www.omg.org/spec/BPMN/20100524/MODEL" id="Definitions" targetNamespace="https://github.com/steptable/steptable/designer">` +
	`<bpmn:process id="_" isExecutable="true"><bpmn:startEvent id="Start"/><bpmn:endEvent id="End"/>` +
	`<bpmn:sequenceFlow id="Start_out" sourceRef="Start" targetRef="End"/></bpmn:process></bpmn:definitions>`

// Write returns a flow as a BPMN file with a layout. For a flow that was read from
// another tool's file, source is that file: only what has been edited changes in it.
func Write(f *flow.Flow, source []byte) ([]byte, error) {
	file := source
	if file == nil {
		file = []byte(skeleton)
	}
	r, err := read(file)
	if err != nil {
		return nil, err
	}
	old := r.flow
	if source != nil && sameJSON(f, old) {
		return source, nil
	}
	if source != nil && f.Key != old.Key {
		return nil, text.Invalid("the file is of the process %q, not of %q", old.Key, f.Key)
	}
	r.applyProcess(old, f)
	switch {
	case source != nil && shapeOf(f) == shapeOf(old):
		if len(f.Form) > 0 {
			r.applyRequest(r.byID[flow.RequestStep], f)
		}
		for c := range f.All() {
			r.applyInPlace(c)
		}
	case old.Locked != "":
		return nil, text.Invalid("the shape of this flow is locked, because %s", old.Locked)
	default:
		if err := r.rebuild(f); err != nil {
			return nil, err
		}
	}
	return r.bytes(), nil
}

// IsOwn reports whether a file holds nothing but its flow, which then needs no source.
func IsOwn(f *flow.Flow, file []byte) bool {
	written, err := Write(f, nil)
	return err == nil && f.Locked == "" && bytes.Equal(written, file)
}

func sameJSON(a, b *flow.Flow) bool {
	first, _ := json.Marshal(a) // a flow holds only text, numbers and booleans
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// shapeOf sums up all that decides which elements a file has, and how they are connected.
func shapeOf(f *flow.Flow) string {
	var s strings.Builder
	fmt.Fprintln(&s, len(f.Form) > 0, len(f.Cards))
	for c := range f.All() {
		fmt.Fprintln(&s, c.ID, c.Kind, c.Deadline != "", c.Undo != flow.Action{})
		for _, b := range c.Branches {
			fmt.Fprintln(&s, b.ID, b.Otherwise, len(b.Cards))
		}
	}
	return s.String()
}

func (r *reading) applyProcess(old, f *flow.Flow) {
	if r.set(r.process, "id", f.Key); old.Name != f.Name {
		r.set(r.process, "name", f.Name)
	}
	r.describe(r.process, old.Description, f.Description)
	if old.Prefix != f.Prefix || !slices.Equal(old.Starters, f.Starters) {
		r.process.remove("steptable:request")
		r.setNames(r.extend(r.process, "steptable:request", "prefix", f.Prefix), f.Starters)
	}
}

func (r *reading) applyRequest(e *element, f *flow.Flow) {
	old, form := r.flow.Form, f.Form
	if f.Locked == "" {
		r.set(e, "steptable:clears", strings.Join(skippable(f), ","))
	}
	if len(old) == 0 {
		r.set(e, "name", "Request", "camunda:assignee", "${"+flow.Requester+"}", "steptable:rework", "true")
	}
	if !sameFields(old, form) {
		r.setForm(e, form, false)
	}
}

// skippable lists the variables that the branches of conditions set. A reworked request
// may take another branch, and must not then be judged by what the first one left.
func skippable(f *flow.Flow) (keys []string) {
	for c := range f.All() {
		for _, b := range c.Branches {
			for inner := range (&flow.Flow{Cards: b.Cards}).All() {
				for _, field := range append(slices.Clip(inner.Fields), flow.Field{Key: inner.Result}) {
					if c.Kind == flow.Condition && field.Key != "" && !slices.Contains(keys, field.Key) {
						keys = append(keys, field.Key)
					}
				}
			}
		}
	}
	return keys
}

func (r *reading) applyInPlace(c *flow.Card) {
	old := r.cards[c.ID]
	r.apply(r.byID[c.ID], old, c)
	for _, b := range c.Branches {
		r.applyBranch(r.byID[b.ID], c, b)
	}
	r.applyAttachments(r.byID[c.ID+deadlineID], r.byID[c.ID+undoerID], old, c)
}

func (r *reading) applyAttachments(timer, undoer *element, old, c *flow.Card) {
	if c.Deadline != "" && c.Deadline != old.Deadline {
		timer.remove("timerEventDefinition")
		r.timer(timer, c.Deadline, "")
	}
	if c.Undo != (flow.Action{}) && c.Undo != old.Undo {
		r.setAction(undoer, c.Undo)
	}
}

func (r *reading) applyBranch(way *element, c *flow.Card, b *flow.Branch) {
	old := r.branches[b.ID]
	if old == nil {
		old = new(flow.Branch)
	}
	if old.Name != b.Name {
		r.set(way, "name", b.Name)
	}
	if c.Kind != flow.Condition || old.Test() == b.Test() {
		return
	}
	// An edited expression keeps the language that its element names.
	if condition := way.child("conditionExpression"); condition != nil && b.Expression != "" && old.Expression != "" {
		condition.setText(b.Expression)
	} else if way.remove("conditionExpression"); b.Test() != "" {
		way.add(r.expression("conditionExpression", b.Test()))
	}
}

// Owner returns the id of the card, the branch or the request that an element of a written file belongs to, or "".
func Owner(f *flow.Flow, element string) string {
	owners := []string{flow.RequestStep}
	for c := range f.All() {
		owners = append(owners, c.ID)
		for _, b := range c.Branches {
			owners = append(owners, b.ID)
		}
	}
	for id := element; ; id = id[:strings.LastIndexByte(id, '_')] {
		if slices.Contains(owners, id) {
			return id
		}
		if !strings.Contains(id, "_") {
			return ""
		}
	}
}
