package audit

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// checkHistory replays the log, with a second implementation of its changes.
func (c *sagaCheck) checkHistory(i *Instance) {
	var rebuilt, stored any
	completed := map[int]bool{}
	for n, row := range i.Log {
		if row.Seq != n+1 {
			c.fail(History, "entry %d of instance %s is numbered %d", n+1, i.ID, row.Seq)
			return
		}
		if row.Outcome == "OK" {
			if completed[row.Run] {
				c.fail(History, "run %d, of %q, completed twice", row.Run, row.Step)
			}
			completed[row.Run] = true
		}
		if row.Change == nil {
			continue
		}
		var changes []struct {
			Path  string
			Value json.RawMessage
		}
		if err := json.Unmarshal(row.Change, &changes); err != nil {
			c.fail(History, "entry %d of instance %s: %v", row.Seq, i.ID, err)
		}
		for _, change := range changes {
			rebuilt = put(rebuilt, strings.Split(change.Path, "/")[1:], change.Value)
		}
	}
	if i.final() && !slices.ContainsFunc(i.Log, func(row LogRow) bool { return row.Outcome == "FINISHED" }) {
		c.fail(History, "the log of instance %s stops short of its end", i.ID)
	}
	if err := json.Unmarshal(i.Payload, &stored); err != nil || !reflect.DeepEqual(rebuilt, stored) {
		c.fail(History, "the log of instance %s gives %v, and the payload is %v", i.ID, rebuilt, stored)
	}
}

// put sets, or with no value removes, what is at a path. The saga's keys need no escaping.
func put(doc any, path []string, value json.RawMessage) any {
	if len(path) == 0 {
		var decoded any
		_ = json.Unmarshal(value, &decoded) // it was cut from valid JSON
		return merge(doc, decoded)
	}
	object, ok := doc.(map[string]any)
	if !ok {
		object = map[string]any{}
	}
	if len(path) == 1 && value == nil {
		delete(object, path[0])
	} else {
		object[path[0]] = put(object[path[0]], path[1:], value)
	}
	return object
}

func merge(old, value any) any {
	into, wasObject := old.(map[string]any)
	from, isObject := value.(map[string]any)
	if !wasObject || !isObject {
		return value
	}
	for key, member := range from {
		into[key] = merge(into[key], member)
	}
	return into
}

// checkEdits looks for fields that the workers' payload type does not have.
func (c *sagaCheck) checkEdits() {
	if len(c.Edits) == 0 {
		return
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(c.Roots[0].Payload, &fields) // an unreadable payload has been reported
	for _, field := range c.Edits {
		if fields[field] == nil {
			c.fail(History, "the accepted edit %q is gone", field)
		}
	}
}

// checkLoggedUndo wants completed steps undone last first, after those whose outcome is unknown.
func (c *sagaCheck) checkLoggedUndo(i *Instance) {
	var completed, undone []string
	for _, row := range i.Log {
		switch row.Outcome {
		case "OK":
			completed = append(completed, row.Step)
		case compensated:
			undone = append(undone, row.Step)
		}
	}
	previous := len(completed) + 1
	for _, step := range undone {
		place := slices.Index(completed, step)
		if place < 0 {
			place = len(completed)
		}
		if place > previous || place == previous && place < len(completed) {
			c.fail(UndoOrder, "the log has %q completed and %q undone", completed, undone)
			return
		}
		previous = place
	}
}

// checkLedgerUndo asks the same of the order in which reversals arrived.
func (c *sagaCheck) checkLedgerUndo() {
	for _, earlier := range c.Entries {
		for _, later := range c.Entries {
			if earlier.Stage < later.Stage && earlier.Reversed > 0 && earlier.Reversed < later.Reversed {
				c.fail(UndoOrder, "the ledger saw %q reversed before %q", earlier.Step, later.Step)
				return
			}
		}
	}
}
