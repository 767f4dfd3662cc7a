package feel

import (
	"slices"
	"strings"
)

// Tests are compiled unary tests: what a cell of a decision table asks of its
// input. They are safe for concurrent use.
type Tests struct {
	// Negated says that they are written as not(…).
	Negated bool
	// Reads are the names that they read and do not declare themselves.
	Reads []string
	// Decisions are the keys that they give to decide().
	Decisions []string
	tests     []test
}

type test struct {
	node
	// usesInput says that it is a condition on ?, and not a value to compare with.
	usesInput bool
	inCell    bool
}

// ParseTests compiles unary tests. It gives nil for "-" or nothing, which any input passes.
// alias, if set, is another name for the input, beside ?.
func ParseTests(source string, names *Names, alias string) (*Tests, error) {
	source = strings.TrimSpace(source)
	if source == "" || source == "-" {
		return nil, nil
	}
	t := new(Tests)
	list := func(p *parser) {
		p.alias = alias
		for t.tests = nil; len(t.tests) == 0 || p.accept(","); {
			t.tests = append(t.tests, p.test(p.expression))
		}
	}
	var p *parser
	var err error
	if firstWord(source) == "not" {
		p, err = parse(source, names, func(p *parser) {
			p.expect("not")
			p.expect("(")
			list(p)
			p.expect(")")
		})
		t.Negated = err == nil
	}
	if !t.Negated {
		p, err = parse(source, names, list)
	}
	t.Reads, t.Decisions = p.reads, p.decisions
	return t, err
}

func (p *parser) test(read func() node) test {
	outer := p.usesInput
	p.usesInput = false
	t := test{node: read(), inCell: true}
	t.usesInput, p.usesInput = p.usesInput, outer || p.usesInput
	return t
}

func (p *parser) testsAfterIn() *Tests {
	// In a table's cell ? is already the input, so here it is an ordinary value.
	t := new(Tests)
	if !p.accept("(") {
		t.tests = []test{{node: p.sum()}}
		return t
	}
	first := p.expression()
	switch {
	case p.at(".."):
		first = p.rangeFrom(first, false)
	case p.accept(")"):
		first = p.sumFrom(p.postfix(first))
	default:
		for p.accept(",") {
			t.tests = append(t.tests, test{node: p.expression()})
		}
		p.expect(")")
	}
	t.tests = append(t.tests, test{node: first})
	return t
}

// Match reports whether input passes. Call it inside Run.Do.
func (t *Tests) Match(r *Run, s *Scope, input Value) bool {
	if t == nil {
		return true
	}
	result, known := t.eval(r, s, input).(bool)
	return known && result != t.Negated
}

// Position returns the index of the first test that input passes, or the number of tests.
func (t *Tests) Position(r *Run, s *Scope, input Value) int {
	for i := range t.tests {
		if t.tests[i].passes(r, s, input) == true {
			return i
		}
	}
	return len(t.tests)
}

// eval gives true, false or null, without the negation.
func (t *Tests) eval(r *Run, s *Scope, input Value) Value {
	var result Value = false
	for i := range t.tests {
		if result = junction(true, result, t.tests[i].passes(r, s, input)); result == true {
			break
		}
	}
	return result
}

func (t *test) passes(r *Run, s *Scope, input Value) Value {
	if t.fixed {
		return r.matches(input, t.value)
	}
	if t.usesInput {
		return junction(true, t.eval(r, s.With("?", input)), false)
	}
	value := t.eval(r, s)
	// A condition on other variables is no value to compare with, unless the input is true or false itself.
	if holds, ok := value.(bool); ok && t.inCell && TypeOf(input) != "boolean" {
		return holds
	}
	return r.matches(input, value)
}

func (r *Run) matches(input, against Value) Value {
	switch against := against.(type) {
	case Range:
		r.Spend(1)
		return r.within(input, against)
	case List:
		if _, isList := input.(List); isList && r.Equal(input, against) == true {
			return true
		}
		for _, item := range against {
			if g, ok := item.(Range); r.Equal(input, item) == true || ok && r.within(input, g) == true {
				return true
			}
		}
		return false
	}
	return r.Equal(input, against)
}

// Points returns every value that the tests compare with, if they are all
// constant. Between two neighbours among those, the answer does not change.
func (t *Tests) Points() (points List, ok bool) {
	if t == nil {
		return nil, true
	}
	for _, test := range t.tests {
		if !test.fixed {
			return nil, false
		}
		for _, item := range AsList(test.value) {
			if g, ok := item.(Range); ok {
				points = append(points, g.endpoint(), pick(g.High == nil, g.Low, g.High))
			} else {
				points = append(points, item)
			}
		}
	}
	return points, true
}

// Orders reports whether a constant test is a range, and not only a value.
func (t *Tests) Orders() bool {
	return t != nil && slices.ContainsFunc(t.tests, func(test test) bool {
		return slices.ContainsFunc(AsList(test.value), func(item Value) bool {
			g, ok := item.(Range)
			return ok && g.operator != "=" && g.operator != "!="
		})
	})
}
