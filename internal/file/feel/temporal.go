package feel

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/apd/v3"
)

// Date is a day, held as its midnight in UTC.
type Date struct{ At time.Time }

// DateTime is an instant. One with no zone is Local, and is held as if in UTC.
type DateTime struct {
	At    time.Time
	Local bool
}

// Time is a time of day, held on a fixed date.
type Time DateTime

// Duration is a length in days and time.
type Duration struct{ Seconds Number }

// Months is a length in years and months.
type Months int64

const (
	maxYear       = 999_999_999
	secondsPerDay = 86_400
)

func (d Date) String() string {
	year, month, day := d.At.Date()
	return fmt.Sprintf("%s%04d-%02d-%02d", pick(year < 0, "-", ""), max(year, -year), month, day)
}

func (t Time) String() string {
	if name := zoneName(t.At); name != "" {
		return t.At.Format("15:04:05.999999999@") + name
	}
	return t.iso()
}

func (t Time) iso() string {
	_, offset := t.At.Zone()
	return t.At.Format("15:04:05.999999999" + pick(t.Local, "", pick(offset%60 == 0, "Z07:00", "Z07:00:00")))
}

func (t DateTime) String() string { return Date{t.At}.String() + "T" + Time(t).String() }

// ISO writes the offset in place of a zone's name, which every reader of RFC 3339 takes.
func (t DateTime) ISO() string { return Date{t.At}.String() + "T" + Time(t).iso() }

func (m Months) String() string {
	n := max(m, -m)
	s := pick(m < 0, "-P", "P")
	if n >= 12 {
		s += fmt.Sprintf("%dY", n/12)
	}
	if n%12 != 0 || n == 0 {
		s += fmt.Sprintf("%dM", n%12)
	}
	return s
}

func (d Duration) String() string {
	seconds, nanos := d.split()
	seconds, nanos = max(seconds, -seconds), max(nanos, -nanos)
	unit := func(n int64, letter string) string { return pick(n == 0, "", strconv.FormatInt(n, 10)+letter) }
	days, clock := unit(seconds/secondsPerDay, "D"), unit(seconds/3600%24, "H")+unit(seconds/60%60, "M")
	if seconds%60 != 0 || nanos != 0 || days+clock == "" {
		clock += formatNumber(apd.New(seconds%60*1e9+nanos, -9)) + "S"
	}
	return pick(d.Seconds.Sign() < 0, "-P", "P") + days + pick(clock == "", "", "T"+clock)
}

// split returns whole seconds and nanoseconds, both with the duration's sign.
func (d Duration) split() (seconds, nanos int64) {
	var integer, fraction apd.Decimal
	d.Seconds.Modf(&integer, &fraction)
	fraction.Exponent += 9
	seconds, _ = whole(&integer)
	nanos, _ = whole(&fraction)
	return seconds, nanos
}

var maxSeconds = Int(int64(2*maxYear) * 366 * secondsPerDay)

// newDuration rounds to nanoseconds, and gives null for more than all dates span.
func newDuration(seconds Number) Value {
	rounded := new(apd.Decimal)
	if _, err := decimal128.Quantize(rounded, seconds, -9); err != nil || new(apd.Decimal).Abs(rounded).Cmp(maxSeconds) > 0 {
		return nil
	}
	return Duration{rounded}
}

func newMonths(n Number) Value {
	var integer apd.Decimal
	n.Modf(&integer, nil)
	if months, ok := whole(&integer); ok && -24*maxYear <= months && months <= 24*maxYear {
		return Months(months)
	}
	return nil
}

func between(from, to time.Time) Value {
	seconds := apd.New(int64(to.Nanosecond()-from.Nanosecond()), -9)
	if _, err := decimal128.Add(seconds, seconds, Int(to.Unix()-from.Unix())); err != nil {
		return nil
	}
	return newDuration(seconds)
}

