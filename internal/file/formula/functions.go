package formula

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

type operation func(r *run, args []Value) (Value, error)

var operators = map[string]operation{
	"+": add, "-": arithmetic("-"), "*": arithmetic("*"), "/": arithmetic("/"), "%": arithmetic("%"),
	"==": equals, "<": ordered(-1), "<=": ordered(-1, 0), ">": ordered(1), ">=": ordered(0, 1),
	"in":         func(r *run, args []Value) (Value, error) { return contains(r, []Value{args[1], args[0]}) },
	"contains":   contains,
	"startsWith": textTest(strings.HasPrefix),
	"endsWith":   textTest(strings.HasSuffix),
}

var functions = map[string]struct {
	arity int
	call  operation
}{
	"abs":         {1, abs},
	"businessKey": {0, func(r *run, _ []Value) (Value, error) { return r.BusinessKey, nil }},
	"empty":       {1, empty},
	"fromJSON":    {1, fromJSON},
	"len":         {1, length},
	"lower":       {1, textChange(strings.ToLower)},
	"now":         {0, func(r *run, _ []Value) (Value, error) { return r.Now.UTC().Format(time.RFC3339), nil }},
	"number":      {1, number},
	"string":      {1, toText},
	"sum":         {1, sum},
	"toJSON":      {1, toJSON},
	"trim":        {1, textChange(strings.TrimSpace)},
	"upper":       {1, textChange(strings.ToUpper)},
	"urlEscape":   {1, urlEscape},
	"jsonEscape":  {1, jsonEscape},

	"compare":     {2, compare},
	"concat":      {2, concat},
	"dateAdd":     {3, dateAdd},
	"datePart":    {2, datePart},
	"get":         {2, get},
	"indexOf":     {2, indexOf},
	"int":         {1, wholePart},
	"isSet":       {1, isSet},
	"keys":        {1, entries(false)},
	"matchesAll":  {2, inFEEL(`matches(a, "^(?:" + b + ")$")`)},
	"pluck":       {2, inFEEL(`(for row in a return get value(row, b))[item != null]`)},
	"replace":     {3, replaceText},
	"replaceAll":  {3, inFEEL(`replace(a, b, c)`)},
	"same":        {2, same},
	"split":       {2, splitText},
	"textBetween": {3, inFEEL(`assert(substring(a, b + 1, c - b), b >= 0 and c <= string length(a), "the positions are outside the text")`)},
	"textFrom":    {2, inFEEL(`assert(substring(a, b + 1), b in [0..string length(a)], "the position is outside the text")`)},
	"values":      {1, entries(true)},
	"variable":    {1, variableNamed},
}

func variable(name string, optional bool) operation {
	return func(r *run, _ []Value) (Value, error) {
		value, ok := r.Vars[name]
		if !ok && !optional {
			return nil, fmt.Errorf("the variable %q is %w", name, ErrUnset)
		}
		return value, nil
	}
}

func member(owner string, optional bool) operation {
	return func(r *run, args []Value) (Value, error) {
		if err := r.weigh(args[1]); err != nil {
			return nil, err
		}
		switch key := args[1].(type) {
		case string:
			if items, ok := args[0].([]Value); ok {
				return project(r, items, key, member(owner, optional))
			}
			fields, _ := args[0].(Object)
			if value, ok := fields[key]; ok || optional {
				return value, nil
			}
			return nil, fmt.Errorf("%s is %s with no field %q", owner, Describe(args[0]), key)
		case json.Number:
			items, _ := args[0].([]Value)
			at, err := key.Int64()
			if at < 0 {
				at += int64(len(items))
			}
			if err == nil && 0 <= at && at < int64(len(items)) {
				return items[at], nil
			}
		}
		if optional {
			return nil, nil
		}
		return nil, fmt.Errorf("%s is %s with no item at %s", owner, Describe(args[0]), Describe(args[1]))
	}
}

// project reads one field of each item of a list.
func project(r *run, items []Value, key string, read operation) (_ Value, err error) {
	fields := make([]Value, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		fields[i], err = read(r, []Value{items[i], key})
	}
	return fields, err
}

func expect[T bool | []Value](_ *run, args []Value) (Value, error) { return as[T](args[0]) }

func equals(r *run, args []Value) (Value, error) { return r.equal(args[0], args[1]) }

func list(_ *run, args []Value) (Value, error) { return append([]Value{}, args...), nil }

func object(r *run, args []Value) (Value, error) {
	fields := Object{}
	for pair := range slices.Chunk(args, 2) {
		key, err := as[string](pair[0])
		if err = errors.Join(err, r.weigh(key)); err != nil {
			return nil, err
		}
		fields[key] = pair[1]
	}
	return fields, nil
}

func ordered(accepted ...int) operation {
	return func(r *run, args []Value) (Value, error) {
		order, err := r.order(args[0], args[1])
		return slices.Contains(accepted, order), err
	}
}

func add(r *run, args []Value) (Value, error) {
	left, ok := args[0].(string)
	if !ok {
		return arithmetic("+")(r, args)
	} else if later, ok := r.temporalArithmetic("+", args); ok {
		return later, nil
	}
	right, err := as[string](args[1])
	if err == nil {
		err = r.weigh(args)
	}
	if err != nil {
		return nil, err
	}
	return left + right, nil
}

