package inspect

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Span writes a duration as the sentences do: "340 ms", "5 min", "2 h 10 min", "3 days".
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	two := func(first string, rest time.Duration, unit string) string {
		if rest == 0 {
			return first
		}
		return fmt.Sprintf("%s %d %s", first, rest, unit)
	}
	switch d = d.Abs(); {
	case d < time.Millisecond:
		return "under 1 ms"
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d.Round(time.Second) < time.Minute:
		return fmt.Sprintf("%d s", d.Round(time.Second)/time.Second)
	case d.Round(time.Minute) < time.Hour:
		return fmt.Sprintf("%d min", d.Round(time.Minute)/time.Minute)
	case d.Round(time.Minute) < day:
		d = d.Round(time.Minute)
		return two(fmt.Sprintf("%d h", d/time.Hour), d%time.Hour/time.Minute, "min")
	case d < 7*day:
		d = d.Round(time.Hour)
		return two(counted(int(d/day), "day", "days"), d%day/time.Hour, "h")
	}
	return counted(int(d/day), "day", "days")
}

// lasting is Span for how long something has gone on, where milliseconds are noise.
func lasting(d time.Duration) string {
	if d < time.Second {
		return "a moment"
	}
	return Span(d)
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return grouped(n) + " " + many
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return grouped(n) + " times"
}

func grouped(n int) string {
	digits := strconv.Itoa(n)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func quoted(name string) string { return "“" + name + "”" }

func anyOf(names []string) string { return strings.Join(each(names, quoted), " or ") }

// sentence ends s with a full stop, unless users' text has ended it already.
func sentence(s string) string {
	if s = strings.TrimSpace(s); strings.TrimRight(s, ".!?…。") != s {
		return s
	}
	return s + "."
}

// because adds a reason, if there is one.
func because(s, reason string) string {
	if reason == "" {
		return s
	}
	return s + ": " + reason
}
