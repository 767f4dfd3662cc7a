package payload

import (
	"cmp"
	"encoding/json"
	"reflect"
)

// Tracker finds what user code changes in a decoded payload.
type Tracker[P any] struct {
	value          *P
	stored, before string
	// again is a second encoding. It differs from before wherever the type's own
	// encoder never writes the same twice, as one that encrypts does.
	again string
}

// Track begins to watch value, which stored has just been decoded into.
func Track[P any](stored json.RawMessage, value *P) (Tracker[P], error) {
	before, err := json.Marshal(value)
	again := before
	if err == nil && typeOf[P]().custom {
		again, err = json.Marshal(value)
	}
	return Tracker[P]{value: value, stored: view(stored), before: view(before), again: view(again)}, err
}

// Changes returns the patch after which the stored payload decodes to the value
// as it is now. It leaves alone whatever the code did not change.
func (t Tracker[P]) Changes() (Patch, error) {
	encoded, err := Encode(t.value)
	if err != nil {
		return nil, err
	}
	after := view(encoded)
	if t.before != t.again {
		after = mostAlternatives[P](after, after, func(take func() bool) string { return steady(after, t.before, t.again, take, 0) })
	}
	next := graft(t.stored, t.before, after, 0)
	if typeOf[P]().custom && after != t.before && !equal(next, after) {
		// The type's own decoder may derive one field from another, or prefer a key that it never writes.
		grafted := next
		next = mostAlternatives[P](after, grafted, func(take func() bool) string { return retain(after, grafted, take, 0) })
	}
	return diff(nil, "", t.stored, next, 0), nil
}

// maxTrials bounds the documents that mostAlternatives decodes.
const maxTrials = 256

// mostAlternatives returns doc with as many alternatives as can be taken without
// changing what it decodes to. render asks take about each, always in one order.
// If the type gives no way to compare, the answer is fallback.
func mostAlternatives[P any](doc, fallback string, render func(take func() bool) string) string {
	var taken []bool
	if all := render(func() bool { taken = append(taken, false); return true }); len(taken) == 0 {
		return all
	}
	want, _ := decodeNormal[P](doc)
	// An encoder of chance can let one alternative pass and fail the next, so each
	// is also compared with the last that passed.
	passed := want
	same := func(candidate string) bool {
		got, ok := decodeNormal[P](candidate)
		if ok = ok && (reflect.DeepEqual(got, passed) || encodeAlike(got, want)); ok {
			passed = got
		}
		return ok
	}
	if !same(doc) || !reflect.DeepEqual(passed, want) && !encodesSteadily(want) {
		return fallback
	}
	best, trials := doc, 0
	var try func(from, to int)
	try = func(from, to int) {
		trials++
		if from == to || trials > maxTrials {
			return
		}
		n := -1
		candidate := render(func() bool { n++; return taken[n] || from <= n && n < to })
		if same(candidate) {
			best = candidate
			for i := from; i < to; i++ {
				taken[i] = true
			}
		} else if middle := (from + to) / 2; middle > from {
			try(from, middle)
			try(middle, to)
		}
	}
	try(0, len(taken))
	return best
}

// encodeAlike compares values that hold something never equal, such as a function.
func encodeAlike[P any](a, b *P) bool {
	first, errA := json.Marshal(a)
	second, errB := json.Marshal(b)
	return errA == nil && errB == nil && equal(view(first), view(second))
}

// encodesSteadily tries often, because a small set comes out in one order most of the time.
func encodesSteadily[P any](value *P) bool {
	first, err := json.Marshal(value)
	for range 128 {
		if again, _ := json.Marshal(value); err != nil || !equal(view(first), view(again)) {
			return false
		}
	}
	return true
}

// decodeNormal makes raw JSON inside two values comparable.
func decodeNormal[P any](doc string) (*P, bool) {
	value := new(P)
	return value, json.Unmarshal([]byte(normal(doc, 0)), value) == nil
}

// steady offers before's text for each part of after that the encoder does not write the same twice.
func steady(after, before, again string, take func() bool, depth int) string {
	switch {
	case before == again || before == "":
		return after
	case depth > maxDepth:
	case isObject(after) && isObject(before) && isObject(again):
		is, was, second := parseObject(after), parseObject(before), parseObject(again)
		for i, m := range is.members {
			is.members[i].value = steady(m.value, was.get(m.key, i), second.get(m.key, i), take, depth+1)
		}
		return is.String()
	case isList(after) && isList(before) && isList(again):
		is, was, second := elements(after), elements(before), elements(again)
		for i, j := range align(was, is) {
			if j != added && j < len(second) {
				is[i] = steady(is[i], was[j], second[j], take, depth+1)
			}
		}
		return listOf(is)
	}
	if take() {
		return before
	}
	return after
}

// retain offers grafted's text for each part in which it differs from after.
func retain(after, grafted string, take func() bool, depth int) string {
	switch {
	case after == grafted:
		return grafted
	case depth > maxDepth:
	case isObject(after) && isObject(grafted):
		is, kept := parseObject(after), parseObject(grafted)
		// A key that only grafted has may be another spelling of one of after's.
		spelt, others := map[string]string{}, map[string]bool{}
		for i, m := range kept.members {
			if is.find(m.key, i) < 0 {
				others[fold(m.key)] = true
			}
		}
		var unstored []node
		for i, m := range is.members {
			if others[fold(m.key)] {
				spelt[fold(m.key)] = m.value
			} else if kept.find(m.key, i) < 0 {
				unstored = append(unstored, m)
			}
		}
		for i, m := range kept.members {
			kept.members[i].value = retain(cmp.Or(is.get(m.key, i), spelt[fold(m.key)]), m.value, take, depth+1)
		}
		// These are asked about last: a key can be left out only once the stored one that it is derived from is kept.
		for _, m := range unstored {
			if !take() {
				kept.members = append(kept.members, m)
			}
		}
		return kept.String()
	case isList(after) && isList(grafted):
		if is, kept := elements(after), elements(grafted); len(is) == len(kept) {
			for i := range kept {
				kept[i] = retain(is[i], kept[i], take, depth+1)
			}
			return listOf(kept)
		}
	}
	if equal(after, grafted) || take() {
		return grafted
	}
	return after
}