// shift adds a Duration or Months. A month after 31 January is the end of February.
func shift(t time.Time, by Value) (time.Time, bool) {
	switch by := by.(type) {
	case Duration:
		seconds, nanos := by.split()
		t = time.Unix(t.Unix()+seconds, int64(t.Nanosecond())+nanos).In(t.Location())
	case Months:
		later := t.AddDate(0, int(by), 0)
		if t, later = later, t; t.Day() != later.Day() {
			t = t.AddDate(0, 0, -t.Day())
		}
	default:
		return t, false
	}
	return t, -maxYear <= t.Year() && t.Year() <= maxYear
}

// DateOf returns the day on which t falls in its own zone.
func DateOf(t time.Time) Date {
	return Date{time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)}
}

func timeOf(t DateTime) Time {
	return Time(combine(Date{time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)}, Time(t)))
}

func combine(d Date, t Time) DateTime {
	hour, minute, second := t.At.Clock()
	return DateTime{time.Date(d.At.Year(), d.At.Month(), d.At.Day(), hour, minute, second, t.At.Nanosecond(), t.At.Location()), t.Local}
}

func newDate(year, month, day int64) Value {
	if year < -maxYear || year > maxYear || month < 1 || month > 12 || day < 1 || day > 31 {
		return nil
	}
	if t := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC); t.Day() == int(day) {
		return Date{t}
	}
	return nil
}

// newTime takes a nil zone for a local time.
func newTime(hour, minute, second, nanos int64, zone *time.Location) Value {
	if hour < 0 || hour > 23 || minute < 0 || minute > 59 || second < 0 || second > 59 || nanos < 0 {
		return nil
	}
	return Time{time.Date(2001, 1, 1, int(hour), int(minute), int(second), int(nanos), cmp.Or(zone, time.UTC)), zone == nil}
}

// offsetZone has no name, which tells it from a zone of the database.
func offsetZone(seconds int64) *time.Location { return time.FixedZone("", int(seconds)) }

func zoneName(t time.Time) string {
	return pick(t.Location() == time.UTC, "", t.Location().String())
}

var (
	zones           sync.Map
	datePattern     = regexp.MustCompile(`^(-?(?:\d{4}|[1-9]\d{4,8}))-(\d\d)-(\d\d)$`)
	timePattern     = regexp.MustCompile(`^(\d\d):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(?:([Zz])|([-+])(\d\d):?(\d\d)(?::(\d\d))?)?(?:@([A-Za-z][\w+-]*(?:/[\w+-]+)*)|\[[\w/+-]+\])?$`)
	durationPattern = regexp.MustCompile(`^(-?)P(?:(\d{1,12})Y)?(?:(\d{1,12})M)?(?:(\d{1,12})W)?(?:(\d{1,12})D)?(?:T(?:(\d{1,14})H)?(?:(\d{1,15})M)?(?:(\d{1,17})(\.\d*)?S)?)?$`)
)

func namedZone(name string) *time.Location {
	if cached, ok := zones.Load(name); ok {
		zone, _ := cached.(*time.Location)
		return zone
	}
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return nil
	}
	zones.Store(name, zone)
	return zone
}

func digits(s string) int64 {
	n, _ := strconv.ParseInt(s, 10, 64) // a pattern has matched, and an absent part is zero
	return n
}

// maxTemporalBytes keeps the patterns off long texts.
const maxTemporalBytes = 100

// ParseTemporal reads a date, a time, a date and time, or a duration. It gives nil for other text.
func ParseTemporal(s string) Value {
	switch {
	case len(s) < 3 || len(s) > maxTemporalBytes:
		return nil
	case s[0] == 'P' || s[:2] == "-P":
		return parseDuration(s)
	case s[0] != '-' && (s[0] < '0' || s[0] > '9'):
		return nil
	case s[2] == ':':
		return parseTime(s)
	}
	day, clock, timed := strings.Cut(s, "T")
	m := datePattern.FindStringSubmatch(day)
	if m == nil {
		return nil
	}
	date, ok := newDate(digits(m[1]), digits(m[2]), digits(m[3])).(Date)
	if !ok || !timed {
		return pick[Value](ok, date, nil)
	}
	t, ok := parseTime(clock).(Time)
	if !ok {
		return nil
	}
	if strings.HasPrefix(clock, "24") {
		date.At = date.At.AddDate(0, 0, 1)
	}
	return combine(date, t)
}

