package formula

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/file/feel"
	"github.com/steptable/steptable/internal/text"
)

// Decode reads one JSON value and keeps its numbers exact.
func Decode(data []byte) (Value, error) {
	var raw json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var value Value
	err := decoder.Decode(&value)
	return value, err
}

// Describe names a value in a message.
func Describe(v Value) string {
	const shown = 40
	switch v := v.(type) {
	case nil:
		return "null"
	case string:
		return fmt.Sprintf("the text %q", text.Cut(v, shown))
	case json.Number:
		return "the number " + text.Cut(string(v), shown)
	case bool:
		return strconv.FormatBool(v)
	}
	return kind(v)
}

func kind(v Value) string {
	switch v.(type) {
	case bool:
		return "true or false"
	case string:
		return "text"
	case json.Number:
		return "a number"
	case []Value:
		return "a list"
	case Object:
		return "an object"
	}
	return "null"
}

func as[T bool | string | json.Number | []Value | Object](v Value) (T, error) {
	typed, ok := v.(T)
	if !ok {
		return typed, fmt.Errorf("found %s where %s is needed", Describe(v), kind(typed))
	}
	return typed, nil
}

// Text writes a value as text: a string as it is, anything else as JSON.
func Text(v Value) (string, error) {
	if s, ok := v.(string); ok {
		return s, nil
	}
	data, err := json.Marshal(v)
	return string(data), err
}

func integer[T int | int64](n T) json.Number { return json.Number(strconv.FormatInt(int64(n), 10)) }

const (
	maxDigits = 400
	// decimals is where a quotient that does not end is rounded.
	decimals = 34
	// numberCost is what reading a number costs, in operations.
	numberCost = 4
)

func (r *run) rational(v Value) (*big.Rat, error) {
	n, err := as[json.Number](v)
	if err != nil {
		return nil, err
	}
	exponent := 0
	if at := strings.IndexAny(string(n), "eE"); at >= 0 {
		exponent, err = strconv.Atoi(string(n[at+1:]))
	}
	if err == nil && len(n) <= maxDigits && -maxDigits <= exponent && exponent <= maxDigits {
		if exact, ok := new(big.Rat).SetString(string(n)); ok {
			return exact, r.spend(numberCost + (len(n)+max(exponent, -exponent))/bytesPerOperation)
		}
	}
	return nil, fmt.Errorf("%s has more than %d digits", Describe(n), maxDigits)
}

func decimal(n *big.Rat) json.Number {
	if n.IsInt() {
		return json.Number(n.Num().String())
	}
	return json.Number(strings.TrimSuffix(strings.TrimRight(n.FloatString(decimals), "0"), "."))
}

// order compares two numbers or two texts. Dates, times and durations go by their value.
func (r *run) order(a, b Value) (int, error) {
	if kind(a) != kind(b) {
		return 0, incomparable{a, b}
	}
	if x, ok := a.(string); ok {
		if from, to, ok := r.temporals(a, b); ok && feel.TypeOf(from) == feel.TypeOf(to) {
			order, _ := feel.Order(from, to)
			return order, r.spend(1)
		}
		y, _ := b.(string)
		return strings.Compare(x, y), r.weigh(x)
	}
	x, err := r.rational(a)
	if err != nil {
		return 0, err
	}
	y, err := r.rational(b)
	if err != nil {
		return 0, err
	}
	return x.Cmp(y), nil
}

// equal refuses values of different types: "true" against true is a mistake in
// the data, and answering false would choose a branch on it.
func (r *run) equal(a, b Value) (bool, error) {
	if err := r.spend(1); err != nil || a == nil || b == nil {
		return a == nil && b == nil, err
	}
	if kind(a) != kind(b) {
		return false, incomparable{a, b}
	}
	switch x := a.(type) {
	case bool:
		return x == b, nil
	case []Value:
		y, _ := b.([]Value)
		for i := 0; i < len(x) && len(x) == len(y); i++ {
			if same, err := r.equal(x[i], y[i]); !same || err != nil {
				return false, err
			}
		}
		return len(x) == len(y), nil
	case Object:
		y, _ := b.(Object)
		return r.equalObjects(x, y)
	}
	order, err := r.order(a, b)
	return order == 0, err
}

// equalObjects looks at every field, so that the order of a map decides nothing.
func (r *run) equalObjects(x, y Object) (bool, error) {
	all := len(x) == len(y)
	for key, item := range x {
		other, found := y[key]
		same, err := r.equal(item, other)
		if err != nil {
			return false, err
		}
		all = all && found && same
	}
	return all, nil
}

type incomparable struct{ a, b Value }

func (e incomparable) Error() string {
	return fmt.Sprintf("cannot compare %s with %s", Describe(e.a), Describe(e.b))
}
