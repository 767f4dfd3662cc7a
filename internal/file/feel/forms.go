package feel

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// word reads what begins with a keyword or a name.
func (p *parser) word() node {
	first := firstWord(p.rest)
	if _, size := p.names.match(p.rest); size > len(first) {
		return p.reference(p.name())
	}
	switch p.acceptAny("true", "false", "null", "if", "for", "some", "every", "function") {
	case "true", "false":
		return constant(first == "true")
	case "null":
		return constant(nil)
	case "if":
		return p.conditional()
	case "for", "some", "every":
		return p.loop(first)
	case "function":
		return p.function()
	}
	if slices.Contains(keywords, first) {
		p.unexpected()
	}
	return p.reference(p.name())
}

func (p *parser) declared(name string) bool {
	_, model := p.names.match(name)
	_, own := p.own.match(name)
	return max(model, own) == len(name)
}

func (p *parser) reference(name string) node {
	builtin := builtins()[name]
	if p.at("(") && (builtin != nil || !p.declared(name)) {
		return p.builtinCall(name, builtin)
	}
	if name == "?" || name == p.alias {
		name, p.usesInput = "?", true
	} else if _, own := p.own.match(name); own < len(name) && !p.seen[name] {
		if p.seen == nil {
			p.seen = map[string]bool{}
		}
		p.seen[name], p.reads = true, append(p.reads, name)
	}
	// Variables are often named count, date or number, and one that is missing must not be taken for the function.
	passed := builtin != nil && !p.declared(name) && (p.at(",") || p.at(")")) && !slices.Contains(commonNouns, name)
	return computed(func(r *Run, s *Scope) Value {
		if value, ok := r.Lookup(s, name); ok {
			return value
		} else if passed {
			return builtin
		}
		// A model may declare "order.total" in one place, and mean a path in another.
		if path := strings.Split(name, "."); len(path) > 1 {
			if value, ok := r.Lookup(s, path[0]); ok {
				for _, field := range path[1:] {
					value = r.field(value, field)
				}
				return value
			}
		}
		return r.Null("the variable %q is not set", name)
	})
}

var commonNouns = []string{"all", "context", "count", "date", "duration", "log", "max", "mean", "min", "mode", "number", "product", "range", "sum", "time", "today"}

func (p *parser) builtinCall(name string, builtin *Function) node {
	p.expect("(")
	names, args := p.arguments()
	switch {
	case name == "decide":
		return p.decide(names, args)
	case builtin == nil:
		p.fail("there is no function %.60q", name)
	case p.declared(name):
		// The model's own function wins, but a variable named "date" does not hide date().
		return call(computed(func(r *Run, s *Scope) Value {
			own, _ := r.Lookup(s, name)
			return pick[Value](TypeOf(own) == "function", own, builtin)
		}), names, args)
	case !slices.ContainsFunc(builtin.forms, func(f form) bool { return f.takes(names, len(args)) }):
		p.fail("the arguments do not fit %s", builtin.usage())
	}
	n := call(constant(builtin), names, args)
	if name == "now" || name == "today" {
		return n
	}
	return p.fold(n, args...)
}

func (p *parser) decide(names []string, args []node) node {
	var key string
	if len(args) == 1 || len(args) == 2 {
		key, _ = args[0].value.(string)
	}
	if key == "" || names != nil {
		p.fail(`decide takes a decision's id in quotes, and may take its inputs, as in decide("approver", {amount: total})`)
	}
	p.decisions = append(p.decisions, key)
	return computed(func(r *Run, s *Scope) Value {
		var inputs Context
		if len(args) == 2 {
			if inputs, _ = r.Export(args[1].eval(r, s)).(Context); inputs == nil {
				r.Stop("the inputs of the decision %q are not a context", key)
			}
		}
		if r.Decide == nil {
			r.Stop("decide cannot be used here")
		}
		value, err := r.Decide(key, inputs)
		if err != nil {
			r.Stop("%w", err)
		}
		return r.Import(value)
	})
}

func (p *parser) conditional() node {
	test := p.expression()
	p.expect("then")
	yes := p.expression()
	p.expect("else")
	no := p.expression()
	return computed(func(r *Run, s *Scope) Value { return pick(test.eval(r, s) == true, yes, no).eval(r, s) })
}

var keyPattern = regexp.MustCompile("^[^:,{}\\[\\]()\"`=<>]+")

func (p *parser) context() node {
	var keys []string
	var values []node
	taken := map[string]bool{}
	p.items("}", func() {
		var key string
		if p.at(`"`) {
			key = p.quoted()
		} else if raw := keyPattern.FindString(p.rest); raw != "" && p.atName() {
			key = strings.Join(strings.Fields(raw), " ")
			p.advance(len(raw))
		} else {
			key = p.name()
		}
		if p.expect(":"); taken[key] {
			p.fail("it has the key %.40q twice", key)
		}
		// A function may call itself, but in {total: total * 2} the value reads the outer name.
		if taken[key] = true; p.at("function") {
			p.own.Add(key)
		}
		keys, values = append(keys, key), append(values, p.expression())
		p.own.Add(key)
	})
	return computed(func(r *Run, s *Scope) Value {
		r.Spend(2 * len(keys))
		fields := make(Context, len(keys))
		s = s.WithAll(fields)
		for i, key := range keys {
			fields[key] = values[i].eval(r, s)
		}
		return fields
	})
}

