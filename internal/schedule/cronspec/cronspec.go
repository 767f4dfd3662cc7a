// Package cronspec turns a cron expression and a time zone into slots.
package cronspec

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/steptable/steptable/internal/text"
)

const allHours = 1<<24 - 1

// Spec is a series of slots.
type Spec struct {
	every  time.Duration
	fields *cron.SpecSchedule
	zone   *time.Location
	// calendar narrows the days of fields, and interval stands in for them.
	calendar *calendar
	interval *Interval
	// earlier, if set, gives the slots up to since.
	earlier *Spec
	since   time.Time
}

// After returns the series that follows earlier up to and including until, and s
// from then on. To join several, begin with the last.
func (s Spec) After(earlier Spec, until time.Time) Spec {
	if s.earlier != nil {
		earlier, until = s.earlier.After(earlier, until), s.since
	}
	s.earlier, s.since = &earlier, until
	return s
}

// Parse reads five fields, a word such as @daily, "@every 90s", an Interval, or
// the fields after Quartz or Spring. The zone is an IANA name, or "" for UTC.
func Parse(expression, zone string) (Spec, error) {
	location, err := time.LoadLocation(cmp.Or(zone, "UTC"))
	if err != nil || zone == "Local" {
		return Spec{}, text.Invalid(`time zone %q is unknown; give a name such as Europe/Berlin, and import _ "time/tzdata" if the machine has no zone files`, text.Cut(zone, 80))
	}
	s := Spec{zone: location}
	if err := s.parse(expression); err != nil {
		return Spec{}, text.Invalid("cron expression %q: %w", text.Cut(expression, 80), err)
	}
	return s, nil
}

func (s *Spec) parse(expression string) error {
	if len(expression) > text.MaxName {
		return errors.New("it is longer than 255 bytes")
	}
	fields := strings.Fields(strings.ToLower(expression))
	switch {
	case strings.Contains(strings.ToLower(expression), "tz="): // the parser can panic on these
		return errors.New("give the time zone in its own setting")
	case len(fields) > 0 && (fields[0] == Quartz || fields[0] == Spring):
		return s.parseQuartz(fields[0], fields[1:])
	case len(fields) > 0 && (fields[0] == "@after" || fields[0] == "@from"):
		var err error
		s.interval, err = parseInterval(fields)
		return err
	case len(fields) > 0 && fields[0] == "@every":
		var err error
		if s.every, err = time.ParseDuration(strings.Join(fields[1:], "")); err != nil || s.every < time.Second || s.every%time.Second != 0 {
			return errors.New(`@every needs a whole number of seconds, as in "@every 90s" or "@every 2h"`)
		}
		return nil
	case len(fields) != 5 && (len(fields) != 1 || fields[0][0] != '@'):
		return errors.New(`write five fields (minute, hour, day of month, month, day of week), as in "30 9 * * MON-FRI"`)
	case len(fields) == 5 && strings.Contains(fields[4], "7"):
		return errors.New("the days of the week run from 0 to 6; write Sunday as 0 or SUN")
	}
	schedule, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return err
	}
	if s.fields, _ = schedule.(*cron.SpecSchedule); s.fields == nil || s.fields.Minute == 0 || s.fields.Hour == 0 || s.fields.Next(time.Unix(0, 0).UTC()).IsZero() {
		return errors.New("no date ever matches it")
	}
	return nil
}

// Next returns the first slot after t, in UTC, or Never.
//
// When the clocks change, an expression that names its hours keeps one slot for
// each time of day: a skipped time runs at the jump, and a repeated one runs the
// first time. One that matches every hour follows elapsed time instead.
func (s Spec) Next(t time.Time) time.Time {
	if s.earlier != nil && t.Before(s.since) {
		if slot := s.earlier.Next(t); !slot.After(s.since) {
			return slot
		}
		t = s.since
	}
	switch period := int64(s.every / time.Second); {
	case period > 0:
		return time.Unix((t.Unix()/period+1)*period, 0).UTC()
	case s.interval != nil:
		return s.interval.next(t)
	case s.calendar != nil:
		return s.nextOnCalendar(t)
	}
	return s.nextInFields(t)
}

func (s Spec) nextInFields(t time.Time) time.Time {
	namesHours := s.fields.Hour&allHours != allHours
	// The parser's own search is only right at a fixed offset, so take one stretch of that at a time.
	for from := t.Truncate(time.Second).Add(time.Second); ; {
		start, end := from.In(s.zone).ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			end = from.Add(24 * time.Hour) // ZoneBounds ends a leap year a day early
		}
		offset := s.offset(from)
		if repeatsUntil := start.Add(s.offset(start.Add(-time.Second)) - offset); namesHours && !start.IsZero() && from.Before(repeatsUntil) {
			from = repeatsUntil
		}
		slot := s.fields.Next(from.Add(-time.Second).In(time.FixedZone("", int(offset/time.Second))))
		switch {
		case slot.IsZero(): // it searches five years, and leap days can be eight apart
			from = from.AddDate(4, 0, 0)
		case end.IsZero() || slot.Before(end):
			return slot.UTC()
		case namesHours && slot.Before(end.Add(s.offset(end)-offset)):
			return end.UTC()
		default:
			from = end
		}
	}
}

func (s Spec) offset(t time.Time) time.Duration {
	_, seconds := t.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// Latest returns the last slot up to now, given a first one that is no later than now.
func (s Spec) Latest(first, now time.Time) time.Time {
	// Looking back in growing steps saves walking through a long outage.
	for back := time.Second; back > 0 && back < now.Sub(first); back *= 2 {
		if slot := s.Next(now.Add(-back)); !slot.After(now) {
			first = slot
			break
		}
	}
	for next := s.Next(first); !next.After(now); next = s.Next(first) {
		first = next
	}
	return first.UTC()
}
