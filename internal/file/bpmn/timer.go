package bpmn

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/file/check"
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

// timer makes a timer's trigger. repeats says that it goes on after it has fired, and inputs are what a computed one may read.
func (b *builder) timer(e, definition *element, repeats bool, inputs []recipe.Mapping) graph.Trigger {
	part, value := b.timerValue(e, definition)
	if !check.IsComputed(value) {
		inputs = nil
	}
	switch part {
	case "timeDuration":
		return b.Timer(e.Place, recipe.After, value, inputs)
	case "timeDate":
		return b.Timer(e.Place, recipe.Until, value, inputs)
	case "":
		return placeholder(e)
	}
	var trigger graph.Trigger
	if times, period, err := parseCycle(value); err == nil {
		trigger = graph.Trigger{On: graph.OnTimer, After: period, Repeat: times - 1}
	} else {
		if !check.IsComputed(value) {
			b.cycle(e, value)
		}
		r := recipe.Recipe{Do: recipe.Repeat, Code: b.Read(e.Place, "cycle", value, check.Computed), Inputs: inputs, Dialect: b.cronDialect}
		trigger = graph.Trigger{On: graph.OnDate, Date: r.Ref(graph.RoleDate, value), Repeat: -1}
	}
	if !repeats {
		trigger.Repeat = 0
	}
	return trigger
}

// cycle turns a fixed cycle into a cronspec expression.
func (b *builder) cycle(e *element, value string) string {
	expression, err := recipe.Cycle(value, b.cronDialect)
	if err != nil {
		b.Fault(e.Place, "cannot use the cycle %q: %v", text.Cut(value, 80), err)
	} else if fields := strings.Fields(value); len(fields) >= 5 && !isEveryHourAndDay(fields) {
		b.Warn(e.Place, "has a cron expression, which is read in UTC, not in the server's time zone")
	}
	return expression
}

func isEveryHourAndDay(fields []string) bool {
	hour := 2
	if len(fields) == 5 {
		hour = 1
	}
	return !slices.ContainsFunc(fields[hour:], func(field string) bool { return !always.MatchString(field) })
}

var isoCycle = regexp.MustCompile(`^[Rr]([1-9]\d{0,8})?/([^/]+)$`)

// parseCycle reads the plain form R3/PT10M. It returns 0 times for a cycle without end.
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

// schedule turns a timer start into a cronspec expression.
func (b *builder) schedule(e, definition *element) string {
	part, value := b.timerValue(e, definition)
	if check.IsComputed(value) {
		b.refuse(e, "a computed timer start", "give it a fixed time, or set a schedule from your service")
		return ""
	}
	once := cronspec.Interval{Times: 1}
	var err error
	switch part {
	case "":
		return ""
	case "timeCycle":
		return b.startCycle(e, value)
	case "timeDate":
		once.Start, err = recipe.ParseDate(value)
		b.Warn(e.Place, "starts one instance at that time, and none if the file is deployed later; Camunda 7 would then start it at once")
	default:
		var span recipe.Span
		span, err = recipe.ParseSpan(value)
		// A schedule's first slot must lie ahead when the deployment commits.
		once.Months, once.Every = span.Months, max(span.Exact, time.Second)
	}
	if err != nil {
		b.Fault(e.Place, "cannot use the timer: %v", err)
	}
	return once.String()
}

var always = regexp.MustCompile(`^(\*|\?|[*01]/1)$`)

// startCycle prefers the expressions that replicas of the first release can read too.
func (b *builder) startCycle(e *element, value string) string {
	if times, period, err := parseCycle(value); err == nil && times == 0 && period%time.Second == 0 {
		b.Warn(e.Place, "starts at whole multiples of %v, not that long after the deployment; give the cycle a start date to choose the times", period)
		return "@every " + period.String()
	}
	expression, fields := b.cycle(e, value), strings.Fields(value)
	if len(fields) == 7 && fields[6] == "*" {
		fields = fields[:6]
	}
	if len(fields) == 6 && strings.Trim(fields[0], "0") == "" && !strings.ContainsAny(fields[5], "0123456789") {
		plain := strings.Join(fields[1:], " ")
		if _, err := cronspec.Parse(plain, ""); err == nil {
			return plain
		}
	}
	return expression
}
