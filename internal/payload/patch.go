package payload

import (
	"encoding/json"
	"slices"
	"strings"
	"unsafe"

	"github.com/steptable/steptable/internal/text"
)

// Change is one difference between two payloads. It is stored in the step log.
type Change struct {
	// Path is a JSON Pointer; "" is the whole payload.
	Path string `json:"path"`
	// Value is the new value, absent for a removal. An object merges by key
	// into an object that is already there.
	Value json.RawMessage `json:"value,omitempty"`
	// Old is the earlier value, absent if there was none or it was not kept.
	Old json.RawMessage `json:"old,omitempty"`
}

// Patch is what one step or edit changed.
type Patch []Change

// Diff returns the changes from before to after. Both must come from the same
// encoder, because values are compared as bytes.
func Diff(before, after json.RawMessage) Patch {
	return diff(nil, "", view(before), view(after), 0)
}

func diff(patch Patch, path, before, after string, depth int) Patch {
	if before == after {
		return patch
	}
	if !isObject(before) || !isObject(after) {
		return append(patch, Change{Path: path, Value: raw(after), Old: raw(before)})
	}
	if depth > maxDepth {
		// The removal keeps the new object from merging into the old.
		return append(patch, Change{Path: path, Old: raw(before)}, Change{Path: path, Value: raw(after)})
	}
	// While the keys agree, as a struct's do, nothing needs remembering.
	was, is := scan(before), scan(after)
	for {
		wasRest, isRest := was, is
		wasMore, isMore := was.next(), is.next()
		if !wasMore && !isMore {
			return patch
		}
		if wasMore != isMore || was.key != is.key {
			return diffMembers(patch, path, wasRest.rest(), isRest.rest(), depth)
		}
		if was.value != is.value {
			patch = diff(patch, child(path, is.key), was.value, is.value, depth+1)
		}
	}
}

func diffMembers(patch Patch, path string, old, current *object, depth int) Patch {
	for i, m := range current.members {
		previous := ""
		if at := old.find(m.key, i); at >= 0 {
			previous, old.members[at].value = old.members[at].value, ""
		}
		if previous != m.value {
			patch = diff(patch, child(path, m.key), previous, m.value, depth+1)
		}
	}
	for _, m := range old.members {
		if m.value != "" {
			patch = append(patch, Change{Path: child(path, m.key), Old: raw(m.value)})
		}
	}
	return patch
}

// fewChanges is how many are cheaper to look up one by one than to parse the document for.
const fewChanges = 3

// Apply returns doc with the patch's changes, and everything else as it was.
func (p Patch) Apply(doc json.RawMessage) json.RawMessage {
	for len(p) > 0 && len(p) <= fewChanges {
		start, end, found := locate(view(doc), p[0].Path)
		if value := p[0].Value; !found || len(value) == 0 || isObject(view(value)) {
			break
		}
		doc, p = slices.Concat(doc[:start], p[0].Value, doc[end:]), p[1:]
	}
	if len(p) == 0 {
		return doc
	}
	root := &node{value: view(doc)}
	for _, change := range p {
		root.set(change.Path, view(change.Value))
	}
	return root.appendTo(make([]byte, 0, len(doc)+32))
}

// Encode returns p as JSON, as json.Marshal would but with its values as they are.
func (p Patch) Encode() []byte {
	size := 2
	for _, change := range p {
		size += len(`{"path":"","value":,"old":},`) + len(change.Path) + len(change.Value) + len(change.Old)
	}
	out := append(make([]byte, 0, size), '[')
	for i, change := range p {
		if i > 0 {
			out = append(out, ',')
		}
		out = text.AppendJSON(append(out, `{"path":`...), change.Path)
		if len(change.Value) > 0 {
			out = append(append(out, `,"value":`...), change.Value...)
		}
		if len(change.Old) > 0 {
			out = append(append(out, `,"old":`...), change.Old...)
		}
		out = append(out, '}')
	}
	return append(out, ']')
}

// Reverse returns the patch that takes p back. It needs p's Old values.
func (p Patch) Reverse() Patch {
	reversed := make(Patch, 0, len(p))
	for _, change := range slices.Backward(p) {
		reversed = append(reversed, Change{Path: change.Path, Value: change.Old, Old: change.Value})
	}
	return reversed
}

// WithoutOld returns p without its earlier values, which double its size.
func (p Patch) WithoutOld() Patch {
	lean := slices.Clone(p)
	for i := range lean {
		lean[i].Old = nil
	}
	return lean
}

var (
	escaper   = strings.NewReplacer("~", "~0", "/", "~1")
	unescaper = strings.NewReplacer("~1", "/", "~0", "~")
)

// view reads data as a string without copying it, which every step would do five
// times. Nothing that this package returns refers to a view.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

func raw(s string) json.RawMessage {
	if s == "" {
		return nil
	}
	return json.RawMessage(s)
}

// Touches reports whether the patch may change a top-level field.
func (p Patch) Touches(field string) bool { return p.Overlaps(child("", field)) }

// Overlaps reports whether the patch may change the value at a JSON Pointer.
func (p Patch) Overlaps(path string) bool {
	return slices.ContainsFunc(p, func(c Change) bool { return Overlap(c.Path, path) })
}
