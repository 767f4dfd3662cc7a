package formula

import (
	"maps"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/steptable/steptable/internal/file/feel"
)

// The functions behind the Java methods that JUEL may call.

func truncate(n *big.Rat) *big.Int { return new(big.Int).Quo(n.Num(), n.Denom()) }

func wholePart(r *run, args []Value) (Value, error) {
	n, err := r.rational(args[0])
	if err != nil {
		return nil, err
	}
	return decimal(new(big.Rat).SetInt(truncate(n))), nil
}

func compare(r *run, args []Value) (Value, error) {
	order, err := r.order(args[0], args[1])
	return integer(order), err
}

func isSet(r *run, args []Value) (Value, error) {
	name, err := as[string](args[0])
	_, set := r.Vars[name]
	return set, err
}

func variableNamed(r *run, args []Value) (Value, error) {
	name, err := as[string](args[0])
	return r.Vars[name], err
}

// get is that of a Java map, which gives null for a missing key, or of a list.
func get(r *run, args []Value) (Value, error) {
	if _, isList := args[0].([]Value); isList {
		if item, err := coercedMember("the value", false)(r, args); item != nil || err != nil {
			return item, err
		}
		return member("the value", false)(r, []Value{args[0], args[1]})
	}
	return member("the value", true)(r, args)
}

func indexOf(r *run, args []Value) (Value, error) {
	if items, ok := args[0].([]Value); ok {
		for i, item := range items {
			if found, err := same(r, []Value{item, args[1]}); found == true || err != nil {
				return integer(i), err
			}
		}
		return integer(-1), nil
	}
	at := -1
	_, err := textTest(func(whole, part string) bool {
		if at = strings.Index(whole, part); at > 0 {
			at = utf8.RuneCountInString(whole[:at])
		}
		return true
	})(r, args)
	return integer(at), err
}

// entries lists an object's keys or values, in the order of the keys.
func entries(values bool) operation {
	return func(r *run, args []Value) (Value, error) {
		fields, err := as[Object](args[0])
		list := []Value{}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if list = append(list, key); values {
				list[len(list)-1] = fields[key]
			}
		}
		if err != nil {
			return nil, err
		}
		return list, r.spend(4 * len(list))
	}
}

// inFEEL makes a function of a FEEL expression over a, b and c, for which null is a failure.
func inFEEL(source string) operation {
	return func(r *run, args []Value) (value Value, err error) {
		e, err := feel.Parse(source, nil)
		if err != nil {
			return nil, err
		}
		inner := feel.Run{Variables: Object{}}
		for i, arg := range args {
			inner.Variables[string(rune('a'+i))] = arg
		}
		err = inner.Do(func() {
			inner.Spend(budget - r.left + 20*len(source))
			if value = inner.Export(e.Eval(&inner, nil)); value == nil {
				inner.Stop("%s", inner.Reason)
			}
		})
		r.left = budget - inner.Spent()
		return value, err
	}
}

func replaceText(r *run, args []Value) (Value, error) {
	var texts [3]string
	for i := range texts {
		var err error
		if texts[i], err = as[string](args[i]); err != nil {
			return nil, err
		}
	}
	if err := r.spend((len(texts[0]) + strings.Count(texts[0], texts[1])*len(texts[2])) / bytesPerOperation); err != nil {
		return nil, err
	}
	return strings.ReplaceAll(texts[0], texts[1], texts[2]), nil
}

// splitText drops empty parts at the end, as Java does.
func splitText(r *run, args []Value) (Value, error) {
	value, err := inFEEL(`split(a, b)`)(r, args)
	parts, _ := value.([]Value)
	for len(parts) > 1 && parts[len(parts)-1] == "" {
		parts = parts[:len(parts)-1]
	}
	return parts, err
}

func concat(r *run, args []Value) (Value, error) {
	left, err := as[string](args[0])
	if err != nil {
		return nil, err
	}
	value, err := toText(r, args[1:])
	right, _ := value.(string)
	if err == nil {
		err = r.spend((len(left) + len(right)) / bytesPerOperation)
	}
	if err != nil {
		return nil, err
	}
	return left + right, nil
}
