package feel

import (
	"cmp"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

func isTemporal(v Value) bool {
	switch v.(type) {
	case Date, Time, DateTime, Duration, Months:
		return true
	}
	return false
}

// align reads text as a date, time or duration where it meets one, because
// JSON has no other way to hold them.
func (r *Run) align(a, b Value) (Value, Value) {
	if s, ok := a.(string); ok && isTemporal(b) {
		if parsed := r.Temporal(s); parsed != nil {
			return parsed, b
		}
	} else if s, ok := b.(string); ok && isTemporal(a) {
		if parsed := r.Temporal(s); parsed != nil {
			return a, parsed
		}
	}
	return a, b
}

// Order compares two values of one ordered type. A date beside a date and time is its midnight in UTC.
func Order(a, b Value) (order int, ok bool) {
	switch x := a.(type) {
	case Number:
		if y, ok := b.(Number); ok {
			return x.Cmp(y), true
		}
	case string:
		y, ok := b.(string)
		return strings.Compare(x, y), ok
	case Months:
		y, ok := b.(Months)
		return cmp.Compare(x, y), ok
	case Duration:
		if y, ok := b.(Duration); ok {
			return x.Seconds.Cmp(y.Seconds), true
		}
	case Time:
		y, ok := b.(Time)
		return x.At.Compare(y.At), ok
	case Date, DateTime:
		from, _ := instant(a)
		to, ok := instant(b)
		return from.At.Compare(to.At), ok
	}
	return 0, false
}

func instant(v Value) (DateTime, bool) {
	if d, ok := v.(Date); ok {
		return DateTime{At: d.At, Local: true}, true
	}
	t, ok := v.(DateTime)
	return t, ok
}

func (r *Run) order(a, b Value) (int, bool) {
	if s, ok := a.(string); ok {
		r.Spend(len(s) / (16 * bytesPerOperation))
	}
	order, ok := Order(a, b)
	if !ok {
		if order, ok = Order(r.align(a, b)); !ok && r.Reason == "" {
			r.Null("cannot compare %s with %s", Describe(a), Describe(b))
		}
	}
	return order, ok
}

// Equal gives true, false, or null for values of different types.
func (r *Run) Equal(a, b Value) Value {
	if r.Spend(1); a == nil || b == nil {
		return a == nil && b == nil
	}
	switch x := a.(type) {
	case bool:
		if y, ok := b.(bool); ok {
			return x == y
		}
	case List:
		if y, ok := b.(List); ok {
			for i := 0; i < len(x) && len(x) == len(y); i++ {
				if r.Equal(x[i], y[i]) != true {
					return false
				}
			}
			return len(x) == len(y)
		}
	case Context:
		if y, ok := b.(Context); ok {
			// Every entry is looked at, so that the order of a map does not decide the cost.
			same := len(x) == len(y)
			for key, item := range x {
				other, found := y[key]
				same = r.Equal(item, other) == true && found && same
			}
			return same
		}
	case Range:
		if y, ok := b.(Range); ok {
			return x.operator == y.operator && x.LowClosed == y.LowClosed && x.HighClosed == y.HighClosed &&
				r.Equal(x.Low, y.Low) == true && r.Equal(x.High, y.High) == true
		}
	case *Function:
		return x == b
	}
	if order, ok := r.order(a, b); ok {
		return order == 0
	}
	return nil
}

func (r *Run) compare(operator string, a, b Value) Value {
	switch operator {
	case "=":
		return r.Equal(a, b)
	case "!=":
		return not(r.Equal(a, b))
	}
	order, ok := r.order(a, b)
	if !ok {
		return nil
	}
	return order == 0 && len(operator) == 2 || order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>'
}

func not(v Value) Value {
	if b, ok := v.(bool); ok {
		return !b
	}
	return nil
}

// junction is "or" if decisive is true, and else "and", with null as unknown.
func junction(decisive bool, a, b Value) Value {
	x, xKnown := a.(bool)
	y, yKnown := b.(bool)
	switch {
	case xKnown && x == decisive, yKnown && y == decisive:
		return decisive
	case xKnown && yKnown:
		return !decisive
	}
	return nil
}

// comparison makes the range of values x for which "x operator v" holds.
func comparison(operator string, v Value) Range {
	switch operator {
	case "<", "<=":
		return Range{High: v, HighClosed: operator == "<=", operator: operator}
	case ">", ">=":
		return Range{Low: v, LowClosed: operator == ">=", operator: operator}
	}
	return Range{Low: v, High: v, LowClosed: operator == "=", HighClosed: operator == "=", operator: operator}
}

func (g Range) endpoint() Value { return pick(g.Low == nil, g.High, g.Low) }

func (r *Run) within(v Value, g Range) Value {
	if g.operator != "" {
		return r.compare(g.operator, v, g.endpoint())
	}
	return junction(false, r.compare(pick(g.LowClosed, ">=", ">"), v, g.Low), r.compare(pick(g.HighClosed, "<=", "<"), v, g.High))
}

// Arithmetic applies +, -, *, / or **.
func (r *Run) Arithmetic(operator string, a, b Value) Value {
	var result Value
	switch x := a.(type) {
	case Number:
		if y, ok := b.(Number); ok {
			return r.calculate(operator, x, y)
		}
	case string:
		if y, ok := b.(string); ok && operator == "+" {
			r.Spend((len(x) + len(y)) / bytesPerOperation)
			return x + y
		}
	}
	if x, y := r.align(a, b); isTemporal(x) || isTemporal(y) {
		result = r.temporalArithmetic(operator, x, y)
	}
	if result == nil {
		return r.Null("cannot compute %s %s %s", lazy{a}, operator, lazy{b})
	}
	return result
}

var numberOperations = map[string]func(d, x, y *apd.Decimal) (apd.Condition, error){
	"+": decimal128.Add, "-": decimal128.Sub, "*": decimal128.Mul, "/": decimal128.Quo, "**": power,
}

// powerCost is what a power, root or logarithm costs, in operations.
const powerCost = 2000

func (r *Run) calculate(operator string, x, y Number) Value {
	// Adding numbers of different magnitudes writes out the digits between them.
	r.Spend(2 + int(max(x.Exponent-y.Exponent, y.Exponent-x.Exponent))/bytesPerOperation)
	if operator == "**" {
		r.Spend(powerCost)
		if y.NumDigits()+int64(y.Exponent) > 9 {
			return r.Null("the exponent is too large")
		}
	}
	result := new(apd.Decimal)
	if operator == "/" && y.IsZero() {
		return r.Null("it divides by zero")
	} else if _, err := numberOperations[operator](result, x, y); err != nil || result.Form != apd.Finite {
		return r.Null("%s %s %s is out of range", lazy{x}, operator, lazy{y})
	}
	if operator == "/" {
		result.Reduce(result)
	}
	return result
}

// length returns a duration's number of units, and what makes one of its type.
func length(v Value) (Number, func(Number) Value) {
	switch v := v.(type) {
	case Duration:
		return v.Seconds, newDuration
	case Months:
		return Int(int64(v)), newMonths
	}
	return nil, nil
}

func (r *Run) temporalArithmetic(operator string, a, b Value) Value {
	r.Spend(8)
	x, remake := length(a)
	y, _ := length(b)
	factor, scales := b.(Number)
	switch sum := operator == "+" || operator == "-"; {
	case x != nil && TypeOf(a) == TypeOf(b) && operator == "/":
		return r.calculate("/", x, y)
	case x != nil && (sum && TypeOf(a) == TypeOf(b) || scales && (operator == "*" || operator == "/")):
		if n, ok := r.calculate(operator, x, cmp.Or(y, factor)).(Number); ok {
			return remake(n)
		}
		return nil
	case x != nil && y == nil && operator == "+" && !scales, x == nil && y != nil && operator == "*" && TypeOf(a) == "number":
		return r.temporalArithmetic(operator, b, a)
	case !sum || x != nil:
		return nil
	case y != nil:
		return move(a, pick(operator == "-", r.negate(b), b))
	case operator == "+":
		return nil
	}
	if to, ok := a.(Time); ok {
		from, ok := b.(Time)
		return pick(ok && from.Local == to.Local, between(from.At, to.At), nil)
	}
	to, toOK := instant(a)
	from, fromOK := instant(b)
	return pick(toOK && fromOK, between(from.At, to.At), nil)
}

func move(v, by Value) Value {
	switch v := v.(type) {
	case Date:
		t, ok := shift(v.At, by)
		return pick[Value](ok, DateOf(t), nil)
	case DateTime:
		t, ok := shift(v.At, by)
		return pick[Value](ok, DateTime{t, v.Local}, nil)
	case Time:
		t, ok := shift(v.At, by)
		return pick[Value](ok && TypeOf(by) != TypeOf(Months(0)), timeOf(DateTime{t, v.Local}), nil)
	}
	return nil
}

func (r *Run) negate(v Value) Value {
	if n, ok := v.(Number); ok {
		return new(apd.Decimal).Neg(n)
	}
	if n, remake := length(v); n != nil {
		return remake(new(apd.Decimal).Neg(n))
	}
	return r.Null("cannot negate %s", lazy{v})
}

// field reads owner.name. On a list it gives that field of each item.
func (r *Run) field(owner Value, name string) Value {
	switch owner := owner.(type) {
	case Context:
		if value, ok := owner[name]; ok {
			return value
		}
	case List:
		r.Spend(len(owner))
		fields := make(List, len(owner))
		for i, item := range owner {
			fields[i] = r.field(item, name)
		}
		return fields
	case string:
		if value, ok := property(r.Temporal(owner), name); ok {
			return value
		}
	default:
		if value, ok := property(owner, name); ok {
			return value
		}
	}
	return r.Null("%s has no field %q", lazy{owner}, name)
}

// AsList takes any other value as a list of one.
func AsList(v Value) List {
	if items, ok := v.(List); ok {
		return items
	}
	return List{v}
}

// Filter gives the item at the position that test computes, or the items for which it holds.
func (r *Run) Filter(s *Scope, of Value, test func(*Run, *Scope) Value) Value {
	if of == nil {
		return nil
	}
	items, kept := AsList(of), List{}
	for i := 0; i == 0 || i < len(items); i++ {
		r.Spend(1)
		inner := s
		if i < len(items) {
			inner = s.With("item", items[i])
			if fields, ok := items[i].(Context); ok {
				inner = inner.WithAll(fields)
			}
		}
		switch result := test(r, inner).(type) {
		case Number:
			at, ok := position(result, len(items))
			if !ok {
				return r.Null("a list of %d has no item at %s", len(items), formatNumber(result))
			}
			return items[at]
		case bool:
			if result && i < len(items) {
				kept = append(kept, items[i])
			}
		}
	}
	return kept
}

// position turns FEEL's count from 1, or from -1 at the end, into an index.
func position(n Number, size int) (int, bool) {
	at, ok := whole(n)
	at += pick(at < 0, int64(size), -1)
	return int(at), ok && at >= 0 && at < int64(size)
}
