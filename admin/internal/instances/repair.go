package instances

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

// A remedy is an orchestrator.Repair without the actor, which a client does not get to choose.
type remedy struct {
	Action    orchestrator.Action `json:"action"`
	Reason    string              `json:"reason"`
	Step      string              `json:"step,omitempty"`
	To        string              `json:"to,omitempty"`
	Timer     string              `json:"timer,omitempty"`
	Patch     json.RawMessage     `json:"patch,omitempty"`
	Signal    string              `json:"signal,omitempty"`
	Body      json.RawMessage     `json:"body,omitempty"`
	MessageID string              `json:"message_id,omitempty"`
}

func (m remedy) by(actor web.Actor) orchestrator.Repair {
	return orchestrator.Repair{
		Action: m.Action, Actor: actor.Name, Reason: m.Reason, Step: m.Step, To: m.To, Timer: m.Timer,
		Patch: m.Patch, Signal: m.Signal, Body: m.Body, MessageID: m.MessageID,
	}
}

type repairRequest struct {
	remedy
	Revision int64           `json:"revision"`
	Payload  json.RawMessage `json:"payload,omitempty"`
}

func addRepairs(c *web.Console) {
	c.Page("GET /instances/{id}/{action}", web.RoleOperator, func(r *web.Request) error { return repairForm(r, url.Values{}, nil) })
	c.Page("POST /instances/{id}/{action}", web.RoleOperator, submitRepair)
	web.Accept(c, "POST /api/instances/{id}/repairs", web.Operation{
		ID: "repairInstance", Summary: "Repair an instance that is still at the given revision. Terminating needs the role admin.", Role: web.RoleOperator,
	}, repair)
}

func repair(r *web.Request, in repairRequest) (orchestrator.Instance, error) {
	instance, err := repairOne(r, r.PathValue("id"), in)
	instance.Payload = r.Redactor(instance.Process).Document(instance.Payload)
	return instance, err
}

// repairOne returns the payload unredacted.
func repairOne(r *web.Request, id string, in repairRequest) (orchestrator.Instance, error) {
	a, err := knownAction(in.Action)
	if err = cmp.Or(err, r.Require(a.role)); err != nil {
		return orchestrator.Instance{}, err
	}
	change := in.by(r.Actor)
	change.Revision, change.Payload = in.Revision, in.Payload
	if r.Actor.Hides != nil && len(in.Payload)+len(in.Patch) > 0 {
		stored, err := r.Engine.Get(r.Context(), id)
		if err != nil {
			return orchestrator.Instance{}, err
		}
		// The hidden values that are put back must be those of the revision that is changed.
		if change.Revision == orchestrator.AnyRevision {
			change.Revision = stored.Revision
		} else if change.Revision > 0 && change.Revision != stored.Revision {
			return orchestrator.Instance{}, orchestrator.ErrChanged
		}
		if err := r.Redactor(stored.Process).Guard(&change, stored.Payload); err != nil {
			return orchestrator.Instance{}, err
		}
	}
	return r.Engine.Repair(r.Context(), id, change)
}

// MaxReason is the engine's limit, in characters.
const MaxReason = 1000

// remedyOf reads a repair's form, and adds what is wrong with it to problems.
func remedyOf(name orchestrator.Action, form url.Values, problems web.FieldErrors) remedy {
	m := remedy{Action: name, Reason: form.Get("reason"), Step: form.Get("step"), To: form.Get("to"), Timer: form.Get("timer"), Signal: form.Get("signal")}
	// One choice names both a step and its timer, and names hold no tab.
	if step, timer, both := strings.Cut(m.Timer, "\t"); both {
		m.Step, m.Timer = step, timer
	}
	// Left empty, the engine would choose.
	for _, choice := range []string{"step", "to", "timer", "signal"} {
		if form.Has(choice) && form.Get(choice) == "" {
			problems[choice] = "Choose one."
		}
	}
	var err error
	problems.Add("reason", web.CheckText("the reason", m.Reason, MaxReason))
	m.Body, err = web.TypedJSON(form, "body")
	problems.Add("body", err)
	m.Patch, err = web.TypedJSON(form, "patch")
	problems.Add("patch", err)
	return m
}

func submitRepair(r *web.Request) error {
	if err := r.ReadForm(); err != nil {
		return err
	}
	name, problems := orchestrator.Action(r.PathValue("action")), web.FieldErrors{}
	if name == orchestrator.ActionEdit {
		return editPage(r)
	}
	err := applyForm(r, repairRequest{remedy: remedyOf(name, r.PostForm, problems)}, problems)
	if err != nil {
		return repairForm(r, r.PostForm, err)
	}
	return nil
}

// applyForm makes the repair at the form's revision unless there are problems, and then redirects.
func applyForm(r *web.Request, in repairRequest, problems web.FieldErrors) error {
	revision, err := web.WholeNumber("the revision", r.PostForm.Get("revision"))
	if err = cmp.Or(err, problems.Err()); err != nil {
		return err
	}
	in.Revision = int64(revision)
	instance, err := repair(r, in)
	if err != nil {
		return err
	}
	return r.Redirect("instances/" + instance.ID + "?done=" + string(in.Action))
}

