package dmn

import (
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/feel"
)

const (
	// maxWork bounds the checks of one file, in steps of some nanoseconds each.
	maxWork = 200_000_000
	// maxReported bounds the findings of one kind about one table.
	maxReported = 10
)

// analysis finds the overlaps and gaps of one table. It reports only what is
// certain, so a cell that is not constant overlaps nothing and leaves no gap.
type analysis struct {
	*feel.Run
	*table
	model *Model
	work  *int
	axes  []*axis
	// sets has the cells that each rule takes on each axis.
	sets [][]spans
	// vague marks the rules that may take less than their sets.
	vague    []bool
	reported int
}

// Analyse adds the warnings that take more work than loading does. Call it once, before m is shared.
func (m *Model) Analyse() {
	if len(m.Faults) > 0 {
		return
	}
	work := 0
	for _, e := range m.root.all(nodeKinds...) {
		for _, t := range m.nodes[idOf(e)].tables {
			a := &analysis{Run: new(feel.Run), table: t, model: m, work: &work}
			if a.Do(a.run) != nil {
				m.warn(t.owner, t.element, "is too large to be checked fully for overlaps and gaps")
			}
		}
	}
	m.sort()
}

// charge counts work for the whole file, in place of the Run's own budget.
func (a *analysis) charge(steps int) {
	if *a.work += steps; *a.work > maxWork {
		a.Stop("too much work")
	}
	if a.Spent() > feel.Budget/2 {
		*a.Run = feel.Run{Reason: "-"}
	}
}

func (a *analysis) run() {
	a.checkWords()
	if !slices.Contains(singleHit, a.policy) {
		return
	}
	a.sets, a.vague = make([][]spans, len(a.rules)), make([]bool, len(a.rules))
	columns := map[string][]int{}
	for i, in := range a.inputs {
		columns[in.source] = append(columns[in.source], i)
	}
	for i, in := range a.inputs {
		if columns[in.source][0] == i {
			a.addAxis(in, columns[in.source])
		}
	}
	a.findOverlaps()
	if a.reported = 0; !a.hasDefaults() {
		all := make([]int, len(a.rules))
		for i := range all {
			all[i] = i
		}
		a.findGaps(all, nil)
	}
}

// checkWords finds text without quotes, which FEEL reads as a variable that is not set.
func (a *analysis) checkWords() {
	for i, in := range a.inputs {
		for number, r := range a.rules {
			a.charge(10)
			t := r.when[i].tests
			if in.kind == "string" && t != nil && len(t.Reads) == 1 && r.all("inputEntry")[i].source() == t.Reads[0] {
				a.report("", r.element, []int{number + 1}, "rule %d compares %s with the variable %.60s; if that is text, put it in quotes", number+1, in.label, t.Reads[0])
			}
		}
	}
	for i := range a.outputs {
		texts := slices.ContainsFunc(a.rules, func(r *rule) bool { return feel.TypeOf(r.then[i].value) == "string" })
		for number, r := range a.rules {
			a.charge(10)
			if cell := r.then[i]; texts && cell.word != "" && !a.isKnown(cell.word) {
				a.report("", r.element, []int{number + 1}, "rule %d gives the variable %.60s; if that is text, put it in quotes", number+1, cell.word)
			}
		}
	}
	a.reported = 0
}

func (a *analysis) isKnown(name string) bool {
	a.charge(len(a.inputs) + len(a.owner.requires))
	return slices.ContainsFunc(a.inputs, func(in *input) bool { return in.source == name }) ||
		slices.ContainsFunc(a.owner.requires, func(n *node) bool { return n.variable == name })
}

func (a *analysis) report(kind string, at *element, rules []int, format string, args ...any) {
	f := Finding{Line: at.line, Decision: a.owner.id, Kind: kind, Rules: rules}
	if a.reported++; a.reported <= maxReported {
		a.model.add(&a.model.Warnings, f, format, args...)
	} else if a.reported == maxReported+1 {
		a.model.add(&a.model.Warnings, f, "has more findings like these; only the first %d are listed", maxReported)
	}
}

func (a *analysis) addAxis(in *input, columns []int) {
	var tests []*feel.Tests
	for _, r := range a.rules {
		for _, column := range columns {
			tests = append(tests, r.when[column].tests)
		}
	}
	x := a.newAxis(in, tests)
	for i, r := range a.rules {
		var set spans
		if x != nil {
			set = spans{{0, len(x.cells)}}
		}
		for _, column := range columns {
			c := r.when[column]
			if _, constant := c.tests.Points(); !constant || c.juel != nil || x == nil && c.tests != nil {
				a.vague[i] = true
			} else if x != nil {
				set = set.and(a.spansOf(x, c.tests))
			}
		}
		if x != nil {
			a.sets[i] = append(a.sets[i], set)
		}
	}
	if x != nil {
		a.axes = append(a.axes, x)
	}
}

