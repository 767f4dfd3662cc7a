package admin

import (
	"cmp"
	"encoding/json"
	"html/template"
	"net/http"

	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

var beforeParameter = parameter{"before", "integer", "The earlier of the page before"}

type payloadAnswer struct {
	Payload json.RawMessage `json:"payload"`
}

func (c *console) addInstance() {
	c.page("GET /instances/{id}", RoleViewer, instancePage)
	answer(c, "GET /api/instances/{id}", operation{id: "getInstance", summary: "An instance, why it stands where it does, and its latest history", role: RoleViewer}, report)
	answer(c, "GET /api/instances/{id}/history", operation{id: "getHistory", summary: "A page of history, newest first", role: RoleViewer, query: []parameter{beforeParameter}},
		func(r *request) (inspect.History, error) {
			instance, err := r.engine.Get(r.Context(), r.PathValue("id"))
			if err != nil {
				return inspect.History{}, err
			}
			return history(r, instance)
		})
	answer(c, "GET /api/instances/{id}/payload", operation{id: "getPayload", summary: "The payload, now or after an entry of the history", role: RoleViewer, query: []parameter{
		{"after", "integer", "An entry's seq"},
	}}, func(r *request) (payloadAnswer, error) {
		instance, err := r.engine.Get(r.Context(), r.PathValue("id"))
		if err != nil {
			return payloadAnswer{}, err
		}
		payload, seq, err := earlierPayload(r, instance)
		if seq == 0 {
			payload = r.redactor(instance.Process).document(instance.Payload)
		}
		return payloadAnswer{payload}, err
	})
	c.api("GET /api/instances/{id}/diagram", operation{id: "getInstanceDiagram", summary: "The diagram with the path taken", role: RoleViewer, produces: []string{"image/svg+xml"}},
		func(r *request) error {
			report, err := report(r)
			if err != nil {
				return err
			}
			g, err := r.engine.Graph(r.Context(), report.Instance.Process, report.Instance.ProcessVersion)
			if err != nil {
				return err
			}
			return r.send(http.StatusOK, "image/svg+xml", []byte(g.SVG(report.Marks)))
		})
}

func report(r *request) (*inspect.Report, error) {
	report, err := r.inspector.Instance(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	r.redactor(report.Instance.Process).report(report)
	return report, nil
}

func history(r *request, instance orchestrator.Instance) (inspect.History, error) {
	before, err := r.number("before")
	if err != nil {
		return inspect.History{}, err
	}
	page, err := r.inspector.History(r.Context(), instance.ID, before)
	r.redactor(instance.Process).history(page)
	return page, err
}

// earlierPayload returns the payload after the entry that the request names, or a seq of 0 if it names none.
func earlierPayload(r *request, instance orchestrator.Instance) (payload json.RawMessage, seq int, err error) {
	if seq, err = r.number("after"); err != nil || seq == 0 {
		return nil, 0, err
	}
	payload, err = r.inspector.PayloadAfter(r.Context(), instance.ID, seq)
	return r.redactor(instance.Process).document(payload), seq, err
}

type instanceData struct {
	*inspect.Report
	Diagram  template.HTML
	Timeline []moment
	Actions  []action
	Tasks    []taskRow
	Payload  json.RawMessage
	// After is the entry that Payload is from, or 0 for now, and Before the page of the history.
	After  int
	Before string
}

// A moment is an entry of the timeline, standing also for the failed attempts just before it that were the same.
type moment struct {
	inspect.Entry
	Times int
}

func timeline(entries []inspect.Entry) []moment {
	var moments []moment
	for _, e := range entries {
		if n := len(moments) - 1; n >= 0 && e.Outcome == orchestrator.OutcomeRetry && moments[n].Outcome == e.Outcome && moments[n].Run == e.Run && moments[n].Detail == e.Detail {
			moments[n].Times++
			continue
		}
		moments = append(moments, moment{e, 1})
	}
	return moments
}

func instancePage(r *request) error {
	done := actionNamed(orchestrator.Action(r.URL.Query().Get("done")))
	if done.Name != "" {
		r.source = r.console.primary // a replica may not have the change yet
	}
	report, err := report(r)
	if err != nil {
		return err
	}
	instance := report.Instance
	data := instanceData{Report: report, Actions: actionsFor(report, r.actor.Role), Before: r.URL.Query().Get("before")}
	if data.Before != "" {
		if report.History, err = history(r, instance); err != nil {
			return err
		}
	}
	if data.Tasks, err = r.openTasks(instance.ID); err != nil {
		return err
	}
	data.Timeline = timeline(report.History.Entries)
	if data.Payload, data.After, err = earlierPayload(r, instance); err != nil {
		return err
	}
	if data.After == 0 {
		data.Payload = instance.Payload
	}
	if g, err := r.engine.Graph(r.Context(), instance.Process, instance.ProcessVersion); err == nil {
		data.Diagram = drawing(g, report.Marks)
	} else if !report.Unreadable {
		return err
	}
	v := view{Template: "instance", Title: instance.BusinessKey + " · " + cmp.Or(statusLabels[instance.Status].Text, string(instance.Status)), Section: "Instances", Notice: done.done, Data: data}
	if !instance.Status.Final() {
		v.Refresh = 2
	}
	return r.render(v)
}
