package task

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/steptable/steptable/internal/graph"
)

// Pick returns the parts of a document that the paths name, or all of it for no paths.
// A path is keys with dots between them, and passes through lists.
func Pick(document json.RawMessage, paths []string) json.RawMessage {
	if len(paths) == 0 || len(document) == 0 {
		return document
	}
	if picked := pick(document, paths); picked != nil {
		return picked
	}
	return json.RawMessage("{}")
}

// pick returns nil if the value has none of the paths.
func pick(value json.RawMessage, paths []string) json.RawMessage {
	var list []json.RawMessage
	if json.Unmarshal(value, &list) == nil && len(list) > 0 {
		for i, item := range list {
			list[i] = Pick(item, paths)
		}
		return encode(list)
	}
	picked := map[string]json.RawMessage{}
	for key, member := range membersOf(value) {
		var inner []string
		for _, path := range paths {
			if rest, ok := strings.CutPrefix(path, key+"."); ok {
				inner = append(inner, rest)
			}
		}
		if slices.Contains(paths, key) {
			picked[key] = member
		} else if inner != nil {
			if part := pick(member, inner); part != nil {
				picked[key] = part
			}
		}
	}
	if len(picked) == 0 {
		return nil
	}
	return encode(picked)
}

// membersOf returns nil for anything but an object.
func membersOf(value json.RawMessage) (members map[string]json.RawMessage) {
	_ = json.Unmarshal(value, &members)
	return members
}

func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // its parts were read from JSON
	return data
}

// valuesAt returns what a path leads to, with lists flattened.
func valuesAt(value json.RawMessage, path string) (found []json.RawMessage) {
	var list []json.RawMessage
	switch key, rest, _ := strings.Cut(path, "."); {
	case value == nil:
	case json.Unmarshal(value, &list) == nil: // null too
		for _, item := range list {
			found = append(found, valuesAt(item, path)...)
		}
	case path == "":
		found = append(found, value)
	default:
		found = valuesAt(membersOf(value)[key], rest)
	}
	return found
}

// NamesAt returns the texts and numbers at a path of the payload.
func NamesAt(payload json.RawMessage, path string) (names []string) {
	for _, value := range valuesAt(payload, path) {
		var name string
		var number json.Number
		if json.Unmarshal(value, &name) != nil && json.Unmarshal(value, &number) == nil {
			name = number.String()
		}
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Fact is one value of a summary.
type Fact struct {
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// A summary has at most maxFacts values, of at most maxFactLength characters each.
const maxFacts, maxFactLength = 6, 80

// Summarize returns the first value at each of the task's summary paths or, without any, its shortest named fields.
func (t *Task) Summarize(payload json.RawMessage) (facts []Fact) {
	payload = Pick(graph.Visible(payload, t.Frames), t.Show)
	paths := t.Summary
	if len(paths) == 0 {
		paths = t.Show
	}
	if len(paths) == 0 {
		members := membersOf(payload)
		paths = slices.SortedFunc(maps.Keys(members), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
		// A list or an object makes no summary of itself.
		paths = slices.DeleteFunc(paths, func(key string) bool { return members[key][0] == '[' || members[key][0] == '{' })
		paths = paths[:min(len(paths), 4*maxFacts)]
	}
	for _, path := range paths {
		values := valuesAt(payload, path)
		if len(values) == 0 || values[0][0] == '{' || string(values[0]) == `""` || len(facts) == maxFacts {
			continue
		}
		var text string
		if json.Unmarshal(values[0], &text) == nil && utf8.RuneCountInString(text) > maxFactLength {
			values[0] = encode(string([]rune(text)[:maxFactLength]) + "...")
		}
		facts = append(facts, Fact{path, values[0]})
	}
	return facts
}
