package payload

import (
	"slices"

	"github.com/steptable/steptable/internal/text"
)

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

func parseObject(s string) *object { return scan(s).rest() }

// rest returns the members that s has yet to pass.
func (s scanner) rest() *object {
	o := &object{members: make([]node, 0, 4)}
	for s.next() {
		o.members = append(o.members, node{key: s.key, quotedKey: s.quotedKey, value: s.value})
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
		at = len(o.members)
		o.members = append(o.members, node{key: key, quotedKey: string(text.AppendJSON(nil, key))})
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
		key, rest := firstKey(path)
		n.member(key).set(rest, value)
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
