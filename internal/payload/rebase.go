package payload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/text"
)

// Clash is one value that two writers changed: both began with Base, the other
// has stored Theirs, and this one wants Ours. Each is JSON, or "" if absent.
type Clash struct {
	Path, Base, Theirs, Ours string
	// Made says that each writer made the object that holds the value.
	Made bool
}

// IsNumber reports whether both writers may have added to a number.
func (c Clash) IsNumber() bool {
	base, isBase := number(c.Base)
	theirs, isTheirs := number(c.Theirs)
	ours, isOurs := number(c.Ours)
	return isBase && isTheirs && isOurs && base.Cmp(theirs) != 0 && base.Cmp(ours) != 0
}

// Agreed reports whether both writers arrived at the same value.
func (c Clash) Agreed() bool { return equal(c.Theirs, c.Ours) }

// Sum returns the number with both differences in it. The clash must be IsNumber.
func (c Clash) Sum() string {
	base, _ := number(c.Base)
	theirs, _ := number(c.Theirs)
	ours, _ := number(c.Ours)
	ours.Add(ours.Sub(ours, base), theirs)
	digits, _ := ours.FloatPrec()
	for _, written := range []string{c.Theirs, c.Ours} { // an amount keeps its trailing zeros
		_, fraction, _ := strings.Cut(strings.Trim(written, `"`), ".")
		digits = max(digits, len(fraction))
	}
	sum := ours.FloatString(digits)
	if strings.HasPrefix(c.Theirs, `"`) || strings.HasPrefix(c.Ours, `"`) {
		return `"` + sum + `"`
	}
	return sum
}

// Field names the value for people.
func (c Clash) Field() string { return FieldName(c.Path) }

// FieldName turns a JSON Pointer into a name for people.
func FieldName(path string) string {
	if path == "" {
		return "the payload"
	}
	return strconv.Quote(text.Cut(unescaper.Replace(strings.ReplaceAll(path[1:], "/", ".")), text.MaxName))
}

// Conflict says that a result rests on a value that has since changed, so that
// its code must run again.
type Conflict struct{ Path string }

func (c *Conflict) Error() string {
	return fmt.Sprintf("%s was changed by another writer while the step ran", FieldName(c.Path))
}

// Resolver returns the value that a clash ends in.
type Resolver func(Clash) (string, error)

// LaterWins is the Resolver for work that ran side by side. It gives a Conflict for a number.
func LaterWins(c Clash) (string, error) {
	if c.IsNumber() {
		return "", &Conflict{c.Path}
	}
	return c.Ours, nil
}

// SideBySide returns LaterWins, but with a Conflict in a struct that both writers made.
// There a field that nobody set may look like any other value: a zero time, "0.00"
// or an enum's first name. A file's variables have no such fields.
func SideBySide(fromFile func() bool) Resolver {
	return func(c Clash) (string, error) {
		if c.Made && !isZero(c.Theirs) && !c.Agreed() && !fromFile() {
			return "", &Conflict{c.Path}
		}
		return LaterWins(c)
	}
}

// Rebase turns p, a change to base, into a change to current, which others have
// made from base. Objects merge by key and lists by element.
func (p Patch) Rebase(base, current json.RawMessage, resolve Resolver) (Patch, error) {
	if len(p) == 0 || view(base) == view(current) {
		return p, nil
	}
	m := &merger{resolve: resolve}
	merged := m.value("", view(base), view(current), view(p.Apply(base)), 0)
	rebased := diff(nil, "", view(current), merged, 0)
	// A removal and then a write of one path records the whole value for an undo.
	for i := 1; i < len(p); i++ {
		if p[i-1].Path != p[i].Path || p[i-1].Value != nil {
			continue
		}
		if start, end, found := locate(merged, p[i].Path); found {
			whole := raw(merged[start:end])
			rebased = append(rebased, Change{Path: p[i].Path, Old: whole}, Change{Path: p[i].Path, Value: whole})
		}
	}
	return rebased, m.err
}

// merger is one three-way merge. It keeps its first error.
type merger struct {
	resolve Resolver
	err     error
	// made holds while it is inside an object that was not in the base.
	made bool
}

