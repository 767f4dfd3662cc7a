package bpmn

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/schedule/cronspec"
	"github.com/steptable/steptable/internal/text"
)

// timerValue returns the one part of a timer that is filled in.
func (b *builder) timerValue(e, definition *element) (part, value string) {
	for _, name := range []string{"timeDuration", "timeDate", "timeCycle"} {
		if found := definition.child(name).text(); found != "" && value != "" {
			b.Fault(e.Place, "has both %s and %s; keep one", part, name)
		} else if found != "" {
			part, value = name, found
		}
	}
	if value == "" {
		b.Fault(e.Place, "is a timer with no time; give it a duration such as PT10M, a date or a cycle")
	}
	// Camunda 8's modeller writes constants as FEEL text.
	if quoted, ok := strings.CutPrefix(value, "="); ok {
		if constant, err := strconv.Unquote(strings.TrimSpace(quoted)); err == nil {
			value = constant
		}
	}
	return part, value
}

func (b *builder) timer(e, definition *element, in scope) graph.Trigger {
	part, value := b.timerValue(e, definition)
	switch part {
	case "timeDuration":
		return b.Timer(e.Place, recipe.After, value, in.locals)
	case "timeDate":
		return b.Timer(e.Place, recipe.Until, value, in.locals)
	case "timeCycle":
		times, period, err := parseCycle(value)
		if err != nil {
			b.Fault(e.Place, "cannot use the cycle %q: %v", text.Cut(value, 80), err)
			break
		}
		trigger := graph.Trigger{On: graph.OnTimer, After: period}
		if e.name == "boundaryEvent" {
			trigger.Repeat = times - 1
		}
		return trigger
	}
	return placeholder(e)
}

var isoCycle = regexp.MustCompile(`^[Rr]([1-9]\d{0,8})?/([^/]+)$`)

// parseCycle reads R3/PT10M. It returns 0 times for a cycle without end.
func parseCycle(s string) (times int, period time.Duration, err error) {
	match := isoCycle.FindStringSubmatch(s)
	if match == nil {
		return 0, 0, errors.New("write it like R3/PT10M, or R/PT10M for no end; it cannot be computed or have dates in it")
	}
	times, _ = strconv.Atoi(match[1])
	if period, err = recipe.ParseDuration(match[2]); err == nil && period == 0 {
		err = errors.New("its period is zero")
	}
	return times, period, err
}

// schedule turns a timer start into a cron expression.
func (b *builder) schedule(e, definition *element) string {
	part, value := b.timerValue(e, definition)
	if part != "timeCycle" {
		if part != "" {
			b.refuse(e, "a timer start that fires once", "use a cycle, or a plain start followed by a timer")
		}
		return ""
	}
	spec, err := cronOf(value)
	if err == nil {
		_, err = cronspec.Parse(spec, "")
	}
	if err != nil {
		b.Fault(e.Place, "cannot start on the cycle %q: %v", text.Cut(value, 80), err)
	}
	return spec
}

func cronOf(cycle string) (string, error) {
	if strings.HasPrefix(strings.ToUpper(cycle), "R") {
		times, period, err := parseCycle(cycle)
		if times != 0 || period%time.Second != 0 {
			err = errors.New("a schedule repeats in whole seconds and without end; write it like R/PT10M")
		}
		return "@every " + period.String(), err
	}
	fields := strings.Fields(cycle)
	if len(fields) == 7 && fields[6] == "*" {
		fields = fields[:6]
	}
	if len(fields) == 6 {
		return fromSixFields(fields)
	}
	return strings.Join(fields, " "), nil
}

var (
	everySeconds = regexp.MustCompile(`^[0*]/(1|2|3|4|5|6|10|12|15|20|30)$`)
	always       = regexp.MustCompile(`^(\*|\?|[*01]/1)$`)
)

// fromSixFields reads the form of Quartz and Spring, which begins with seconds.
func fromSixFields(fields []string) (string, error) {
	step := everySeconds.FindStringSubmatch(fields[0])
	switch {
	case step != nil && !slices.ContainsFunc(fields[1:], func(f string) bool { return !always.MatchString(f) }):
		return "@every " + step[1] + "s", nil
	case strings.Trim(fields[0], "0") != "":
		return "", errors.New("its first field, the seconds, must be 0; or write it like R/PT30S")
	case strings.ContainsAny(fields[5], "0123456789"):
		return "", errors.New("engines number the weekdays differently; name them, as in MON-FRI")
	case strings.Trim(fields[3], "*?") != "" && strings.Trim(fields[5], "*?") != "":
		return "", errors.New("engines differ on a day of the month together with a weekday; make one of them ?")
	}
	return strings.Join(fields[1:], " "), nil
}
