package feel

import (
	"regexp"
	"time"
)

func timeLibrary() library {
	day := func(read func(time.Time) Value) func(*invocation) Value {
		return func(c *invocation) Value { return read(c.date(0).At) }
	}
	return library{
		"now()":      func(c *invocation) Value { return DateTime{At: c.Now.In(offsetZone(0))} },
		"today()":    func(c *invocation) Value { return DateOf(c.Now.UTC()) },
		"date(from)": func(c *invocation) Value { return c.date(0) },
		"date(year, month, day)": func(c *invocation) Value {
			return as[Date](newDate(c.integer(0), c.integer(1), c.integer(2)))
		},
		"time(from)":                          timeFrom,
		"time(hour, minute, second, offset?)": timeFromParts,
		"date and time(from)":                 func(c *invocation) Value { return c.instant(0) },
		"date and time(date, time)":           dateAndTime,
		"date and time(date, timezone)":       dateAndTime,
		"duration(from)": func(c *invocation) Value {
			n, _ := length(c.moment(0))
			need(n != nil, c.args[0], "a duration such as P3D, PT4H or P1Y6M")
			return c.moment(0)
		},
		"years and months duration(from, to)": monthsBetween,
		"day of year(date)":                   day(func(t time.Time) Value { return Int(t.YearDay()) }),
		"day of week(date)":                   day(func(t time.Time) Value { return t.Weekday().String() }),
		"month of year(date)":                 day(func(t time.Time) Value { return t.Month().String() }),
		"last day of month(date)":             day(func(t time.Time) Value { return Date{t.AddDate(0, 0, 1-t.Day()).AddDate(0, 1, -1)} }),
		"week of year(date)": day(func(t time.Time) Value {
			_, week := t.ISOWeek()
			return Int(week)
		}),
	}
}

// moment returns an argument, having read text as a date, time or duration.
func (c *invocation) moment(i int) Value {
	if s, ok := c.args[i].(string); ok {
		return c.Temporal(s)
	}
	return c.args[i]
}

func (c *invocation) instant(i int) DateTime {
	t, ok := instant(c.moment(i))
	need(ok, c.args[i], "a date such as 2031-03-01, or 2031-03-01T09:00:00Z")
	return t
}

func (c *invocation) date(i int) Date { return DateOf(c.instant(i).At) }

func timeFrom(c *invocation) Value {
	switch v := c.moment(0).(type) {
	case Time:
		return v
	case Date:
		need(TypeOf(c.args[0]) != "string", c.args[0], "a time such as 09:00:00")
		return newTime(0, 0, 0, 0, offsetZone(0))
	}
	t := c.instant(0)
	if zoneName(t.At) != "" {
		// The offset of a named zone depends on the date, which a time does not keep.
		_, offset := t.At.Zone()
		t.At = t.At.In(offsetZone(int64(offset)))
	}
	return timeOf(t)
}

func timeFromParts(c *invocation) Value {
	var zone *time.Location
	if c.given(3) && c.args[3] != nil {
		offset, _ := as[Duration](c.args[3]).split()
		need(max(offset, -offset) <= 18*3600, c.args[3], "an offset of at most 18 hours")
		zone = offsetZone(offset)
	}
	seconds, nanos := as[Duration](newDuration(c.number(2))).split()
	return as[Time](newTime(c.integer(0), c.integer(1), seconds, nanos, zone))
}

func dateAndTime(c *invocation) Value {
	if t, ok := c.moment(1).(Time); ok {
		return combine(c.date(0), t)
	}
	c.Spend(100)
	zone := offsetZone(0)
	if name := c.text(1); name != "Z" {
		t, ok := parseTime("00:00" + pick(name != "" && name[0] > '9', "@", "") + name).(Time)
		need(ok && !t.Local, name, "a time or a time zone")
		zone = t.At.Location()
	}
	t := c.instant(0)
	if t.Local {
		return combine(DateOf(t.At), as[Time](newTime(int64(t.At.Hour()), int64(t.At.Minute()), int64(t.At.Second()), int64(t.At.Nanosecond()), zone)))
	}
	return DateTime{At: t.At.In(zone)}
}

