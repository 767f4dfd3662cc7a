package recipe

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/sosodev/duration"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/text"
)

const (
	day      = 24 * time.Hour
	maxYears = 100
)

// Span is a length of time. Months stand apart because their length varies.
type Span struct {
	Months int
	Exact  time.Duration
}

// The library takes "P" as zero and units in any order, so the form is checked first.
var isoDuration = regexp.MustCompile(`^P(\d+Y)?(\d+M)?(\d+W)?([\d.]+D)?(T([\d.]+H)?([\d.]+M)?([\d.]+S)?)?$`)

// ParseSpan reads an ISO 8601 duration such as PT10M, or a Go one such as 10m.
func ParseSpan(s string) (Span, error) {
	s = strings.TrimSpace(s)
	iso := strings.ReplaceAll(strings.ToUpper(s), ",", ".")
	if exact, err := time.ParseDuration(s); err == nil && exact >= 0 {
		return Span{Exact: exact}, nil
	}
	d, err := duration.Parse(iso)
	if err != nil || !isoDuration.MatchString(iso) || strings.ContainsAny(iso[len(iso)-1:], "PT") {
		return Span{}, fmt.Errorf("%q is not a duration; write it like PT30S, PT10M, PT4H or P3D", text.Cut(s, 40))
	}
	months := 12*d.Years + d.Months
	seconds := (7*d.Weeks+d.Days)*day.Seconds() + 3600*d.Hours + 60*d.Minutes + d.Seconds
	if months/12+seconds/(365*day).Seconds() > maxYears {
		return Span{}, fmt.Errorf("%q is more than %d years", text.Cut(s, 40), maxYears)
	}
	return Span{Months: int(months), Exact: time.Duration(math.Round(seconds*1e6)) * time.Microsecond}, nil
}

// ParseDuration is ParseSpan for where a month has no meaning.
func ParseDuration(s string) (time.Duration, error) {
	span, err := ParseSpan(s)
	if span.Months > 0 {
		return 0, fmt.Errorf("%q counts months or years, whose length varies; use days, or PT…M for minutes", text.Cut(s, 40))
	}
	return span.Exact, err
}

// After adds the span in UTC. A month after 31 January is the end of February.
func (s Span) After(t time.Time) time.Time {
	t = t.UTC()
	later := t.AddDate(0, s.Months, 0)
	if later.Day() != t.Day() {
		later = later.AddDate(0, 0, -later.Day())
	}
	return later.Add(s.Exact)
}

// ParseDate reads a date and time with its offset from UTC.
func ParseDate(s string) (time.Time, error) {
	// Java writes the zone's name after the offset, in brackets.
	stamp, _, _ := strings.Cut(strings.TrimSpace(s), "[")
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700"} {
		if t, err := time.Parse(layout, stamp); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a date and time with a zone; write it like 2031-03-01T09:00:00Z or 2031-03-01T09:00:00+01:00", text.Cut(s, 40))
}

func (a *attempt) timerText() (string, error) {
	view, _, err := a.withInputs()
	if err != nil {
		return "", err
	}
	value, err := a.eval("the timer "+a.name, a.Code, view)
	if err != nil {
		return "", err
	}
	return formula.Text(value)
}

func (a *attempt) until() (handler.Output, error) {
	s, err := a.timerText()
	if err != nil {
		return handler.Output{}, err
	}
	date, err := ParseDate(s)
	return handler.Output{Time: date}, cannot("the timer "+a.name, err)
}

func (a *attempt) after() (handler.Output, error) {
	s, err := a.timerText()
	if err != nil {
		return handler.Output{}, err
	}
	span, err := ParseSpan(s)
	return handler.Output{Time: span.After(a.in.Now)}, cannot("the timer "+a.name, err)
}
