package payload

import (
	"encoding/json"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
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
	return diff(nil, "", view(before), view(after))
}

func diff(patch Patch, path, before, after string) Patch {
	if before == after {
		return patch
	}
	if !isObject(before) || !isObject(after) {
		return append(patch, Change{Path: path, Value: raw(after), Old: raw(before)})
	}
	old := parseObject(before)
	for i, m := range parseObject(after).members {
		previous := ""
		if at := old.find(m.key, i); at >= 0 {
			previous, old.members[at].value = old.members[at].value, ""
		}
		if previous != m.value {
			patch = diff(patch, path+"/"+escaper.Replace(m.key), previous, m.value)
		}
	}
	for _, m := range old.members {
		if m.value != "" {
			patch = append(patch, Change{Path: path + "/" + escaper.Replace(m.key), Old: raw(m.value)})
		}
	}
	return patch
}

// Apply returns doc with the patch's changes, and everything else as it was.
func (p Patch) Apply(doc json.RawMessage) json.RawMessage {
	if len(p) == 0 {
		return doc
	}
	root := &node{value: view(doc)}
	for _, change := range p {
		root.set(change.Path, view(change.Value))
	}
	return root.appendTo(make([]byte, 0, len(doc)+32))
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

func isObject(s string) bool { return strings.HasPrefix(strings.TrimLeft(s, " \t\r\n"), "{") }

// node is a JSON value that stays text until a change reaches inside it, which
// keeps numbers exact and untouched parts free.
type node struct {
	key, quotedKey string
	value          string // "" once removed
	object         *object
}

type object struct {
	members []node
	byKey   map[string]int // built when a linear search would be slow
}

func parseObject(s string) *object {
	o := &object{members: make([]node, 0, 4)}
	if isObject(s) {
		gjson.Parse(s).ForEach(func(key, value gjson.Result) bool {
			o.members = append(o.members, node{key: key.Str, quotedKey: key.Raw, value: value.Raw})
			return true
		})
	}
	return o
}

// find returns the position of key, or -1. It looks at guess first.
func (o *object) find(key string, guess int) int {
	if guess < len(o.members) && o.members[guess].key == key {
		return guess
	}
	if len(o.members) <= 16 {
		return slices.IndexFunc(o.members, func(m node) bool { return m.key == key })
	}
	if o.byKey == nil {
		o.byKey = make(map[string]int, len(o.members))
		for i, m := range o.members {
			o.byKey[m.key] = i
		}
	}
	if at, ok := o.byKey[key]; ok {
		return at
	}
	return -1
}

func (n *node) isObject() bool { return n.object != nil || isObject(n.value) }

// member returns n's member key, making n an object and adding the key as needed.
func (n *node) member(key string) *node {
	if n.object == nil {
		n.object = parseObject(n.value)
	}
	o := n.object
	at := o.find(key, 0)
	if at < 0 {
		quoted, _ := json.Marshal(key) // a string always encodes
		at = len(o.members)
		o.members = append(o.members, node{key: key, quotedKey: string(quoted)})
		if o.byKey != nil {
			o.byKey[key] = at
		}
	}
	return &o.members[at]
}

func (n *node) set(path, value string) {
	switch {
	case path != "":
		if value == "" && !n.isObject() {
			return
		}
		key, rest := path[1:], ""
		if slash := strings.IndexByte(key, '/'); slash >= 0 {
			key, rest = key[:slash], key[slash:]
		}
		n.member(unescaper.Replace(key)).set(rest, value)
	case isObject(value) && n.isObject():
		for _, m := range parseObject(value).members {
			n.member(m.key).set("", m.value)
		}
	default:
		n.value, n.object = value, nil
	}
}

func (n *node) appendTo(out []byte) []byte {
	if n.object == nil {
		return append(out, n.value...)
	}
	out = append(out, '{')
	empty := len(out)
	for i := range n.object.members {
		m := &n.object.members[i]
		if m.value == "" && m.object == nil {
			continue
		}
		if len(out) > empty {
			out = append(out, ',')
		}
		out = m.appendTo(append(append(out, m.quotedKey...), ':'))
	}
	return append(out, '}')
}