func (m *merger) value(path, base, theirs, ours string, depth int) string {
	// omitempty leaves out a list or a map that has been emptied.
	emptied := ours == "" || ours == "null" && isList(base)
	switch {
	case base == ours:
		return theirs
	case base == theirs:
		return ours
	case depth > maxDepth:
	case isObject(ours) && (isObject(theirs) || isObject(base) && isNothing(theirs)), emptied && isObject(base) && isObject(theirs):
		merged := m.members(path, base, theirs, ours, depth)
		if merged == "{}" && emptied {
			return ours
		}
		if merged == "{}" && isNothing(theirs) {
			return theirs
		}
		return merged
	case (isList(ours) || emptied) && (isList(theirs) || isNothing(theirs)) && (isList(base) || isList(ours) && isList(theirs) && isNothing(base)):
		merged := m.list(path, elements(base), elements(theirs), elements(ours), depth)
		if merged == "[]" && emptied {
			return ours
		}
		return merged
	}
	switch {
	case equal(base, ours):
		return theirs
	case equal(base, theirs):
		return ours
	}
	value, err := m.resolve(Clash{Path: path, Base: base, Theirs: theirs, Ours: ours, Made: m.made})
	m.err = cmp.Or(m.err, err)
	return value
}

func (m *merger) members(path, base, theirs, ours string, depth int) string {
	was, merged, is := parseObject(base), parseObject(theirs), parseObject(ours)
	if !m.made && !isObject(base) {
		m.made = true
		defer func() { m.made = false }()
	}
	var theirNew map[string]bool
	var fresh []node
	for i, member := range is.members {
		old, at := was.get(member.key, i), merged.find(member.key, i)
		if at >= 0 {
			// Whoever makes a struct writes all its fields, not only those that they set.
			if their := &merged.members[at]; isObject(base) || !isZero(member.value) {
				their.value = m.value(child(path, member.key), old, their.value, member.value, depth+1)
			}
			continue
		}
		if theirNew == nil {
			theirNew = newKeys(was, merged, is)
		}
		if old == "" && theirNew[fold(member.key)] {
			// Only the Go type knows whether the two spellings are one field.
			m.err = cmp.Or[error](m.err, &Conflict{child(path, member.key)})
		}
		member.value = m.value(child(path, member.key), old, "", member.value, depth+1)
		fresh = append(fresh, member)
	}
	for i, member := range was.members {
		if at := merged.find(member.key, i); at >= 0 && is.find(member.key, i) < 0 {
			merged.members[at].value = m.value(child(path, member.key), member.value, merged.members[at].value, "", depth+1)
		}
	}
	merged.members = append(merged.members, fresh...)
	return merged.String()
}

// newKeys returns the folded keys that only theirs has.
func newKeys(base, theirs, ours *object) map[string]bool {
	keys := map[string]bool{}
	for i, m := range theirs.members {
		if base.find(m.key, i) < 0 && ours.find(m.key, i) < 0 {
			keys[fold(m.key)] = true
		}
	}
	return keys
}

// list keeps both sides' changes, removals and additions. The order is theirs, unless ours has changed it.
func (m *merger) list(path string, base, theirs, ours []string, depth int) string {
	their, our := newListEdit(base, theirs), newListEdit(base, ours)
	order := their
	if !slices.IsSorted(our.order) {
		order = our
	}
	merged := slices.Concat(their.inserted[added], our.inserted[added])
	seen := make([]bool, len(base))
	for _, j := range slices.Concat(order.order, their.order, our.order) {
		if seen[j] {
			continue
		}
		seen[j] = true
		if their.kept[j] != "" && our.kept[j] != "" {
			merged = append(merged, m.value(child(path, strconv.Itoa(j)), base[j], their.kept[j], our.kept[j], depth+1))
		}
		merged = append(append(merged, their.inserted[j]...), our.inserted[j]...)
	}
	return listOf(slices.Concat(merged, their.appended, our.appended))
}

// listEdit is what one writer did to a list, by the positions in the list before.
type listEdit struct {
	// kept holds each element as it is now, or "" if it was removed.
	kept  []string
	order []int
	// inserted holds the new elements that follow an old one, or for added the front.
	inserted map[int][]string
	appended []string
}

func newListEdit(base, now []string) listEdit {
	e := listEdit{kept: make([]string, len(base)), inserted: map[int][]string{}}
	last := added
	for i, j := range align(base, now) {
		if j != added && !isObject(now[i]) && !isList(now[i]) && len(now) != len(base) && !equal(base[j], now[i]) {
			if _, isNumber := number(now[i]); !isNumber {
				j = added // a word is replaced, not changed, so that another writer's removal leaves it
			}
		}
		if j == added {
			e.appended = append(e.appended, now[i])
			continue
		}
		if len(e.appended) > 0 {
			e.inserted[last], e.appended = e.appended, nil
		}
		e.kept[j], e.order, last = now[i], append(e.order, j), j
	}
	return e
}
