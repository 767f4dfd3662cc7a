package reports

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
)

// A chart is bars over time. Its lengths are percentages, so that it fills any
// width while its text keeps its size.
type chart struct {
	Title  string
	Bars   []bar
	Levels []tick
	Dates  []tick
	Legend []web.Label
}

type bar struct{ X, Y, Width, Height, Tone, Title, Link string }

// A tick is a label at a place on an axis. A narrow screen leaves out the minor ones.
type tick struct {
	At, Label string
	Minor     bool
}

func percent(share float64) string { return strconv.FormatFloat(100*share, 'f', 2, 64) + "%" }

var dateLayouts = map[string]struct{ axis, full string }{
	"5 minutes": {"15:04", "2 Jan, 15:04"}, "hour": {"15:04", "2 Jan, 15:04"}, "day": {"2 Jan", "Mon 2 Jan 2006"},
	"week": {"2 Jan", "Week from 2 Jan 2006"}, "month": {"Jan 06", "January 2006"}, "year": {"2006", "2006"},
}

// newChart draws the axes, up to four steps of a size.
func newChart(t *inspect.Timings, title string, steps int, label func(step int) string) chart {
	c := chart{Title: title}
	for i := range steps + 1 {
		c.Levels = append(c.Levels, tick{At: percent(1 - float64(i)/float64(steps)), Label: label(i)})
	}
	every := (len(t.Slices) + 7) / 8
	for i := 0; i < len(t.Slices); i += every {
		c.Dates = append(c.Dates, tick{percent((float64(i) + 0.5) / float64(len(t.Slices))), t.Slices[i].From.Format(dateLayouts[t.Unit].axis), i/every%2 == 1})
	}
	return c
}

// add draws a bar for slice i of n, between two heights from 0 to 1.
func (c *chart) add(i, n int, bottom, top float64, b bar) {
	width := 1 / float64(n)
	b.X, b.Width, b.Y, b.Height = percent((float64(i)+0.12)*width), percent(0.76*width), percent(1-top), percent(top-bottom)
	c.Bars = append(c.Bars, b)
}

// scale returns the first of the sizes of which at most four steps reach the highest value, and how many do.
func scale[N int | time.Duration](highest N, sizes ...N) (size N, steps int) {
	for _, size = range sizes {
		if 4*size >= highest {
			break
		}
	}
	for factor := 0; size < (highest+3)/4; factor++ { // past the last size: 2, 5, 10, 20 times it, and so on
		if size *= 2; factor%3 == 1 {
			size += size / 4
		}
	}
	return size, max(int((highest+size-1)/size), 1)
}

func volumeChart(t *inspect.Timings) chart {
	highest := 0
	for _, s := range t.Slices {
		highest = max(highest, s.Started)
	}
	size, steps := scale(highest, 1, 2, 5, 10)
	c := newChart(t, "Instances by when they started and what became of them", steps, func(i int) string { return number(i*size, false) })
	for i, s := range t.Slices {
		below, top := 0, float64(size*steps)
		for _, o := range outcomes {
			if n := o.of(s.Figures); n > 0 {
				title := fmt.Sprintf("%s: %s %s", s.From.Format(dateLayouts[t.Unit].full), number(n, t.Sampled), strings.ToLower(o.label))
				c.add(i, len(t.Slices), float64(below)/top, float64(below+n)/top, bar{Tone: o.tone, Title: title, Link: instances(t.Cohort, s.From, s.Until, o.status)})
				below += n
			}
		}
	}
	for _, o := range outcomes {
		c.Legend = append(c.Legend, web.Label{Text: o.label, Tone: o.tone})
	}
	return c
}

func trendChart(t *inspect.Timings, l links) chart {
	const ms, second, minute, hour, day = time.Millisecond, time.Second, time.Minute, time.Hour, 24 * time.Hour
	var highest time.Duration
	for _, s := range t.Slices {
		highest = max(highest, s.P95)
	}
	size, steps := scale(highest, ms, 5*ms, 10*ms, 25*ms, 50*ms, 100*ms, 200*ms, second, 2*second, 5*second, 10*second, 15*second,
		minute, 2*minute, 5*minute, 10*minute, 15*minute, hour, 2*hour, 4*hour, 6*hour, day, 2*day, 5*day, 10*day)
	c := newChart(t, "Time from start to end, by when instances started", steps, func(i int) string {
		if i == 0 {
			return "0"
		}
		return inspect.Span(time.Duration(i) * size)
	})
	for i, s := range t.Slices {
		if s.Done == 0 {
			continue
		}
		top := float64(size) * float64(steps)
		b := bar{
			Title: fmt.Sprintf("%s: median %s, 95th percentile %s", s.From.Format(dateLayouts[t.Unit].full), inspect.Span(s.Median), inspect.Span(s.P95)),
			Link:  l.To("/slowest", "last", "", "from", s.From.Format(time.RFC3339), "until", s.Until.Format(time.RFC3339)),
		}
		b.Tone = "calm faint"
		c.add(i, len(t.Slices), 0, float64(s.P95)/top, b)
		b.Tone = "calm"
		c.add(i, len(t.Slices), 0, float64(s.Median)/top, b)
	}
	c.Legend = []web.Label{{Text: "Median", Tone: "calm"}, {Text: "95th percentile", Tone: "calm faint"}}
	return c
}