func (p *parser) function() node {
	var names []string
	var types []typeTest
	p.expect("(")
	p.items(")", func() {
		names, types = append(names, p.declare()), append(types, nil)
		if p.accept(":") {
			types[len(types)-1] = p.typeName()
		}
	})
	if p.accept("external") {
		p.fail("external functions are not supported; compute the value in a handler")
	}
	body := p.expression()
	return computed(func(_ *Run, outer *Scope) Value {
		return &Function{Parameters: names, Body: func(r *Run, args []Value) Value {
			s := outer
			for i, name := range names {
				if types[i] != nil && args[i] != nil && !types[i](r, outer, args[i]) {
					return r.Null("%s does not fit the parameter %q", lazy{args[i]}, name)
				}
				s = s.With(name, args[i])
			}
			return body.eval(r, s)
		}}
	})
}

// iterator is one "name in from" or "name in from..to" of a loop.
type iterator struct {
	name     string
	from, to node
}

func (p *parser) loop(kind string) node {
	var iterators []iterator
	for len(iterators) == 0 || p.accept(",") {
		it := iterator{name: p.declare()}
		p.expect("in")
		if it.from = p.expression(); p.accept("..") {
			it.to = p.expression()
		}
		iterators = append(iterators, it)
	}
	p.expect(pick(kind == "for", "return", "satisfies"))
	p.own.Add("partial")
	body := p.expression()
	return computed(func(r *Run, s *Scope) Value {
		results, decisive := List{}, kind == "some"
		var verdict Value = !decisive
		ok := r.iterate(s, iterators, func(s *Scope) bool {
			if kind == "for" {
				results = append(results, body.eval(r, s.With("partial", slices.Clip(results))))
				return true
			}
			verdict = junction(decisive, verdict, body.eval(r, s))
			return verdict != decisive
		})
		switch {
		case kind == "for":
			return pick[Value](ok, results, nil)
		case ok || verdict == decisive:
			return verdict == true
		}
		return nil
	})
}

// iterate visits each combination, and reports whether it came to their end.
func (r *Run) iterate(s *Scope, iterators []iterator, visit func(*Scope) bool) bool {
	if r.Spend(1); len(iterators) == 0 {
		return visit(s)
	}
	it := iterators[0]
	from := it.from.eval(r, s)
	if it.to.eval != nil {
		from = r.sequence(from, it.to.eval(r, s))
	} else if g, ok := from.(Range); ok {
		order, _ := Order(g.Low, g.High)
		from = pick(g.LowClosed && g.HighClosed && order <= 0, r.sequence(g.Low, g.High), nil)
	}
	if from == nil {
		r.Null("%q has no list to go through", it.name)
		return false
	}
	for _, item := range AsList(from) {
		if !r.iterate(s.With(it.name, item), iterators[1:], visit) {
			return false
		}
	}
	return true
}

// sequence lists the integers or days from one to another, upwards or downwards.
func (r *Run) sequence(from, to Value) Value {
	var step Value
	switch x := from.(type) {
	case Number:
		y, _ := to.(Number)
		if y == nil || !isInteger(x) || !isInteger(y) {
			return nil
		}
		step = apd.New(1, 0)
	case Date:
		step = Duration{Int(secondsPerDay)}
	}
	direction, ok := Order(from, to)
	if !ok || step == nil || TypeOf(from) != TypeOf(to) {
		return nil
	}
	items := List{from}
	for order := direction; order != 0; order, _ = Order(from, to) {
		from = r.Arithmetic(pick(direction < 0, "+", "-"), from, step)
		items = append(items, from)
	}
	return items
}

func isInteger(n Number) bool {
	var fraction apd.Decimal
	n.Modf(nil, &fraction)
	return fraction.IsZero()
}

// typeTest reports whether a value that is not null is of a type.
type typeTest func(r *Run, s *Scope, v Value) bool

// TypePrefix begins the names in a Scope that hold a model's types, each as a Function that tests a value.
const TypePrefix = "type "

var typeNames = func() *Names {
	names := new(Names)
	names.Add("Any", "Null", "boolean", "string", "number", "list", "context", "date", "time", "date and time",
		"days and time duration", "years and months duration", "duration", "range", "function")
	return names
}()

func (p *parser) typeName() (test typeTest) {
	name, size := typeNames.match(p.rest)
	if _, declared := p.names.match(p.rest); declared > size {
		name = p.name()
		return func(r *Run, s *Scope, v Value) bool {
			own, _ := r.Lookup(s, TypePrefix+name)
			f, ok := own.(*Function)
			return ok && r.Call(f, nil, List{v}) == true
		}
	} else if size == 0 {
		p.fail("%.40q is not a type", firstPart(p.rest))
	}
	p.advance(size)
	var keys []string
	var inner []typeTest
	part := func() node {
		if name == "context" {
			keys = append(keys, p.name())
			p.expect(":")
		}
		inner = append(inner, p.typeName())
		return node{}
	}
	if slices.Contains([]string{"list", "context", "range", "function"}, name) && p.accept("<") {
		if p.items(">", func() { p.nested(part) }); name == "function" && p.accept("->") {
			p.nested(part)
		}
	}
	return func(r *Run, s *Scope, v Value) bool {
		if r.Spend(1); name == "Any" || !strings.HasSuffix(TypeOf(v), pick(name == "duration", name, "\x00")) && TypeOf(v) != name {
			return name == "Any"
		}
		for i, test := range inner {
			var parts List
			switch v := v.(type) {
			case List:
				parts = v
			case Range:
				parts = List{v.Low, v.High}
			case Context:
				field, ok := v[keys[i]]
				if parts = (List{field}); !ok {
					return false
				}
			}
			if r.Spend(len(parts)); slices.ContainsFunc(parts, func(part Value) bool { return part != nil && !test(r, s, part) }) {
				return false
			}
		}
		return true
	}
}
