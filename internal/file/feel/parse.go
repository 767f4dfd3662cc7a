package feel

import "slices"

// fold computes n now if all its parts are constant and nothing fails.
func (p *parser) fold(n node, parts ...node) node {
	if slices.ContainsFunc(parts, func(part node) bool { return !part.fixed }) {
		return n
	}
	var value Value
	r := &p.folding
	r.Reason = ""
	if err := r.Do(func() { value = n.eval(r, nil) }); err != nil || r.Reason != "" {
		return n
	}
	return constant(value)
}

func (p *parser) nested(read func() node) node {
	if p.depth++; p.depth > maxNesting {
		p.fail("it is nested more than %d deep", maxNesting)
	}
	defer func() { p.depth-- }()
	return read()
}

func (p *parser) expression() node {
	return p.nested(func() node {
		return p.logic("or", func() node { return p.logic("and", p.comparison) })
	})
}

func (p *parser) logic(word string, operand func() node) node {
	n, decisive := operand(), word == "or"
	for p.accept(word) {
		left, right := n, operand()
		n = computed(func(r *Run, s *Scope) Value {
			a := left.eval(r, s)
			if known, ok := a.(bool); ok && known == decisive {
				return a
			}
			return junction(decisive, a, right.eval(r, s))
		})
	}
	return n
}

func (p *parser) comparator() string {
	if p.at("==") {
		p.fail("FEEL compares with one =, not ==")
	}
	return p.acceptAny("<=", ">=", "!=", "<", ">", "=")
}

func (p *parser) comparison() node {
	n := p.sum()
	for {
		left := n
		if operator := p.comparator(); operator != "" {
			right := p.sum()
			n = computed(func(r *Run, s *Scope) Value { return r.compare(operator, left.eval(r, s), right.eval(r, s)) })
		} else if p.accept("between") {
			low := p.sum()
			p.expect("and")
			high := p.sum()
			n = computed(func(r *Run, s *Scope) Value {
				return r.within(left.eval(r, s), Range{Low: low.eval(r, s), High: high.eval(r, s), LowClosed: true, HighClosed: true})
			})
		} else if p.accept("in") {
			tests := p.testsAfterIn()
			n = computed(func(r *Run, s *Scope) Value { return tests.eval(r, s, left.eval(r, s)) })
		} else {
			return n
		}
	}
}

func (p *parser) sum() node { return p.sumFrom(p.unary()) }

// sumFrom goes on from an operand that has been read.
func (p *parser) sumFrom(first node) node {
	power := func(n node) node { return p.arithmetic(n, p.unary, "**") }
	product := func(n node) node {
		return p.arithmetic(power(n), func() node { return power(p.unary()) }, "*", "/")
	}
	return p.arithmetic(product(first), func() node { return product(p.unary()) }, "+", "-")
}

func (p *parser) arithmetic(n node, operand func() node, operators ...string) node {
	for operator := p.acceptAny(operators...); operator != ""; operator = p.acceptAny(operators...) {
		left, right := n, operand()
		n = p.fold(computed(func(r *Run, s *Scope) Value {
			return r.Arithmetic(operator, left.eval(r, s), right.eval(r, s))
		}), left, right)
	}
	return n
}

func (p *parser) unary() node {
	if p.accept("-") {
		operand := p.nested(p.unary)
		return p.fold(computed(func(r *Run, s *Scope) Value { return r.negate(operand.eval(r, s)) }), operand)
	}
	return p.postfix(p.primary())
}

func (p *parser) postfix(n node) node {
	for {
		owner := n
		switch {
		case p.at(".") && !p.at(".."):
			p.advance(1)
			name := p.name()
			n = computed(func(r *Run, s *Scope) Value { return r.field(owner.eval(r, s), name) })
		case p.at("[") && !p.closesRange():
			p.advance(1)
			test := p.expression()
			p.expect("]")
			n = computed(func(r *Run, s *Scope) Value { return r.Filter(s, owner.eval(r, s), test.eval) })
		case p.accept("("):
			names, args := p.arguments()
			n = call(owner, names, args)
		case p.accept("instance"):
			p.expect("of")
			t := p.typeName()
			n = computed(func(r *Run, s *Scope) Value {
				value := owner.eval(r, s)
				return value != nil && t(r, s, value)
			})
		default:
			return n
		}
	}
}

