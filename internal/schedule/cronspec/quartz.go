package cronspec

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// These words begin the six or seven fields of a BPMN timer: second, minute, hour,
// day of month, month, day of week and perhaps year. Quartz numbers the weekdays
// from 1 for Sunday, and Spring from 1 for Monday.
const (
	Quartz = "@quartz"
	Spring = "@spring"
)

const (
	firstYear, lastYear = 1970, 2199
	// searchDays covers the rarest date, a fifth weekday in February, with room to spare.
	searchDays = 60 * 366
)

var weekdayNames = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}

// calendar picks the days of a Quartz expression, which the cron library cannot.
type calendar struct {
	// days is nil for every day, and years for every year.
	days  []func(day time.Time) bool
	years map[int]bool
}

func (s *Spec) parseQuartz(dialect string, fields []string) (err error) {
	if len(fields) != 6 && len(fields) != 7 {
		return errors.New(`write second, minute, hour, day of month, month, day of week and perhaps year, as in "0 30 9 ? * MON-FRI"`)
	}
	parser := cron.NewParser(cron.Second | cron.Minute | cron.Hour | cron.Month)
	schedule, err := parser.Parse(strings.Join([]string{fields[0], fields[1], fields[2], fields[4]}, " "))
	if err != nil {
		return err
	}
	if s.fields, _ = schedule.(*cron.SpecSchedule); s.fields == nil || s.fields.Second == 0 || s.fields.Minute == 0 || s.fields.Hour == 0 || s.fields.Month == 0 {
		return errors.New("no date ever matches it")
	}
	s.calendar = new(calendar)
	isAny := func(field string) bool { return field == "*" || field == "?" || field == "*/1" }
	switch ofMonth, ofWeek := fields[3], fields[5]; {
	case !isAny(ofMonth) && !isAny(ofWeek):
		return errors.New("it has a day of the month together with a weekday; make one of them ?")
	case !isAny(ofMonth):
		err = s.calendar.addDays(ofMonth, dayOfMonth)
	case !isAny(ofWeek):
		err = s.calendar.addDays(ofWeek, func(part string) (func(time.Time) bool, error) { return dayOfWeek(dialect, part) })
	}
	if err == nil && len(fields) == 7 && fields[6] != "*" {
		s.calendar.years, err = numbers(fields[6], firstYear, lastYear, strconv.Atoi)
	}
	if err == nil && s.Next(time.Unix(0, 0)).Equal(Never) {
		return errors.New("no date ever matches it")
	}
	return err
}

func (c *calendar) addDays(field string, read func(string) (func(time.Time) bool, error)) error {
	for part := range strings.SplitSeq(field, ",") {
		matches, err := read(part)
		if err != nil {
			return err
		}
		c.days = append(c.days, matches)
	}
	return nil
}

// numbers reads values, ranges and steps. A range may wrap round, as FRI-MON does.
func numbers(field string, lowest, highest int, read func(string) (int, error)) (map[int]bool, error) {
	set := map[int]bool{}
	for part := range strings.SplitSeq(field, ",") {
		span, stepText, stepped := strings.Cut(part, "/")
		fromText, toText, ranged := strings.Cut(span, "-")
		from, to, step := lowest, highest, 1
		var errFrom, errTo, errStep error
		if span != "*" {
			from, errFrom = read(fromText)
		}
		if ranged {
			to, errTo = read(toText)
		} else if span != "*" && !stepped {
			to = from
		}
		if stepped {
			step, errStep = strconv.Atoi(stepText)
		}
		size := highest - lowest + 1
		if cmp.Or(errFrom, errTo, errStep) != nil || min(from, to) < lowest || max(from, to) > highest || step < 1 || step > size {
			return nil, fmt.Errorf("%q is not a value, range or step between %d and %d", part, lowest, highest)
		}
		for offset := 0; offset <= (to-from+size)%size; offset += step {
			set[lowest+(from-lowest+offset)%size] = true
		}
	}
	return set, nil
}

func lastDay(day time.Time) int {
	return time.Date(day.Year(), day.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day()
}

var specialDay = regexp.MustCompile(`^(?:(l)(?:-([12]?\d|30))?|([1-9]|[12]\d|3[01]))(w?)$`)

// dayOfMonth also reads L for the last day, L-2 for two days before it, and a W after either or after a number.
func dayOfMonth(part string) (func(time.Time) bool, error) {
	match := specialDay.FindStringSubmatch(part)
	if match == nil {
		set, err := numbers(part, 1, 31, strconv.Atoi)
		return func(day time.Time) bool { return set[day.Day()] }, err
	}
	number, _ := strconv.Atoi(match[2] + match[3]) // zero if there is none
	return func(day time.Time) bool {
		wanted := number
		if match[1] != "" {
			wanted = lastDay(day) - number
		}
		if match[4] != "" && 1 <= wanted && wanted <= lastDay(day) {
			wanted = nearestWorkday(day.AddDate(0, 0, wanted-day.Day()))
		}
		return day.Day() == wanted
	}, nil
}

// nearestWorkday never leaves the month.
func nearestWorkday(day time.Time) int {
	switch n := day.Day(); {
	case day.Weekday() == time.Saturday && n == 1:
		return n + 2
	case day.Weekday() == time.Saturday:
		return n - 1
	case day.Weekday() == time.Sunday && n == lastDay(day):
		return n - 2
	case day.Weekday() == time.Sunday:
		return n + 1
	}
	return day.Day()
}

// dayOfWeek also reads FRIL for the month's last Friday, and FRI#3 for its third.
func dayOfWeek(dialect, part string) (func(time.Time) bool, error) {
	sunday := 1
	if dialect == Spring {
		sunday = 0 // and 7
	}
	read := func(s string) (int, error) {
		if at := slices.Index(weekdayNames, s); at >= 0 {
			return at + sunday, nil
		}
		return strconv.Atoi(s)
	}
	if part == "l" {
		part = "7"
	}
	part, nth, counted := strings.Cut(part, "#")
	part, last := strings.CutSuffix(part, "l")
	if counted && (last || len(nth) != 1 || nth < "1" || nth > "5") {
		return nil, errors.New("# needs a number from 1 to 5 after it, as in FRI#3")
	}
	set, err := numbers(part, sunday, 7, read)
	return func(day time.Time) bool {
		n := int(day.Weekday()) + sunday
		return (set[n] || n == 0 && set[7]) && (!last || day.Day()+7 > lastDay(day)) && (!counted || (day.Day()+6)/7 == int(nth[0]-'0'))
	}, err
}

// nextOnCalendar takes the slots of s's times of day, and passes over the days that do not match.
func (s Spec) nextOnCalendar(t time.Time) time.Time {
	c := s.calendar
	for range searchDays {
		slot := s.nextInFields(t).In(s.zone)
		switch {
		case c.years != nil && slot.Year() > lastYear:
			return Never
		case c.years != nil && !c.years[slot.Year()]:
			t = time.Date(slot.Year()+1, 1, 1, 0, 0, -1, 0, s.zone)
		case c.days != nil && !slices.ContainsFunc(c.days, func(matches func(time.Time) bool) bool { return matches(slot) }):
			t = time.Date(slot.Year(), slot.Month(), slot.Day()+1, 0, 0, -1, 0, s.zone)
		default:
			return slot.UTC()
		}
	}
	return Never
}