func parseTime(s string) Value {
	m := timePattern.FindStringSubmatch(s)
	if m == nil {
		return nil
	}
	var zone *time.Location
	switch offset := digits(m[7])*3600 + digits(m[8])*60 + digits(m[9]); {
	case m[10] != "":
		if zone = namedZone(m[10]); zone == nil || m[5]+m[6] != "" {
			return nil
		}
	case offset > 18*3600 || digits(m[8]) > 59, m[5]+m[6] == "" && strings.HasSuffix(s, "]"):
		return nil
	case m[5]+m[6] != "":
		zone = offsetZone(pick(m[6] == "-", -offset, offset))
	}
	hour := digits(m[1])
	if hour == 24 && digits(m[2]+m[3]+m[4]) == 0 {
		hour = 0
	}
	return newTime(hour, digits(m[2]), digits(m[3]), digits((m[4] + "000000000")[:9]), zone)
}

func parseDuration(s string) Value {
	m := durationPattern.FindStringSubmatch(s)
	if m == nil || strings.ContainsAny(s[len(s)-1:], "PT") {
		return nil
	}
	if m[2]+m[3] != "" {
		months := digits(m[2])*12 + digits(m[3])
		return pick(strings.Join(m[4:], "") == "", newMonths(Int(pick(m[1] == "-", -months, months))), nil)
	}
	seconds := (digits(m[4])*7+digits(m[5]))*secondsPerDay + digits(m[6])*3600 + digits(m[7])*60 + digits(m[8])
	n, ok := ParseNumber(m[1] + strconv.FormatInt(seconds, 10) + m[9])
	if !ok {
		return nil
	}
	return newDuration(n)
}

// Temporal is ParseTemporal, paid for. Finding a zone may read a file.
func (r *Run) Temporal(s string) Value {
	r.Spend(pick(strings.Contains(s[:min(len(s), maxTemporalBytes)], "@"), 100, 8))
	return ParseTemporal(s)
}

// property reads a part of a date, time, duration or range.
func property(v Value, name string) (Value, bool) {
	var parts map[string]int64
	switch v := v.(type) {
	case Date:
		parts = map[string]int64{"year": int64(v.At.Year()), "month": int64(v.At.Month()), "day": int64(v.At.Day()), "weekday": int64(v.At.Weekday()+6)%7 + 1}
	case DateTime:
		if part, ok := property(DateOf(v.At), name); ok {
			return part, true
		}
		return property(Time(v), name)
	case Time:
		switch _, offset := v.At.Zone(); name {
		case "time offset":
			return pick(v.Local, nil, newDuration(Int(offset))), true
		case "timezone":
			return pick[Value](zoneName(v.At) == "", nil, zoneName(v.At)), true
		}
		parts = map[string]int64{"hour": int64(v.At.Hour()), "minute": int64(v.At.Minute()), "second": int64(v.At.Second())}
	case Months:
		parts = map[string]int64{"years": int64(v / 12), "months": int64(v % 12)}
	case Duration:
		s, _ := v.split()
		parts = map[string]int64{"days": s / secondsPerDay, "hours": s / 3600 % 24, "minutes": s / 60 % 60, "seconds": s % 60}
	case Range:
		part, ok := Context{"start": v.Low, "end": v.High, "start included": v.LowClosed, "end included": v.HighClosed}[name]
		return part, ok
	}
	if part, ok := parts[name]; ok {
		return Int(part), true
	}
	return nil, false
}
