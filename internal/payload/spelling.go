package payload

import (
	"encoding/json"
	"strings"

	"github.com/steptable/steptable/internal/text"
)

// CheckSpelling refuses a merge patch that a Go value might not see, because
// the document has one of its keys in another letter case as well or instead.
func CheckSpelling(doc, patch json.RawMessage) error {
	return checkSpelling("", view(doc), view(patch), 0)
}

func checkSpelling(path, doc, patch string, depth int) error {
	if depth > maxDepth || !isObject(doc) {
		return nil
	}
	stored, given := parseObject(doc), parseObject(patch)
	unnamed := map[string]string{}
	for i, m := range stored.members {
		if given.find(m.key, i) < 0 {
			unnamed[fold(m.key)] = max(unnamed[fold(m.key)], m.key)
		}
	}
	for i, m := range given.members {
		// Of two spellings, encoding/json reads the one that sorts last.
		was := stored.get(m.key, i)
		if other := unnamed[fold(m.key)]; other != "" && (was == "" || other > m.key) {
			return text.Invalid("the patch has %s, but the payload has %s; spell it that way, or name both if they are different fields",
				FieldName(child(path, m.key)), FieldName(child(path, other)))
		}
		if err := checkSpelling(child(path, m.key), was, m.value, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// Spellings returns the keys of an object under which a field must be written
// for it to be read back. distinct says whether the reader tells two keys apart.
func Spellings(doc map[string]json.RawMessage, key string, distinct func(a, b string) bool) (keys []string) {
	for other := range doc {
		if other == key || strings.EqualFold(other, key) && !distinct(key, other) {
			keys = append(keys, other)
		}
	}
	if len(keys) == 0 {
		return []string{key}
	}
	return keys
}

// Distinguishes reports whether a P keeps two top-level keys apart, as a map does.
func Distinguishes[P any](a, b string) bool {
	doc, _ := json.Marshal(map[string]*int{a: nil, b: nil}) // it always encodes
	value := new(P)
	if json.Unmarshal(doc, value) != nil {
		return false
	}
	encoded, err := json.Marshal(value)
	back := parseObject(view(encoded))
	return err == nil && back.find(a, 0) >= 0 && back.find(b, 0) >= 0
}