// monthsBetween counts whole months.
func monthsBetween(c *invocation) Value {
	from, to := c.date(0).At, c.date(1).At
	months := (to.Year()-from.Year())*12 + int(to.Month()-from.Month())
	if months > 0 && to.Day() < from.Day() {
		months--
	} else if months < 0 && to.Day() > from.Day() {
		months++
	}
	return Months(months)
}

// edge is one end of a range. An open end lies just inside its value, which lean says.
type edge struct {
	value Value
	lean  int
}

// edges returns the ends of a range, or a point twice.
func edges(v Value) (low, high edge) {
	g, ok := v.(Range)
	if !ok {
		return edge{value: v}, edge{value: v}
	}
	return edge{g.Low, pick(g.LowClosed, 0, 1)}, edge{g.High, pick(g.HighClosed, 0, -1)}
}

// relation holds the order of each end of one range against each end of another.
type relation struct{ lowLow, lowHigh, highLow, highHigh int }

func (c *invocation) relate(a, b Value) relation {
	order := func(x, y edge) int {
		// An unbounded end leans away from its range, past every value.
		xFar, yFar := pick(x.value == nil, -x.lean, 0), pick(y.value == nil, -y.lean, 0)
		if xFar != 0 || yFar != 0 {
			return xFar - yFar
		}
		order, ok := c.order(x.value, y.value)
		need(ok, x.value, "a value or range of the other's type")
		return pick(order == 0, x.lean-y.lean, order)
	}
	aLow, aHigh := edges(a)
	bLow, bHigh := edges(b)
	return relation{order(aLow, bLow), order(aLow, bHigh), order(aHigh, bLow), order(aHigh, bHigh)}
}

var rangePattern = regexp.MustCompile(`^\s*[\[\](].*[\[\])]\s*$`)

func rangeLibrary() library {
	lib := library{"range(from)": func(c *invocation) Value {
		source := c.text(0)
		need(len(source) < 300 && rangePattern.MatchString(source), source, "a range such as [1..10]")
		c.Spend(5000)
		e, _ := Parse(source, nil) // what does not parse has no constant value
		g := as[Range](e.value)
		order, ok := Order(g.Low, g.High)
		need(ok && order <= 0 && TypeOf(g.Low) == TypeOf(g.High), source, "a range from low to high")
		return g
	}}
	for _, r := range []struct {
		name, converse string
		holds          func(relation) bool
	}{
		{"before", "after", func(r relation) bool { return r.highLow < 0 }},
		{"meets", "met by", func(r relation) bool { return r.highLow == 0 }},
		{"overlaps", "", func(r relation) bool { return r.highLow >= 0 && r.lowHigh <= 0 }},
		{"overlaps before", "overlaps after", func(r relation) bool { return r.lowLow < 0 && r.highLow >= 0 && r.highHigh <= 0 }},
		{"finishes", "finished by", func(r relation) bool { return r.highHigh == 0 && r.lowLow >= 0 }},
		{"starts", "started by", func(r relation) bool { return r.lowLow == 0 && r.highHigh <= 0 }},
		{"during", "includes", func(r relation) bool { return r.lowLow >= 0 && r.highHigh <= 0 }},
		{"coincides", "", func(r relation) bool { return r.lowLow == 0 && r.highHigh == 0 }},
	} {
		for _, parameters := range []string{"(point1, point2)", "(range1, range2)"} {
			lib[r.name+parameters] = func(c *invocation) Value { return r.holds(c.relate(c.args[0], c.args[1])) }
			if r.converse != "" {
				lib[r.converse+parameters] = func(c *invocation) Value { return r.holds(c.relate(c.args[1], c.args[0])) }
			}
		}
	}
	return lib
}
