package payload

import (
	"strings"
)

// graft makes in stored the changes from before to after, which are two
// encodings of the Go value that stored was decoded into. What the Go type does
// not know stays, and so does the stored spelling of each key.
func graft(stored, before, after string, depth int) string {
	switch {
	case before == after:
		return stored
	case stored == before, depth > maxDepth: // there is nothing to keep, or no telling what
	case isObject(after) && (isObject(before) || before == "") && (isObject(stored) || isNothing(stored)):
		return graftMembers(parseObject(stored), parseObject(before), parseObject(after), depth)
	case isList(after) && isList(before):
		if kept, was := elements(stored), elements(before); len(kept) == len(was) {
			is := elements(after)
			for i, j := range align(was, is) {
				if j != added {
					is[i] = graft(kept[j], was[j], is[i], depth+1)
				}
			}
			return listOf(is)
		}
	}
	return after
}

func graftMembers(stored, before, after *object, depth int) string {
	// encoding/json reads the key "total" into the field Total, and a later key
	// over an earlier one. So a change goes to every stored key that the Go value
	// did not give back as it was spelt. A map has none of those.
	var strays map[string][]int
	for i, m := range stored.members {
		if before.find(m.key, i) < 0 {
			if strays == nil {
				strays = map[string][]int{}
			}
			strays[fold(m.key)] = append(strays[fold(m.key)], i)
		}
	}
	var fresh []node
	write := func(m node, guess int, was, is string) {
		var places []int
		if strays != nil {
			places = strays[fold(m.key)]
		}
		if at := stored.find(m.key, guess); at >= 0 && was != "" {
			places = append(places, at)
		}
		for _, at := range places {
			stored.members[at].value = graft(stored.members[at].value, was, is, depth+1)
		}
		if len(places) == 0 {
			m.value = graft("", was, is, depth+1)
			fresh = append(fresh, m)
		}
	}
	for i, m := range after.members {
		if was := before.get(m.key, i); was != m.value {
			write(m, i, was, m.value)
		}
	}
	for i, m := range before.members {
		if after.find(m.key, i) < 0 {
			write(m, i, m.value, "")
		}
	}
	stored.members = append(stored.members, fresh...)
	return stored.String()
}

// fold gives the same text for keys that encoding/json takes for one.
func fold(key string) string { return strings.ToLower(strings.ToUpper(key)) }