// shared returns the inputs that two rules both take, or nil.
func (a *analysis) shared(first, second int) []spans {
	// Most pairs fail this quick test.
	for i := range a.axes {
		p, q := a.sets[first][i], a.sets[second][i]
		if len(p) == 0 || len(q) == 0 || p[len(p)-1][1] <= q[0][0] || q[len(q)-1][1] <= p[0][0] {
			return nil
		}
	}
	both := make([]spans, len(a.axes))
	for i := range a.axes {
		a.charge(10 + len(a.sets[first][i]) + len(a.sets[second][i]))
		if both[i] = a.sets[first][i].and(a.sets[second][i]); len(both[i]) == 0 {
			return nil
		}
	}
	return both
}

func (a *analysis) where(region []spans) string {
	var parts []string
	for i, set := range region {
		if part := a.describe(a.axes[i], set); part != "" {
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 {
		return "for any input"
	}
	return "when " + strings.Join(parts, ", ")
}

func (a *analysis) findOverlaps() {
	for second, r := range a.rules {
		if a.policy == "PRIORITY" || a.reported > maxReported {
			return
		}
		a.charge(second * (1 + len(a.axes)/2))
		for first := range second {
			if a.vague[first] || a.vague[second] && a.policy != "FIRST" {
				continue
			}
			both, pair := a.shared(first, second), [2]int{first + 1, second + 1}
			switch {
			case both == nil:
				continue
			case a.policy == "UNIQUE":
				a.report("overlap", r.element, slices.Clone(pair[:]), "rules %d and %d overlap %s, which parks the instance under the hit policy UNIQUE", pair[0], pair[1], a.where(both))
			case a.policy == "ANY" && a.differ(a.rules[first], r):
				a.report("overlap", r.element, slices.Clone(pair[:]), "rules %d and %d overlap %s with different outputs, which parks the instance under the hit policy ANY", pair[0], pair[1], a.where(both))
			case a.policy == "FIRST" && slices.EqualFunc(both, a.sets[second], slices.Equal) && a.passesNullAsWell(a.rules[first], r):
				a.report("overlap", r.element, slices.Clone(pair[:]), "rule %d never counts, because rule %d comes first and matches whenever it does", pair[1], pair[0])
			default:
				continue
			}
			if a.policy == "FIRST" || a.reported > maxReported {
				break
			}
		}
	}
}

// passesNullAsWell keeps a last rule of dashes from being called useless: it is there for inputs that are not set.
func (a *analysis) passesNullAsWell(first, second *rule) bool {
	for i, c := range second.when {
		if c.tests == nil && first.when[i].tests != nil {
			return false
		}
	}
	return true
}

func (a *analysis) differ(first, second *rule) bool {
	for i, p := range first.then {
		if q := second.then[i]; p.fixed && q.fixed && a.Equal(p.value, q.value) != true {
			return true
		}
	}
	return false
}

// findGaps cuts the next axis where the rules that take region begin or end.
func (a *analysis) findGaps(rules []int, region []spans) {
	at := len(region)
	if len(rules) == 0 {
		a.report("gap", a.element, nil, "no rule matches %s; an instance that needs a result then parks", a.where(region))
	}
	if len(rules) == 0 || at == len(a.axes) {
		return
	}
	x := a.axes[at]
	edges := []int{0}
	for _, set := range append(a.setsOf(rules, at), x.domain) {
		for _, span := range set {
			edges = append(edges, span[0], span[1])
		}
	}
	a.charge(20 * len(edges))
	slices.Sort(edges)
	edges = slices.Compact(edges)
	for i, from := range edges[:len(edges)-1] {
		if a.charge(4 * len(rules)); x.domain.has(from) && a.reported <= maxReported {
			taking := slices.DeleteFunc(slices.Clone(rules), func(r int) bool { return !a.sets[r][at].has(from) })
			a.findGaps(taking, append(slices.Clip(region), spans{{from, edges[i+1]}}))
		}
	}
}

func (a *analysis) setsOf(rules []int, axis int) (sets []spans) {
	for _, r := range rules {
		sets = append(sets, a.sets[r][axis])
	}
	return sets
}