// closesRange tells the last sign of [1..10[ from the start of a filter.
func (p *parser) closesRange() bool {
	ahead := parser{rest: p.rest}
	ahead.advance(1)
	return p.inRange && (ahead.rest == "" || ahead.acceptAny(",", ")", "]", "}", "=", "!=", ".") != "" || slices.Contains(keywords, firstWord(ahead.rest)))
}

// arguments reads what follows an opening bracket. names is nil unless they are named.
func (p *parser) arguments() (names []string, args []node) {
	p.items(")", func() {
		before := p.rest
		if name, size := p.peekName(); size > 0 {
			if p.advance(size); p.accept(":") {
				names = append(names, name)
			} else {
				p.rest = before
			}
		}
		if args = append(args, p.expression()); names != nil && len(names) != len(args) {
			p.fail("it names some of a call's arguments; name all or none")
		}
	})
	return names, args
}

func evalAll(r *Run, s *Scope, nodes []node) List {
	r.Spend(len(nodes))
	values := make(List, len(nodes))
	for i, n := range nodes {
		values[i] = n.eval(r, s)
	}
	return values
}

func call(callee node, names []string, args []node) node {
	return computed(func(r *Run, s *Scope) Value {
		value := callee.eval(r, s)
		f, ok := value.(*Function)
		if !ok {
			return r.Null("%s is not a function", lazy{value})
		}
		return r.Call(f, names, evalAll(r, s, args))
	})
}

func (p *parser) primary() node {
	if digits := numberPattern.FindString(p.rest); digits != "" {
		n, ok := ParseNumber(digits)
		if p.advance(len(digits)); !ok {
			p.fail("a number has too many digits")
		}
		return constant(n)
	}
	if operator := p.comparator(); operator != "" {
		end := p.nested(p.sum)
		return p.fold(computed(func(r *Run, s *Scope) Value { return comparison(operator, end.eval(r, s)) }), end)
	}
	switch {
	case p.at(`"`):
		return constant(p.quoted())
	case p.at(`@"`):
		p.advance(1)
		literal := p.quoted()
		value := ParseTemporal(literal)
		if value == nil {
			p.fail("@%.40q is not a date, a time or a duration", literal)
		}
		return constant(value)
	case p.accept("("):
		n := p.expression()
		if p.at("..") {
			return p.rangeFrom(n, false)
		}
		p.expect(")")
		return n
	case p.accept("]"):
		return p.rangeFrom(p.expression(), false)
	case p.accept("["):
		return p.list()
	case p.accept("{"):
		return p.context()
	}
	return p.word()
}

func (p *parser) rangeFrom(low node, lowClosed bool) node {
	p.expect("..")
	outer := p.inRange
	p.inRange = true
	high := p.nested(p.sum)
	p.inRange = outer
	closing := p.acceptAny("]", ")", "[")
	if closing == "" {
		p.unexpected()
	}
	return p.fold(computed(func(r *Run, s *Scope) Value {
		return Range{Low: low.eval(r, s), High: high.eval(r, s), LowClosed: lowClosed, HighClosed: closing == "]"}
	}), low, high)
}

func (p *parser) list() node {
	var items []node
	if !p.accept("]") {
		if items = append(items, p.expression()); p.at("..") {
			return p.rangeFrom(items[0], true)
		}
		for p.accept(",") {
			items = append(items, p.expression())
		}
		p.expect("]")
	}
	if slices.ContainsFunc(items, func(item node) bool { return !item.fixed }) {
		return computed(func(r *Run, s *Scope) Value { return evalAll(r, s, items) })
	}
	return constant(evalAll(new(Run), nil, items))
}
