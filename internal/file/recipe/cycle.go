package recipe

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/schedule/cronspec"
)

var (
	repetitions  = regexp.MustCompile(`^[Rr](\d{1,9}|-1)?$`)
	errCycleForm = errors.New("write it like R3/PT10M, R/2031-03-01T09:00:00Z/P1D or R/PT1H/2031-03-01T09:00:00Z")
)

// ParseInterval reads an ISO 8601 repeating interval. It has no start unless the text gives one.
func ParseInterval(s string) (i cronspec.Interval, err error) {
	// A zone's name, which Java adds in brackets, has a slash in it.
	parts := strings.Split(zoneName.ReplaceAllString(s, ""), "/")
	if len(parts) < 2 || len(parts) > 3 || !repetitions.MatchString(parts[0]) {
		return i, errCycleForm
	}
	if i.Times, _ = strconv.Atoi(parts[0][1:]); i.Times == 0 && len(parts[0]) > 1 {
		return i, errors.New("it repeats zero times")
	}
	i.Times = max(i.Times, 0)
	var period Span
	switch hasDate := func(part string) bool { return strings.Contains(part, ":") }; {
	case len(parts) == 2:
		period, err = ParseSpan(parts[1])
	case hasDate(parts[1]) && hasDate(parts[2]):
		var second time.Time
		if i.Start, err = ParseDate(parts[1]); err == nil {
			second, err = ParseDate(parts[2])
		}
		period.Exact = second.Sub(i.Start)
	case hasDate(parts[1]):
		if i.Start, err = ParseDate(parts[1]); err == nil {
			period, err = ParseSpan(parts[2])
		}
	default:
		if period, err = ParseSpan(parts[1]); err == nil {
			i.Until, err = ParseDate(parts[2])
		}
	}
	if i.Months, i.Every = period.Months, period.Exact; err == nil && i.Months == 0 && i.Every < time.Millisecond {
		err = errors.New("its period is zero")
	}
	return i, err
}

var zoneName = regexp.MustCompile(`\[[^]]*]`)

// IsInterval tells a repeating interval from a cron expression.
func IsInterval(cycle string) bool { return strings.HasPrefix(strings.ToUpper(cycle), "R") }

// Cycle turns a timer's cycle into a cronspec expression, which may need an anchor.
// dialect says how a cron expression with seconds numbers the weekdays.
func Cycle(s, dialect string) (string, error) {
	fields := strings.Fields(s)
	expression := strings.Join(fields, " ")
	if IsInterval(expression) {
		interval, err := ParseInterval(expression)
		return interval.String(), err
	}
	if len(fields) > 5 {
		expression = dialect + " " + expression
	}
	_, err := cronspec.Parse(expression, "")
	return expression, err
}

func (a *attempt) repeat() (handler.Output, error) {
	s, err := a.timerText()
	if err != nil {
		return handler.Output{}, err
	}
	expression, err := Cycle(s, a.Dialect)
	if err != nil {
		return handler.Output{}, cannot("the timer "+a.name, err)
	}
	expression = cronspec.Anchor(expression, a.in.Now)
	spec, err := cronspec.Parse(expression, "")
	if err != nil {
		return handler.Output{}, cannot("the timer "+a.name, err)
	}
	return handler.Output{Time: spec.Next(a.in.Now), Cycle: expression}, nil
}
