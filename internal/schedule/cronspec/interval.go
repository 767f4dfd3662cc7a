package cronspec

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// Never is the next slot of a series that has ended.
var Never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// Interval is ISO 8601's repeating interval. As an expression it reads
// "@after 2031-01-01T09:00:00Z months 1 every 2h0m0s times 3".
type Interval struct {
	// Start is the first slot or, with After, lies one period before it.
	// If it is zero, Anchor must set it before the expression is parsed.
	Start time.Time
	After bool
	// The period is Months and then Every.
	Months int
	Every  time.Duration
	// Times and Until end the series, unless they are zero.
	Times int
	Until time.Time
}

const unanchored = "@after deployment"

func (i Interval) String() string {
	s := unanchored
	switch start := i.Start.Format(time.RFC3339Nano); {
	case i.Start.IsZero():
	case i.After:
		s = "@after " + start
	default:
		s = "@from " + start
	}
	if i.Months > 0 {
		s += " months " + strconv.Itoa(i.Months)
	}
	if i.Every > 0 {
		s += " every " + i.Every.String()
	}
	if i.Times > 0 {
		s += " times " + strconv.Itoa(i.Times)
	}
	if !i.Until.IsZero() {
		s += " until " + i.Until.Format(time.RFC3339Nano)
	}
	return s
}

// Anchor makes an Interval without a start count from the given time. It leaves any other expression as it is.
func Anchor(expression string, at time.Time) string {
	if rest, ok := strings.CutPrefix(expression, unanchored); ok {
		return "@after " + at.UTC().Format(time.RFC3339Nano) + rest
	}
	return expression
}

func parseInterval(fields []string) (*Interval, error) {
	i := &Interval{After: fields[0] == "@after"}
	var err error
	for ; len(fields) > 1 && err == nil; fields = fields[2:] {
		switch value := fields[1]; fields[0] {
		case "@after", "@from":
			i.Start, err = time.Parse(time.RFC3339Nano, strings.ToUpper(value))
		case "until":
			i.Until, err = time.Parse(time.RFC3339Nano, strings.ToUpper(value))
		case "months":
			i.Months, err = strconv.Atoi(value)
		case "times":
			i.Times, err = strconv.Atoi(value)
		case "every":
			i.Every, err = time.ParseDuration(value)
		default:
			err = errors.ErrUnsupported
		}
	}
	if err != nil || len(fields) > 0 || i.Months < 0 || i.Months > 1200 || i.Every < 0 || i.Times < 0 {
		return nil, errors.New(`write an interval like "@from 2031-01-01T09:00:00Z every 2h times 3"`)
	}
	if i.Months == 0 && i.Every < time.Millisecond && i.Times != 1 {
		return nil, errors.New("its period is zero")
	}
	return i, nil
}

// slot returns the time n periods after the start. A month after 31 January is the end of February.
func (i *Interval) slot(n int) time.Time {
	_, offset := i.Start.Zone()
	start := i.Start.In(time.FixedZone("", offset))
	at := start.AddDate(0, n*i.Months, 0)
	if at.Day() != start.Day() {
		at = at.AddDate(0, 0, -at.Day())
	}
	return time.UnixMicro(at.UnixMicro() + int64(n)*i.Every.Microseconds()).UTC()
}

func (i *Interval) next(t time.Time) time.Time {
	first := 0
	if i.After {
		first = 1
	}
	n := first
	// Taking every month as the longest never passes over a slot.
	if longest := int64(i.Months)*(31*24*time.Hour).Microseconds() + i.Every.Microseconds(); longest > 0 {
		n = max(n, int((t.UnixMicro()-i.Start.UnixMicro())/longest))
	}
	for ; i.Times == 0 || n < first+i.Times; n++ {
		switch slot := i.slot(n); {
		case !slot.Before(Never) || !i.Until.IsZero() && slot.After(i.Until):
			return Never
		case slot.After(t):
			return slot
		}
	}
	return Never
}
