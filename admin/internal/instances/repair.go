package instances

import (
	"cmp"
	"encoding/json"
	"errors"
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
	a, err := knownAction(in.Action)
	if err = cmp.Or(err, r.Require(a.role)); err != nil {
		return orchestrator.Instance{}, err
	}
	id, change := r.PathValue("id"), in.by(r.Actor)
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
	instance, err := r.Engine.Repair(r.Context(), id, change)
	instance.Payload = r.Redactor(instance.Process).Document(instance.Payload)
	return instance, err
}

func remedyOf(name orchestrator.Action, form url.Values) (remedy, error) {
	m := remedy{Action: name, Reason: form.Get("reason"), Step: form.Get("step"), To: form.Get("to"), Timer: form.Get("timer"), Signal: form.Get("signal")}
	// One choice names both a step and its timer, and names hold no tab.
	if step, timer, both := strings.Cut(m.Timer, "\t"); both {
		m.Step, m.Timer = step, timer
	}
	var bodyErr, patchErr error
	m.Body, bodyErr = web.TypedJSON(form, "body")
	m.Patch, patchErr = web.TypedJSON(form, "patch")
	return m, cmp.Or(bodyErr, patchErr)
}

func submitRepair(r *web.Request) error {
	if err := r.ReadForm(); err != nil {
		return err
	}
	m, err := remedyOf(orchestrator.Action(r.PathValue("action")), r.PostForm)
	payload, payloadErr := web.TypedJSON(r.PostForm, "payload")
	revision, revisionErr := web.WholeNumber("the revision", r.PostForm.Get("revision"))
	if err = cmp.Or(err, payloadErr, revisionErr); err == nil {
		var instance orchestrator.Instance
		if instance, err = repair(r, repairRequest{m, int64(revision), payload}); err == nil {
			return r.Redirect("instances/" + instance.ID + "?done=" + string(m.Action))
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
func repairForm(r *web.Request, form url.Values, failure error) error {
	a, err := knownAction(orchestrator.Action(r.PathValue("action")))
	if err = cmp.Or(err, r.Require(a.role)); err != nil {
		return err
	}
	r.UsePrimary()
	report, err := report(r)
	if err != nil {
		return err
	}
	data := repairData{Report: report, Action: a, Form: form}
	v := web.View{Template: "repair", Title: a.Label + " · " + report.Instance.BusinessKey, Section: "Instances", Data: &data}
	if failure != nil {
		v.Problem = r.ProblemOf(failure)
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
		form.Set("payload", web.Indented(report.Instance.Payload))
	}
	if !report.Unreadable {
		g, err := r.Engine.Graph(r.Context(), report.Instance.Process, report.Instance.ProcessVersion)
		if err != nil {
			return err
		}
		data.Targets, data.Signals = ChoicesOf(g, report.AwaitedSignals)
	}
	return r.Render(v)
}

// ChoicesOf lists the steps that people know of, and the signals with the awaited ones first.
func ChoicesOf(g *orchestrator.Graph, awaited []string) (targets []orchestrator.GraphStep, signals []string) {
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