// An option is one of a list's choices.
type option struct{ Value, Label string }

// A choice is a list of options. Unless one of them is its Value, it shows none as chosen.
type choice struct {
	web.Control
	Label   string
	Options []option
}

// Chosen reports whether the value is among the options.
func (c choice) Chosen() bool {
	return slices.ContainsFunc(c.Options, func(o option) bool { return o.Value == c.Value })
}

type repairData struct {
	*inspect.Report
	Action action
	Form   web.Typed
	// Possible says that the action applies to the instance as it stands.
	Possible bool
	Choices  []choice
	Editor   *editor
}

// newRepairData reads the instance for a repair's form.
func newRepairData(r *web.Request, form url.Values) (*repairData, error) {
	a, err := knownAction(orchestrator.Action(r.PathValue("action")))
	if err = cmp.Or(err, r.Require(a.role)); err != nil {
		return nil, err
	}
	r.UsePrimary()
	report, err := report(r)
	if err != nil {
		return nil, err
	}
	return &repairData{Report: report, Action: a, Form: web.Typed{Values: form}, Possible: a.applies(report)}, nil
}

// render shows the form with what was typed into it, and why that failed.
func (d *repairData) render(r *web.Request, failure error) error {
	v := web.View{Template: "repair", Title: d.Action.Label + " · " + d.Instance.BusinessKey, Section: "Instances", Problem: d.Form.Explain(r, failure), Data: d}
	if errors.Is(failure, orchestrator.ErrChanged) {
		v.Problem.Message = "The instance has changed since you looked, so nothing was done. Read how it stands now, and confirm again if you still want to."
		d.Form.Del("revision")
	}
	if !d.Form.Has("revision") {
		d.Form.Set("revision", strconv.FormatInt(d.Instance.Revision, 10))
	}
	if !d.Unreadable {
		g, err := r.Engine.Graph(r.Context(), d.Instance.Process, d.Instance.ProcessVersion)
		if err != nil {
			return err
		}
		if d.addChoices(g); v.Problem != nil {
			v.Problem.Message = withTitles(v.Problem.Message, g)
		}
	}
	return r.Render(v)
}

// withTitles puts titles in place of the step ids that the engine quotes.
func withTitles(message string, g *orchestrator.Graph) string {
	var pairs []string
	for _, step := range g.Steps {
		if step.Title != step.ID {
			pairs = append(pairs, strconv.Quote(step.ID), "“"+step.Title+"”")
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}

func repairForm(r *web.Request, form url.Values, failure error) error {
	if orchestrator.Action(r.PathValue("action")) == orchestrator.ActionEdit {
		return editPage(r)
	}
	d, err := newRepairData(r, form)
	if err != nil {
		return err
	}
	return d.render(r, failure)
}

func (d *repairData) addChoices(g *orchestrator.Graph) {
	// The first option is chosen only on a fresh form: what was chosen before is never replaced by something else.
	add := func(name, label string, options []option) {
		c := choice{d.Form.Control(name), label, options}
		if !d.Form.Has(name) && name != "to" && len(options) > 0 {
			c.Value = options[0].Value
		} else if c.Value != "" && !c.Chosen() {
			c.Problem = "What you chose is no longer there. Choose again only if you mean to do this to another."
		}
		d.Choices = append(d.Choices, c)
	}
	var positions, timers []option
	for _, p := range d.Positions {
		positions = append(positions, option{p.Step, p.Title})
	}
	for _, t := range d.Timers {
		timers = append(timers, option{t.Step + "\t" + t.Name, fmt.Sprintf("%s: due %s", t.Title, web.Relative(d.Now, t.Due))})
	}
	targets, signals := ChoicesOf(g, d.AwaitedSignals)
	switch d.Action.Name {
	case orchestrator.ActionSkip:
		add("step", "Step to skip", positions)
	case orchestrator.ActionMove:
		add("step", "From", positions)
		add("to", "To", stepOptions(targets))
	case orchestrator.ActionFireTimer:
		add("timer", "Timer", timers)
	case orchestrator.ActionSignal:
		add("signal", "Signal", plainOptions(signals))
	default:
	}
}

func stepOptions(steps []orchestrator.GraphStep) (options []option) {
	for _, step := range steps {
		options = append(options, option{step.ID, step.Title})
	}
	return options
}

func plainOptions(names []string) (options []option) {
	for _, name := range names {
		options = append(options, option{name, name})
	}
	return options
}

// ChoicesOf lists the steps that people know of, and the signals with the awaited ones first.
func ChoicesOf(g *orchestrator.Graph, awaited []string) (targets []orchestrator.GraphStep, signals []string) {
	signals = append(signals, awaited...)
	for _, step := range g.Steps {
		if !step.Hidden && step.UndoOf == "" {
			targets = append(targets, step)
		}
		for _, trigger := range step.Triggers {
			if trigger.Signal != "" && !trigger.Question && !slices.Contains(signals, trigger.Signal) {
				signals = append(signals, trigger.Signal)
			}
		}
	}
	return targets, signals
}
