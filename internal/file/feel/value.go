package feel

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/steptable/steptable/internal/text"
)

// Value is nil, bool, string, Number, List, Context, Date, Time, DateTime,
// Duration, Months, Range or *Function. Values are never changed once made.
type Value = any

type (
	// Number is a decimal. Results are rounded to 34 digits.
	Number = *apd.Decimal
	// List is a FEEL list.
	List = []Value
	// Context is a FEEL context.
	Context = map[string]Value
)

// Range is an interval. An end that is nil and not closed is unbounded.
type Range struct {
	Low, High             Value
	LowClosed, HighClosed bool
	// operator is set for a range that was written as a comparison, such as < 5.
	operator string
}

var decimal128 = &apd.Context{Precision: 34, MaxExponent: 6144, MinExponent: -6143, Rounding: apd.RoundHalfEven, Traps: apd.DefaultTraps}

const (
	maxDigits = 400
	// maxValueDepth is far above what a file or a payload nests, and keeps a loop from building what cannot be encoded.
	maxValueDepth = 1000
)

// Int makes a Number.
func Int[T int | int64](n T) Number { return apd.New(int64(n), 0) }

// ParseNumber reads a decimal number.
func ParseNumber(s string) (Number, bool) {
	if len(s) > maxDigits {
		return nil, false
	}
	n, _, err := apd.NewFromString(s)
	return n, err == nil && n.Form == apd.Finite && n.Exponent > -6200 && int64(n.Exponent)+n.NumDigits() <= 6145
}

func formatNumber(n Number) string {
	if n.IsZero() {
		return "0"
	}
	var reduced apd.Decimal
	reduced.Reduce(n)
	return reduced.Text('f')
}

// whole returns n if it is an integer that fits.
func whole(n Number) (int64, bool) {
	i, err := n.Int64()
	return i, err == nil
}

// Import turns a JSON value, whose numbers are json.Number, into a FEEL value.
func (r *Run) Import(v Value) Value {
	switch v := v.(type) {
	case json.Number:
		n, ok := ParseNumber(string(v))
		if !ok {
			r.Stop("the number %s has too many digits", text.Cut(string(v), 40))
		}
		return n
	case List:
		items := make(List, len(v))
		for i, item := range v {
			items[i] = r.Import(item)
		}
		return items
	case Context:
		fields := make(Context, len(v))
		for key, item := range v {
			fields[key] = r.Import(item)
		}
		return fields
	}
	return v
}

// Export turns a FEEL value into a JSON value. Dates, times and durations become ISO 8601 text.
func (r *Run) Export(v Value) Value { return r.export(v, 0) }

func (r *Run) export(v Value, depth int) Value {
	if r.Spend(1); depth > maxValueDepth {
		r.Stop("its value is nested more than %d deep", maxValueDepth)
	}
	switch v := v.(type) {
	case nil, bool:
		return v
	case Number:
		s := formatNumber(v)
		r.Spend(len(s) / bytesPerOperation)
		return json.Number(s)
	case List:
		items := make(List, len(v))
		for i, item := range v {
			items[i] = r.export(item, depth+1)
		}
		return items
	case Context:
		fields := make(Context, len(v))
		for key, item := range v {
			r.Spend(len(key) / bytesPerOperation)
			fields[key] = r.export(item, depth+1)
		}
		return fields
	case DateTime:
		return v.ISO()
	}
	return r.Text(v)
}

// Text writes a value as FEEL's string() does.
func (r *Run) Text(v Value) string {
	if s, ok := v.(string); ok {
		r.Spend(len(s) / bytesPerOperation)
		return s
	}
	return r.Literal(v)
}

// Literal is Text, with quotes around text.
func (r *Run) Literal(v Value) string {
	var b strings.Builder
	r.write(&b, v)
	return b.String()
}

func (r *Run) write(b *strings.Builder, v Value) {
	put := func(s string) {
		r.spendOn(s)
		b.WriteString(s)
	}
	switch v := v.(type) {
	case nil:
		put("null")
	case string:
		put(strconv.Quote(v))
	case Number:
		put(formatNumber(v))
	case List:
		put("[")
		for i, item := range v {
			if i > 0 {
				put(", ")
			}
			r.write(b, item)
		}
		put("]")
	case Context:
		put("{")
		for i, key := range slices.Sorted(maps.Keys(v)) {
			if i > 0 {
				put(", ")
			}
			if strings.ContainsAny(key, `{}:,"`) {
				put(strconv.Quote(key) + ": ")
			} else {
				put(key + ": ")
			}
			r.write(b, v[key])
		}
		put("}")
	case Range:
		if v.operator == "" {
			put(pick(v.LowClosed, "[", "(") + r.Literal(v.Low) + ".." + r.Literal(v.High) + pick(v.HighClosed, "]", ")"))
		} else {
			put(v.operator + " " + r.Literal(v.endpoint()))
		}
	case *Function:
		put("function(" + strings.Join(v.Parameters, ", ") + ")")
	default:
		put(fmt.Sprint(v))
	}
}

func pick[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

// TypeOf returns FEEL's name for the type of v.
func TypeOf(v Value) string {
	switch v.(type) {
	case bool:
		return "boolean"
	case string:
		return "string"
	case Number:
		return "number"
	case List:
		return "list"
	case Context:
		return "context"
	case Date:
		return "date"
	case Time:
		return "time"
	case DateTime:
		return "date and time"
	case Duration:
		return "days and time duration"
	case Months:
		return "years and months duration"
	case Range:
		return "range"
	case *Function:
		return "function"
	}
	return "Null"
}

// Describe names a value in a message.
func Describe(v Value) string {
	const shown = 40
	switch v := v.(type) {
	case nil:
		return "null"
	case bool:
		return strconv.FormatBool(v)
	case string:
		return fmt.Sprintf("the text %q", text.Cut(v, shown))
	case Number:
		return "the number " + text.Cut(formatNumber(v), shown)
	case fmt.Stringer:
		return "the " + TypeOf(v) + " " + v.String()
	}
	return "a " + TypeOf(v)
}

// lazy describes a value only if the message is used.
type lazy struct{ Value }

func (l lazy) String() string { return Describe(l.Value) }
