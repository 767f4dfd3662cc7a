package formula

import (
	"fmt"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/file/feel"
)

// JSON holds dates, times and durations as ISO 8601 text, and JUEL and expr
// have no literals for them. So there, text in that form is such a value.

const temporalCost = 8

// temporals reads two texts that are both dates, times or durations.
func (r *run) temporals(a, b Value) (x, y feel.Value, ok bool) {
	read := func(v Value) feel.Value {
		s, _ := v.(string)
		// A zone's name would be looked up in the host's files, for any text that happens to have an @.
		if strings.Contains(s[:min(len(s), maxDigits)], "@") {
			return nil
		}
		return feel.ParseTemporal(s)
	}
	if x = read(a); x == nil {
		return nil, nil, false
	}
	r.left -= temporalCost
	y = read(b)
	return x, y, y != nil
}

// temporalArithmetic adds or subtracts, if that means something for the two texts.
func (r *run) temporalArithmetic(operator string, args []Value) (result Value, ok bool) {
	x, y, ok := r.temporals(args[0], args[1])
	if !ok {
		return nil, false
	}
	var inner feel.Run
	err := inner.Do(func() { result = inner.Export(inner.Arithmetic(operator, x, y)) })
	return result, result != nil && err == nil
}

func (r *run) instant(v Value) (time.Time, error) {
	switch t, _, _ := r.temporals(v, nil); t := t.(type) {
	case feel.DateTime:
		return t.At, nil
	case feel.Date:
		return t.At, nil
	}
	return time.Time{}, fmt.Errorf("found %s where a date such as 2031-03-01T09:00:00Z is needed", Describe(v))
}

// timeUnits are the durations behind plusDays and its kind.
var timeUnits = map[string]string{"Years": "P%sY", "Months": "P%sM", "Weeks": "P%sW", "Days": "P%sD", "Hours": "PT%sH", "Minutes": "PT%sM", "Seconds": "PT%sS"}

// dateAdd takes a date, a count and the name of a unit.
func dateAdd(r *run, args []Value) (Value, error) {
	if _, err := r.instant(args[0]); err != nil {
		return nil, err
	}
	count, err := toNumber(args[1])
	if err != nil {
		return nil, err
	}
	n, err := r.rational(count)
	if err != nil {
		return nil, err
	}
	unit, _ := args[2].(string)
	operator := map[bool]string{false: "+", true: "-"}[n.Sign() < 0]
	result, ok := r.temporalArithmetic(operator, []Value{args[0], fmt.Sprintf(timeUnits[unit], truncate(n.Abs(n)))})
	if !ok {
		return nil, fmt.Errorf("cannot move %s by %s %s", Describe(args[0]), count, strings.ToLower(unit))
	}
	return result, nil
}

// datePart takes a date and the name of one of Joda-Time's properties.
func datePart(r *run, args []Value) (Value, error) {
	t, err := r.instant(args[0])
	name, _ := args[1].(string)
	return integer(map[string]int64{
		"millis": t.UnixMilli(), "year": int64(t.Year()), "monthOfYear": int64(t.Month()), "dayOfMonth": int64(t.Day()),
		"dayOfWeek": int64(t.Weekday()+6)%7 + 1, "hourOfDay": int64(t.Hour()), "minuteOfHour": int64(t.Minute()),
	}[name]), err
}
