package formula

import (
	"slices"
	"strconv"
	"strings"
)

// feel translates the expression language of Camunda 8 and DMN.
type feel struct {
	scanner
	// bound are the names that enclosing some, every and for expressions declare.
	bound []string
}

var (
	feelLogic       = []map[string]string{{"or": "||"}, {"and": "&&"}}
	feelComparisons = map[string]string{"=": "==", "!=": "!=", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
	feelArithmetic  = []map[string]string{{"+": "+", "-": "-"}, {"*": "*", "/": "/"}}
	feelLoops       = map[string][2]string{"some": {"satisfies", "any"}, "every": {"satisfies", "all"}, "for": {"return", "map"}}
	feelKeywords    = []string{"and", "between", "else", "in", "or", "return", "satisfies", "then"}
)

var feelFunctions = map[string]string{
	"not": "(!$0)", "count": "len($0)", "sum": "sum($0)", "abs": "abs($0)", "now": "now()",
	"string": "string($0)", "number": "number($0)", "string length": "len($0)",
	"upper case": "upper($0)", "lower case": "lower($0)", "trim": "trim($0)",
	"contains": "($0 contains $1)", "list contains": "($0 contains $1)",
	"starts with": "($0 startsWith $1)", "ends with": "($0 endsWith $1)",
	"is defined": "($0 != nil)", "is empty": "(len($0) == 0)", "get or else": "($0 ?? $1)",
	// Dates and durations are ISO 8601 text, which is what timers read.
	"duration": "$0", "date and time": "$0",
}

func (f *feel) expression() string {
	return f.nested(func() string {
		if f.accept("if") {
			test := f.expression()
			f.expect("then")
			yes := f.expression()
			f.expect("else")
			return "(" + test + " ? " + yes + " : " + f.expression() + ")"
		}
		if loop, ok := feelLoops[f.token]; ok {
			f.next()
			return f.loop(loop[0], loop[1])
		}
		return f.binary(feelLogic, f.comparison)
	})
}

func (f *feel) loop(keyword, function string) string {
	name := f.name()
	f.expect("in")
	items := f.expression()
	f.expect(keyword)
	f.bound = append(f.bound, name)
	defer func() { f.bound = f.bound[:len(f.bound)-1] }()
	return function + "(" + items + ", {let " + f.variable(name) + " = #; " + f.expression() + "})"
}

// variable names a declared variable by its depth, so that it hides no other.
func (f *feel) variable(name string) string {
	for depth, bound := range slices.Backward(f.bound) {
		if bound == name {
			return "$item" + strconv.Itoa(depth)
		}
	}
	return Variable(name)
}

func (f *feel) comparison() string {
	operand := func() string { return f.binary(feelArithmetic, f.unary) }
	left := operand()
	switch {
	case feelComparisons[f.token] != "":
		return "(" + left + " " + feelComparisons[f.next()] + " " + operand() + ")"
	case f.token == "==":
		return f.fail("FEEL compares with one =, not ==")
	case f.accept("between"):
		low := operand()
		f.expect("and")
		return "(let $value = " + left + "; $value >= " + low + " && $value <= " + operand() + ")"
	case !f.accept("in"):
		return left
	case f.accept("("):
		return "(" + left + " in [" + strings.Join(f.items(")", f.expression), ", ") + "])"
	}
	return "(" + left + " in " + operand() + ")"
}

func (f *feel) unary() string {
	if f.accept("-") {
		return "(-" + f.nested(f.unary) + ")"
	}
	code := f.primary()
	for {
		switch {
		case f.accept("."):
			code = field(code, f.name())
		case f.accept("["):
			code += "[" + f.index() + "]"
		default:
			return code
		}
	}
}

// index reads a position, which FEEL counts from 1, or from -1 at the end.
func (f *feel) index() string {
	fromEnd := f.accept("-")
	at, err := strconv.Atoi(f.next())
	if err != nil || at == 0 || !f.accept("]") {
		return f.fail("only a position such as [1] or [-1] may follow a list; use some or every instead of a filter")
	}
	if fromEnd {
		return strconv.Itoa(-at)
	}
	return strconv.Itoa(at - 1)
}

func (f *feel) primary() string {
	if code, ok := f.literal(); ok {
		return "(" + code + ")"
	}
	switch {
	case f.accept("("):
		defer f.expect(")")
		return f.expression()
	case f.accept("["):
		return "[" + strings.Join(f.items("]", f.expression), ", ") + "]"
	case f.accept("{"):
		return "({" + strings.Join(f.items("}", f.entry), ", ") + "})"
	}
	name, words := f.name(), 1
	for ; f.atName() && (!slices.Contains(feelKeywords, f.token) || f.continuesFunction(name)); words++ {
		name += " " + f.next()
	}
	switch called := f.accept("("); {
	case called && feelFunctions[name] == "":
		return f.fail("the FEEL function %q is not supported; compute the value in a handler", name)
	case called:
		return f.apply(name, feelFunctions[name], f.items(")", f.expression))
	case words > 1:
		return f.fail("%q is not one name; put a name with spaces between backticks", name)
	}
	return f.variable(name)
}

// continuesFunction reports whether the keyword at hand is part of a function's name.
func (f *feel) continuesFunction(begun string) bool {
	after := strings.TrimSpace(f.rest)
	return begun == "date" && f.token == "and" && strings.HasPrefix(after, "time(") ||
		begun == "get" && f.token == "or" && strings.HasPrefix(after, "else") ||
		begun == "get or" && f.token == "else"
}

func (f *feel) entry() string {
	key, quoted := f.literal()
	if !quoted {
		key = Quote(f.name())
	}
	f.expect(":")
	return key + ": " + f.expression()
}
