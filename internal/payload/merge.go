package payload

import (
	"encoding/json"
	"strings"
)

// Merge applies a JSON merge patch (RFC 7386), in which null removes a key. Both must be valid JSON.
func Merge(doc, patch json.RawMessage) json.RawMessage {
	root := &node{value: string(doc)}
	root.merge(string(patch))
	return root.appendTo(nil)
}

func (n *node) merge(patch string) {
	if !isObject(patch) {
		n.value, n.object = patch, nil
		return
	}
	if !n.isObject() {
		n.value = "{}"
	}
	for _, m := range parseObject(patch).members {
		if member := n.member(m.key); strings.TrimSpace(m.value) == "null" {
			member.value, member.object = "", nil
		} else {
			member.merge(m.value)
		}
	}
}
