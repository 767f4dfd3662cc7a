package dmn

import (
	"cmp"
	"slices"

	"github.com/steptable/steptable/internal/file/feel"
)

// An axis cuts all values of one input into cells, within each of which every
// rule gives the same answer. Columns with the same expression share an axis.
type axis struct {
	label string
	cells []cell
	// at finds the cell of a constant.
	at map[string]int
	// domain is what the input can be, without null.
	domain spans
	// ordered says that the cells are intervals, and not a set of values.
	ordered bool
}

type cell struct {
	sample feel.Value
	// point says that the cell is only its sample. Otherwise it lies between
	// low and high, or is all other values if both are nil.
	point     bool
	low, high feel.Value
}

// spans is a set of cells: ascending pairs of a first index and one past the last.
type spans [][2]int

func (s spans) and(other spans) (both spans) {
	for len(s) > 0 && len(other) > 0 {
		if from, to := max(s[0][0], other[0][0]), min(s[0][1], other[0][1]); from < to {
			both = append(both, [2]int{from, to})
		}
		if s[0][1] < other[0][1] {
			s = s[1:]
		} else {
			other = other[1:]
		}
	}
	return both
}

func (s spans) has(at int) bool {
	i, _ := slices.BinarySearchFunc(s, at, func(span [2]int, at int) int { return cmp.Compare(span[1], at+1) })
	return i < len(s) && s[i][0] <= at
}

// literal is the same for equal constants.
func (a *analysis) literal(v feel.Value) string {
	if t, ok := v.(feel.DateTime); ok {
		v = feel.DateTime{At: t.At.UTC()}
	}
	return a.Literal(v)
}

// newAxis gives nil if the constants cannot be put in one order.
func (a *analysis) newAxis(in *input, tests []*feel.Tests) *axis {
	simple := in.typ.simple()
	allowed := cmp.Or(in.allowed, simple.allowed)
	if _, constant := allowed.Points(); !constant {
		allowed = nil
	}
	var points feel.List
	x, null := &axis{label: in.label, at: map[string]int{}}, false
	for _, t := range append(tests, allowed) {
		own, _ := t.Points()
		null, x.ordered = null || slices.Contains(own, nil), x.ordered || t.Orders()
		points = append(points, slices.DeleteFunc(own, func(v feel.Value) bool { return v == nil })...)
	}
	kind := ""
	if len(points) > 0 {
		kind = feel.TypeOf(points[0])
	}
	if kind == "boolean" {
		points = append(points, true, false)
	}
	if slices.ContainsFunc(points, func(v feel.Value) bool { return feel.TypeOf(v) != kind }) || slices.Contains([]string{"list", "context", "range"}, kind) {
		return nil
	}
	order := func(p, q feel.Value) int {
		if order, ok := feel.Order(p, q); ok {
			return order
		}
		return cmp.Compare(feel.Describe(p), feel.Describe(q))
	}
	slices.SortFunc(points, order)
	points = slices.CompactFunc(points, func(p, q feel.Value) bool { return order(p, q) == 0 })
	x.ordered = x.ordered || kind != "" && kind != "string" && kind != "boolean"
	var low feel.Value
	for _, high := range append(points, nil) {
		a.charge(20)
		if sample := a.between(low, high, simple.integer); x.ordered && sample != nil {
			x.cells = append(x.cells, cell{sample: sample, low: low, high: high})
		}
		if low = high; high != nil {
			x.at[a.literal(high)] = len(x.cells)
			x.cells = append(x.cells, cell{sample: high, point: true})
		}
	}
	if !x.ordered && kind != "boolean" {
		x.cells = append(x.cells, cell{sample: "\x00other"})
	}
	x.domain = a.spansOf(x, allowed)
	if null {
		x.at["null"] = len(x.cells)
		x.cells = append(x.cells, cell{point: true})
	}
	return x
}

// between finds a value above low and below high, either of which may be nil. It gives nil if there is none.
func (a *analysis) between(low, high feel.Value, integer bool) feel.Value {
	var step feel.Value
	tiny, _ := feel.ParseNumber("1e-9")
	known := feel.TypeOf(low)
	if low == nil {
		known = feel.TypeOf(high)
	}
	switch known {
	case "string":
		if s, ok := low.(string); ok {
			return s + "\x00"
		}
		return map[bool]feel.Value{true: ""}[high != ""]
	case "number":
		if step = feel.Int(1); !integer && low != nil && high != nil {
			return a.Arithmetic("/", a.Arithmetic("+", low, high), feel.Int(2))
		}
	case "date":
		step = feel.ParseTemporal("P1D")
	case "years and months duration":
		step = feel.Months(1)
	default:
		step = feel.Duration{Seconds: tiny}
	}
	sample := a.Arithmetic("+", low, step)
	if low == nil {
		sample = a.Arithmetic("-", high, step)
	}
	// A time of day wraps around.
	above, _ := feel.Order(sample, low)
	below, _ := feel.Order(sample, high)
	if low != nil && above <= 0 || high != nil && below >= 0 {
		return nil
	}
	return sample
}

// spansOf tries constant tests only where their answer can change.
func (a *analysis) spansOf(x *axis, tests *feel.Tests) (passing spans) {
	points, _ := tests.Points()
	edges := []int{0, len(x.cells)}
	if at, ok := x.at["null"]; ok {
		edges = append(edges, at)
	}
	for _, point := range points {
		at := x.at[a.literal(point)]
		edges = append(edges, at, at+1)
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	for i, from := range edges[:len(edges)-1] {
		a.charge(4 * (1 + len(points)))
		if from >= len(x.cells) || !tests.Match(a.Run, nil, x.cells[from].sample) {
			continue
		} else if last := len(passing) - 1; last >= 0 && passing[last][1] == from {
			passing[last][1] = edges[i+1]
		} else {
			passing = append(passing, [2]int{from, edges[i+1]})
		}
	}
	return passing
}

// describe writes a span of cells as a condition. It gives "" for all of them.
func (a *analysis) describe(x *axis, set spans) string {
	if slices.Equal(set.and(x.domain), x.domain) {
		return ""
	}
	first, last := x.cells[set[0][0]], x.cells[set[0][1]-1]
	show := func(v feel.Value) string { return printable(a.Literal(v), 60) }
	if last.point && last.sample == nil && set[0][1]-set[0][0] > 1 {
		last = x.cells[set[0][1]-2]
	}
	low, high, above, below := first.low, last.high, ">", "<"
	if first.point {
		low, above = first.sample, ">="
	}
	if last.point {
		high, below = last.sample, "<="
	}
	switch {
	case first.point && (!x.ordered || set[0][1]-set[0][0] == 1):
		return x.label + " is " + show(first.sample)
	case !x.ordered:
		return x.label + " is a value that no rule names"
	case low == nil:
		return x.label + " " + below + " " + show(high)
	case high == nil:
		return x.label + " " + above + " " + show(low)
	}
	return x.label + " " + above + " " + show(low) + " and " + below + " " + show(high)
}
