package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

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

func (m remedy) by(actor Actor) orchestrator.Repair {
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

func (c *console) addRepairs() {
	c.page("GET /instances/{id}/{action}", RoleOperator, func(r *request) error { return repairForm(r, url.Values{}, nil) })
	c.page("POST /instances/{id}/{action}", RoleOperator, submitRepair)
	accept(c, "POST /api/instances/{id}/repairs", operation{
		id: "repairInstance", summary: "Repair an instance that is still at the given revision. Terminating needs the role admin.", role: RoleOperator,
	}, repair)
}

func repair(r *request, in repairRequest) (orchestrator.Instance, error) {
	a, err := knownAction(in.Action)
	if err = cmp.Or(err, r.require(a.role)); err != nil {
		return orchestrator.Instance{}, err
	}
	id, change := r.PathValue("id"), in.by(r.actor)
	change.Revision, change.Payload = in.Revision, in.Payload
	if r.console.config.Redact != nil && len(in.Payload)+len(in.Patch) > 0 {
		stored, err := r.engine.Get(r.Context(), id)
		if err != nil {
			return orchestrator.Instance{}, err
		}
		// The hidden values that are put back must be those of the revision that is changed.
		if change.Revision == orchestrator.AnyRevision {
			change.Revision = stored.Revision
		} else if change.Revision > 0 && change.Revision != stored.Revision {
			return orchestrator.Instance{}, orchestrator.ErrChanged
		}
		if err := r.redactor(stored.Process).guard(&change, stored.Payload); err != nil {
			return orchestrator.Instance{}, err
		}
	}
	instance, err := r.engine.Repair(r.Context(), id, change)
	instance.Payload = r.redactor(instance.Process).document(instance.Payload)
	return instance, err
}

// typedJSON reads a form's field, and says on which line it goes wrong.
func typedJSON(form url.Values, name string) (json.RawMessage, error) {
	text := form.Get(name)
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var data json.RawMessage
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), &data)); ok {
		line := 1 + strings.Count(text[:max(0, syntax.Offset-1)], "\n")
		return nil, invalid("the %s is not valid JSON, on line %d: %w", name, line, syntax)
	}
	return data, nil
}

func remedyOf(name orchestrator.Action, form url.Values) (remedy, error) {
	m := remedy{Action: name, Reason: form.Get("reason"), Step: form.Get("step"), To: form.Get("to"), Timer: form.Get("timer"), Signal: form.Get("signal")}
	// One choice names both a step and its timer, and names hold no tab.
	if step, timer, both := strings.Cut(m.Timer, "\t"); both {
		m.Step, m.Timer = step, timer
	}
	var bodyErr, patchErr error
	m.Body, bodyErr = typedJSON(form, "body")
	m.Patch, patchErr = typedJSON(form, "patch")
	return m, cmp.Or(bodyErr, patchErr)
}

func submitRepair(r *request) error {
	if err := r.readForm(); err != nil {
		return err
	}
	m, err := remedyOf(orchestrator.Action(r.PathValue("action")), r.PostForm)
	payload, payloadErr := typedJSON(r.PostForm, "payload")
	revision, revisionErr := wholeNumber("the revision", r.PostForm.Get("revision"))
	if err = cmp.Or(err, payloadErr, revisionErr); err == nil {
		var instance orchestrator.Instance
		if instance, err = repair(r, repairRequest{m, int64(revision), payload}); err == nil {
			return r.redirect("instances/" + instance.ID + "?done=" + string(m.Action))
		}
	}
	return repairForm(r, r.PostForm, err)
}

type repairData struct {
	*inspect.Report
	Action action
	Form   url.Values
	// Targets are the steps to move to, and Signals all that the version knows.
	Targets []orchestrator.GraphStep
	Signals []string
	// Outdated is an edit of a payload that has since changed.
	Outdated string
}

// repairForm shows the form with what was typed into it, and why that failed.
func repairForm(r *request, form url.Values, failure error) error {
	a, err := knownAction(orchestrator.Action(r.PathValue("action")))
	if err = cmp.Or(err, r.require(a.role)); err != nil {
		return err
	}
	r.source = r.console.primary
	report, err := report(r)
	if err != nil {
		return err
	}
	data := repairData{Report: report, Action: a, Form: form}
	v := view{Template: "repair", Title: a.Label + " · " + report.Instance.BusinessKey, Section: "Instances", Data: &data}
	if failure != nil {
		v.Problem = r.problemOf(failure)
	}
	if errors.Is(failure, orchestrator.ErrChanged) {
		v.Problem.Message = "The instance has changed since you looked, so nothing was done. Read how it stands now, and confirm again if you still want to."
		data.Outdated = form.Get("payload")
		form.Del("payload")
		form.Del("revision")
	}
	if !form.Has("revision") {
		form.Set("revision", strconv.FormatInt(report.Instance.Revision, 10))
	}
	if !form.Has("payload") {
		form.Set("payload", indented(report.Instance.Payload))
	}
	if !report.Unreadable {
		g, err := r.engine.Graph(r.Context(), report.Instance.Process, report.Instance.ProcessVersion)
		if err != nil {
			return err
		}
		data.Targets, data.Signals = choicesOf(g, report.AwaitedSignals)
	}
	return r.render(v)
}

// choicesOf lists the steps that people know of, and the signals with the awaited ones first.
func choicesOf(g *orchestrator.Graph, awaited []string) (targets []orchestrator.GraphStep, signals []string) {
	signals = append(signals, awaited...)
	for _, step := range g.Steps {
		if !step.Hidden && step.UndoOf == "" {
			targets = append(targets, step)
		}
		for _, trigger := range step.Triggers {
			if trigger.Signal != "" && !slices.Contains(signals, trigger.Signal) {
				signals = append(signals, trigger.Signal)
			}
		}
	}
	return targets, signals
}
