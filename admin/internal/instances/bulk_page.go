package instances

import (
	"cmp"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

// The form names each instance that it counts, so that it changes no other. These bound the list.
const (
	maxListed     = 10_000
	listingBudget = 2 * time.Second
)

type bulkData struct {
	Action  action
	Actions []action
	Query   url.Values
	Terms   []term
	Form    web.Typed
	Choices []choice
	// Count is how many are listed. More says that others may match too.
	Count  inspect.Count
	More   bool
	Sample []orchestrator.Instance
	Result *BulkResult
	// Passed counts those listed that no longer matched, or that the actor had already repaired.
	Passed int
}

// Filter is the query that selects the instances.
func (d bulkData) Filter() template.URL { return template.URL(d.Query.Encode()) }

func bulkPage(r *web.Request) error {
	r.UsePrimary()
	a, err := knownAction(orchestrator.Action(cmp.Or(r.URL.Query().Get("action"), "retry")))
	filter, filterErr := readFilter(r)
	if err = cmp.Or(err, r.Require(bulkRole(a.Name)), filterErr, r.ReadForm()); err != nil {
		return err
	}
	data := bulkData{Action: a, Query: filterOnly(r.URL.Query()), Form: web.Typed{Values: r.PostForm}}
	if len(data.Query) == 0 {
		return web.Invalid("choose the instances with a filter first")
	}
	for _, offered := range actions {
		if r.Actor.Role >= bulkRole(offered.Name) {
			data.Actions = append(data.Actions, offered)
		}
	}
	filter.Live = filter.Live || a.Name != orchestrator.ActionRunAgain
	v := web.View{Template: "bulk", Title: a.Label + " in bulk", Section: "Instances", Data: &data}
	if r.Method == http.MethodPost {
		if err = data.apply(r, filter); err == nil {
			return r.Render(v)
		}
		v.Problem = data.Form.Explain(r, err)
	}
	if err := data.list(r, filter); err != nil {
		return err
	}
	return r.Render(v)
}

// list notes the instances that match now, and offers the steps and signals that they have.
func (d *bulkData) list(r *web.Request, filter orchestrator.Filter) error {
	now, err := r.Inspector.Now(r.Context())
	if err != nil {
		return err
	}
	var all []orchestrator.Instance
	for after, began := "", time.Now(); ; {
		page, err := r.Engine.List(r.Context(), filter, after, min(1000, maxListed-len(all)))
		if err != nil {
			return err
		}
		all, after, d.More = append(all, page.Instances...), page.Next, page.Next != ""
		if !d.More || len(all) == maxListed || time.Since(began) > listingBudget {
			break
		}
	}
	var listed strings.Builder
	for _, i := range all {
		fmt.Fprintf(&listed, "%s.%d ", i.ID, i.Revision)
	}
	d.Form.Set("listed", listed.String())
	d.Form.Set("listed_at", now.Format(time.RFC3339Nano))
	graphs := graphsOf(r, all)
	d.Count, d.Sample, d.Terms = inspect.Count{N: len(all)}, all[:min(5, len(all))], termsOf(d.Query, graphs, all)
	d.addChoices(graphs, all)
	return nil
}

func (d *bulkData) addChoices(graphs graphSet, all []orchestrator.Instance) {
	var at, targets, timers, signals []option
	for _, i := range all {
		if o := (option{i.CurrentStep, graphs.StepTitle(i)}); !slices.Contains(at, o) {
			at = append(at, o)
		}
	}
	for _, g := range graphs.sorted() {
		steps, names := ChoicesOf(g, nil)
		targets, signals = append(targets, stepOptions(steps)...), append(signals, plainOptions(names)...)
		for _, step := range steps {
			for _, trigger := range step.Triggers {
				if trigger.On == "timer" || trigger.On == "date" {
					timers = append(timers, option{step.ID + "\t" + trigger.Name, step.Title + ": " + timerTitle(trigger)})
				}
			}
		}
	}
	add := func(name, label string, options []option) {
		c := choice{Control: d.Form.Control(name), Label: label}
		for _, o := range options {
			if !slices.Contains(c.Options, o) {
				c.Options = append(c.Options, o)
			}
		}
		if !d.Form.Has(name) && name == "step" && len(at) == 1 {
			c.Value = at[0].Value
		}
		d.Choices = append(d.Choices, c)
	}
	switch d.Action.Name {
	case orchestrator.ActionSkip:
		add("step", "Step to skip", slices.Concat(at, targets))
	case orchestrator.ActionMove:
		add("step", "From", slices.Concat(at, targets))
		add("to", "To", targets)
	case orchestrator.ActionFireTimer:
		for _, o := range at {
			timers = append(timers, option{o.Value + "\t", o.Label + ": its only timer, or its postponed start"})
		}
		add("timer", "Timer", timers)
	case orchestrator.ActionSignal:
		add("signal", "Signal", signals)
	default:
	}
}

func timerTitle(t orchestrator.GraphTrigger) string {
	if t.After > 0 {
		return "after " + inspect.Span(t.After)
	}
	return "on its date"
}

// apply repairs those listed that still match. Sent twice, the form changes nothing more.
func (d *bulkData) apply(r *web.Request, filter orchestrator.Filter) error {
	problems := web.FieldErrors{}
	m := remedyOf(d.Action.Name, r.PostForm, problems)
	if err := problems.Err(); err != nil {
		return err
	}
	listedAt, err := time.Parse(time.RFC3339Nano, d.Form.Get("listed_at"))
	if err != nil {
		return web.Invalid("look at which instances match, and confirm again")
	}
	revisions := map[string]string{}
	for entry := range strings.FieldsSeq(d.Form.Get("listed")) {
		id, revision, _ := strings.Cut(entry, ".")
		revisions[id] = revision
	}
	d.Result, err = repairEach(r, bulkRequest{filter, m}, func(i orchestrator.Instance) (bool, error) {
		revision, listed := revisions[i.ID]
		if !listed || revision == strconv.FormatInt(i.Revision, 10) {
			return listed, nil
		}
		repaired, err := repairedSince(r, i.ID, d.Action, listedAt)
		return !repaired, err
	})
	if err == nil && d.Result.Interrupted == nil {
		d.Passed = len(revisions) - d.Result.Changed - d.Result.Refused
	}
	return err
}

func repairedSince(r *web.Request, id string, a action, since time.Time) (bool, error) {
	for before := 0; ; {
		page, err := r.Inspector.History(r.Context(), id, before)
		if err != nil {
			return false, err
		}
		for _, e := range page.Entries {
			if e.Outcome == a.logged && e.Actor == r.Actor.Name && !e.OccurredAt.Before(since) {
				return true, nil
			}
		}
		if before = page.Earlier; before == 0 || page.Entries[0].OccurredAt.Before(since) {
			return false, nil
		}
	}
}
