package reports

import (
	"fmt"
	"html/template"
	"slices"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

func indexPage(r *web.Request) error {
	processes, err := r.Inspector.Processes(r.Context())
	if err != nil {
		return err
	}
	return r.Render(web.View{Template: "reports", Title: "Reports", Section: "Reports", Data: processes})
}

type reportData struct {
	Links    links
	Presets  []preset
	Versions []inspect.Version
	// Report is nil if the choice of instances has a fault.
	Report         *inspect.Timings
	Totals         []total
	Volume, Trend  chart
	Diagram        template.HTML
	DiagramVersion int
}

// A total is one of the figures at the top.
type total struct {
	Label, Tone, Link string
	N                 int
}

// outcomes are in the order in which a bar stacks them.
var outcomes = []struct {
	label, tone, status string
	of                  func(inspect.Figures) int
}{
	{"Done", "good", "DONE", func(f inspect.Figures) int { return f.Done }},
	{"Rejected", "warn", "COMPENSATED", func(f inspect.Figures) int { return f.Rejected }},
	{"Cancelled", "plain", "CANCELLED", func(f inspect.Figures) int { return f.Cancelled }},
	{"Not finished", "busy", "LIVE", func(f inspect.Figures) int { return f.Live }},
}

func reportPage(r *web.Request) error {
	process, err := r.Inspector.Process(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	data := &reportData{Links: linksOf(r), Presets: presets, Versions: process.Versions}
	view := web.View{Template: "report", Title: "Report on " + process.Name, Section: "Reports", Data: data}
	t, err := timings(r)
	if err != nil {
		view.Problem = r.ProblemOf(err)
		return r.Render(view)
	}
	data.Report, data.Diagram, data.DiagramVersion = t, web.Drawing(t.Graph, t.Marks()), t.Version
	if at := slices.IndexFunc(process.Versions, func(v inspect.Version) bool { return v.Current }); at >= 0 && t.Version == 0 {
		data.DiagramVersion = process.Versions[at].Version
	}
	data.Totals = []total{{"Started", "calm", instances(t.Cohort, t.From, t.Until, ""), t.Started}}
	for _, o := range outcomes {
		data.Totals = append(data.Totals, total{o.label, o.tone, instances(t.Cohort, t.From, t.Until, o.status), o.of(t.Figures)})
	}
	data.Volume, data.Trend = volumeChart(t), trendChart(t, data.Links)
	return r.Render(view)
}

// number writes a count. An estimate keeps three digits, and has a sign that says so.
func number(n int, estimate bool) string {
	if !estimate || n == 0 {
		return inspect.Count{N: n}.String()
	}
	unit := 1
	for n/unit >= 1000 {
		unit *= 10
	}
	return "≈" + inspect.Count{N: (n + unit/2) / unit * unit}.String()
}

// Number is for the template.
func (*reportData) Number(n int, estimate bool) string { return number(n, estimate) }

// Percent writes a share from 0 to 1, and rounds neither some to none nor most to all.
func (*reportData) Percent(share float64) string {
	switch {
	case share > 0 && share < 0.001:
		return "under 0.1%"
	case share > 0.999 && share < 1:
		return "over 99.9%"
	case share > 0 && share < 0.1 || share > 0.99 && share < 1:
		return fmt.Sprintf("%.1f%%", 100*share)
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

// Width is a share as the length of a bar.
func (*reportData) Width(share float64) string { return percent(share) }

// MissedShare is of the instances in which the promise has been decided.
func (*reportData) MissedShare(p inspect.PromiseCount) float64 {
	return float64(p.Missed) / float64(max(p.Missed+p.Kept, 1))
}

// Slowest is the step with the largest share of the time, or nil.
func (d *reportData) Slowest() (slowest *inspect.StepTiming) {
	for i, step := range d.Report.Steps {
		if step.Kind != "scope" && step.Share > 0 && (slowest == nil || step.Share > slowest.Share) {
			slowest = &d.Report.Steps[i]
		}
	}
	return slowest
}

var kindLabels = map[string]string{"task": "person", "external": "outside worker", "wait": "wait", "spawn": "children", "scope": "stage"}

// Kind says what a step waits for, or nothing for one that runs by itself.
func (*reportData) Kind(step inspect.StepTiming) string { return kindLabels[step.Kind] }

type staysData struct {
	Links   links
	Heading string
	*inspect.Stays
	// Promise is set on the page of its misses, and First on its later pages.
	Promise string
	First   bool
}

func slowestPage(r *web.Request) error {
	found, err := slowest(r)
	if err != nil {
		return err
	}
	heading := "The slowest instances"
	if id := r.URL.Query().Get("step"); id != "" {
		version, _ := web.WholeNumber("the version", r.URL.Query().Get("version")) // slowest has checked it
		g, err := r.Engine.Graph(r.Context(), r.PathValue("name"), version)
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(g.Steps, func(step orchestrator.GraphStep) bool { return step.ID == id }); at >= 0 {
			id = g.Steps[at].Title
		}
		heading = "The slowest at “" + id + "”"
	}
	return r.Render(web.View{Template: "stays", Title: heading, Section: "Reports", Data: staysData{Links: linksOf(r), Heading: heading, Stays: found}})
}

func missedPage(r *web.Request) error {
	found, err := missed(r)
	if err != nil {
		return err
	}
	promise := r.URL.Query().Get("promise")
	data := staysData{Links: linksOf(r), Heading: "Missed “" + promise + "”", Stays: found, Promise: promise, First: r.URL.Query().Get("after") != ""}
	return r.Render(web.View{Template: "stays", Title: data.Heading, Section: "Reports", Data: data})
}