func arithmetic(operator string) operation {
	return func(r *run, args []Value) (Value, error) {
		x, err := r.rational(args[0])
		if err != nil {
			if result, ok := r.temporalArithmetic(operator, args); ok {
				return result, nil
			}
			return nil, err
		}
		y, err := r.rational(args[1])
		switch {
		case err != nil:
			return nil, err
		case operator == "+":
			return decimal(x.Add(x, y)), nil
		case operator == "-":
			return decimal(x.Sub(x, y)), nil
		case operator == "*":
			return decimal(x.Mul(x, y)), nil
		case y.Sign() == 0:
			return nil, errors.New("it divides by zero")
		}
		quotient := new(big.Rat).Quo(x, y)
		if operator == "/" {
			return decimal(quotient), nil
		}
		quotient.SetInt(truncate(quotient))
		return decimal(x.Sub(x, quotient.Mul(quotient, y))), nil
	}
}

func abs(r *run, args []Value) (Value, error) {
	n, err := r.rational(args[0])
	if err != nil {
		return nil, err
	}
	return decimal(n.Abs(n)), nil
}

func sum(r *run, args []Value) (Value, error) {
	items, err := as[[]Value](args[0])
	if err != nil {
		return nil, err
	}
	total := new(big.Rat)
	for _, item := range items {
		n, err := r.rational(item)
		if err != nil {
			return nil, err
		}
		total.Add(total, n)
	}
	return decimal(total), nil
}

func contains(r *run, args []Value) (Value, error) {
	switch whole := args[0].(type) {
	case []Value:
		for _, item := range whole {
			if same, err := r.equal(item, args[1]); same || err != nil {
				return same, err
			}
		}
		return false, nil
	case Object:
		key, err := as[string](args[1])
		_, found := whole[key]
		return found, errors.Join(err, r.weigh(key))
	}
	return textTest(strings.Contains)(r, args)
}

func textTest(test func(whole, part string) bool) operation {
	return func(r *run, args []Value) (Value, error) {
		whole, err := as[string](args[0])
		if err != nil {
			return nil, err
		}
		part, err := as[string](args[1])
		return test(whole, part), errors.Join(err, r.weigh(args))
	}
}

func textChange(change func(string) string) operation {
	return func(r *run, args []Value) (Value, error) {
		s, err := as[string](args[0])
		return change(s), errors.Join(err, r.weigh(s))
	}
}

func length(r *run, args []Value) (Value, error) {
	switch v := args[0].(type) {
	case string:
		return integer(utf8.RuneCountInString(v)), r.weigh(v)
	case []Value:
		return integer(len(v)), nil
	case Object:
		return integer(len(v)), nil
	}
	return nil, fmt.Errorf("%s has no length", Describe(args[0]))
}

func empty(r *run, args []Value) (Value, error) {
	switch args[0].(type) {
	case nil, bool, json.Number:
		return args[0] == nil, nil
	}
	size, err := length(r, args)
	return size == integer(0), err
}

func number(r *run, args []Value) (Value, error) {
	value, err := fromJSON(r, args)
	if _, ok := value.(json.Number); !ok || err != nil {
		return nil, fmt.Errorf("%s is not a number", Describe(args[0]))
	}
	return value, nil
}

// fromJSON leaves alone a value that is not text, since it is parsed already.
func fromJSON(r *run, args []Value) (Value, error) {
	s, ok := args[0].(string)
	if !ok {
		return args[0], nil
	}
	if err := r.spend(len(s) / 2); err != nil {
		return nil, err
	}
	value, err := Decode([]byte(s))
	if err != nil {
		return nil, fmt.Errorf("%s is not JSON", Describe(s))
	}
	return value, nil
}

func toJSON(r *run, args []Value) (Value, error) {
	if err := r.weigh(args[0]); err != nil {
		return nil, err
	}
	data, err := json.Marshal(args[0])
	return string(data), err
}

func toText(r *run, args []Value) (Value, error) {
	switch args[0].(type) {
	case nil:
		return "", nil
	case string:
		return args[0], nil
	}
	return toJSON(r, args)
}

// urlEscape makes a value one path segment or query value.
func urlEscape(r *run, args []Value) (Value, error) {
	value, err := toText(r, args)
	if err != nil {
		return nil, err
	}
	s, _ := value.(string)
	if s == "." || s == ".." || args[0] == nil {
		return nil, fmt.Errorf("%s would change the URL's path", Describe(args[0]))
	}
	return strings.ReplaceAll(url.QueryEscape(s), "+", "%20"), r.weigh(s)
}

// jsonEscape makes a value fit between the quotes of a JSON string.
func jsonEscape(r *run, args []Value) (Value, error) {
	value, err := toText(r, args)
	if err != nil {
		return nil, err
	}
	if value, err = toJSON(r, []Value{value}); err != nil {
		return nil, err
	}
	quoted, _ := value.(string)
	return quoted[1 : len(quoted)-1], nil
}
