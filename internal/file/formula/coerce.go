package formula

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The operators of JUEL, which converts their operands by the rules of the Jakarta Expression Language.
var coercing = map[string]operation{
	"+": coercedArithmetic("+"), "-": coercedArithmetic("-"), "*": coercedArithmetic("*"), "/": coercedArithmetic("/"), "%": coercedArithmetic("%"),
	"<": coercedOrder(-1), "<=": coercedOrder(-1, 0), ">": coercedOrder(1), ">=": coercedOrder(0, 1),
	"contains": javaContains,
}

var numberText = regexp.MustCompile(`^([-+]?)0*(\d*)(\.\d*)?([eE][-+]?\d+)?$`)

func toNumber(v Value) (Value, error) {
	switch v := v.(type) {
	case nil:
		return integer(0), nil
	case json.Number:
		return v, nil
	case string:
		if v == "" {
			return integer(0), nil
		}
		mantissa, _, _ := strings.Cut(strings.ToLower(v[:min(len(v), maxDigits)]), "e")
		if len(v) > maxDigits || !strings.ContainsAny(mantissa, "0123456789") {
			break
		}
		if m := numberText.FindStringSubmatch(v); m != nil {
			if m[2] == "" {
				m[2] = "0"
			}
			return json.Number(strings.TrimPrefix(m[1], "+") + m[2] + strings.TrimSuffix(m[3], ".") + m[4]), nil
		}
	}
	return nil, fmt.Errorf("found %s where a number is needed", Describe(v))
}

func toNumbers(args []Value) (numbers []Value, err error) {
	numbers = make([]Value, len(args))
	for i := 0; i < len(args) && err == nil; i++ {
		numbers[i], err = toNumber(args[i])
	}
	return numbers, err
}

func toBoolean(_ *run, args []Value) (Value, error) {
	switch v := args[0].(type) {
	case nil:
		return false, nil
	case string:
		return strings.EqualFold(v, "true"), nil
	}
	return as[bool](args[0])
}

func either[T any](args []Value) bool {
	return slices.ContainsFunc(args, func(v Value) bool {
		_, ok := v.(T)
		return ok
	})
}

func coercedArithmetic(operator string) operation {
	return func(r *run, args []Value) (Value, error) {
		if args[0] == nil && args[1] == nil {
			return integer(0), nil
		}
		numbers, err := toNumbers(args)
		if err == nil {
			return arithmetic(operator)(r, numbers)
		} else if result, ok := r.temporalArithmetic(operator, args); ok {
			return result, nil
		} else if operator == "+" && either[string](args) {
			return nil, fmt.Errorf("%w; JUEL's + only adds, so join texts as ${a}${b} or a.concat(b)", err)
		}
		return nil, err
	}
}

func coercedOrder(accepted ...int) operation {
	return func(r *run, args []Value) (_ Value, err error) {
		switch {
		case args[0] == nil || args[1] == nil:
			return args[0] == nil && args[1] == nil && len(accepted) == 2, nil
		case either[json.Number](args):
			args, err = toNumbers(args)
		case either[bool](args) && !either[[]Value](args) && !either[Object](args):
			args = []Value{fmt.Sprint(args[0]), fmt.Sprint(args[1])}
		}
		if err != nil {
			return nil, err
		}
		return ordered(accepted...)(r, args)
	}
}

func coercedEquals(r *run, args []Value) (Value, error) {
	switch {
	case args[0] == nil || args[1] == nil:
	case either[json.Number](args):
		numbers, err := toNumbers(args)
		if err != nil {
			return nil, err
		}
		args = numbers
	case either[bool](args):
		a, err := toBoolean(r, args)
		if err != nil {
			return nil, err
		}
		b, err := toBoolean(r, args[1:])
		return a == b, err
	}
	return same(r, args)
}

// same is Java's equals, for which values of different types differ.
func same(r *run, args []Value) (Value, error) {
	equal, err := r.equal(args[0], args[1])
	if _, mixed := err.(incomparable); mixed { //nolint:errorlint // equal never wraps it
		return false, nil
	}
	return equal, err
}

func javaContains(r *run, args []Value) (Value, error) {
	switch whole := args[0].(type) {
	case []Value:
		for _, item := range whole {
			if found, err := same(r, []Value{item, args[1]}); found == true || err != nil {
				return found, err
			}
		}
		return false, nil
	case nil:
		return nil, nil
	}
	return contains(r, args)
}

// coercedMember gives null for a field of null and for a position outside a list.
func coercedMember(owner string, optional bool) operation {
	strict := member(owner, optional)
	return func(r *run, args []Value) (Value, error) {
		if args[0] == nil || args[1] == nil {
			return nil, nil
		}
		items, isList := args[0].([]Value)
		if !isList {
			return strict(r, args)
		}
		position, err := toNumber(args[1])
		if err != nil {
			return nil, fmt.Errorf("%s is a list: %w", owner, err)
		}
		n, err := r.rational(position)
		if err != nil {
			return nil, err
		}
		if at := truncate(n); at.IsInt64() && at.Sign() >= 0 && at.Int64() < int64(len(items)) {
			return items[at.Int64()], nil
		}
		return nil, nil
	}
}
