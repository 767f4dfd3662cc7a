package instances

import (
	"cmp"
	"encoding/json"
	"html/template"
	"net/http"
	"strconv"

	"github.com/steptable/steptable/admin/internal/inbox"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/diagram"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

var beforeParameter = web.Param("before", "integer", "The earlier of the page before")

type payloadAnswer struct {
	Payload json.RawMessage `json:"payload"`
}

func addInstance(c *web.Console) {
	c.Page("GET /instances/{id}", web.RoleViewer, instancePage)
	web.Answer(c, "GET /api/instances/{id}", web.Operation{ID: "getInstance", Summary: "An instance, why it stands where it does, and its latest history", Role: web.RoleViewer}, report)
	web.Answer(c, "GET /api/instances/{id}/history", web.Operation{ID: "getHistory", Summary: "A page of history, newest first", Role: web.RoleViewer, Query: []web.Parameter{beforeParameter}},
		func(r *web.Request) (inspect.History, error) {
			instance, err := r.Engine.Get(r.Context(), r.PathValue("id"))
			if err != nil {
				return inspect.History{}, err
			}
			return history(r, instance)
		})
	web.Answer(c, "GET /api/instances/{id}/payload", web.Operation{ID: "getPayload", Summary: "The payload, now or after an entry of the history", Role: web.RoleViewer, Query: []web.Parameter{
		web.Param("after", "integer", "An entry's seq"),
	}}, func(r *web.Request) (payloadAnswer, error) {
		instance, err := r.Engine.Get(r.Context(), r.PathValue("id"))
		if err != nil {
			return payloadAnswer{}, err
		}
		payload, seq, err := earlierPayload(r, instance)
		if seq == 0 {
			payload = r.Redactor(instance.Process).Document(instance.Payload)
		}
		return payloadAnswer{payload}, err
	})
	c.API("GET /api/instances/{id}/diagram", web.Operation{ID: "getInstanceDiagram", Summary: "The diagram with the path taken", Role: web.RoleViewer, Produces: []string{"image/svg+xml"}},
		func(r *web.Request) error {
			report, err := report(r)
			if err != nil {
				return err
			}
			g, err := r.Engine.Graph(r.Context(), report.Instance.Process, report.Instance.ProcessVersion)
			if err != nil {
				return err
			}
			return r.Send(http.StatusOK, "image/svg+xml", []byte(diagram.SVG(g, report.Marks)))
		})
}

func report(r *web.Request) (*inspect.Report, error) {
	report, err := r.Inspector.Instance(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	r.Redactor(report.Instance.Process).Report(report)
	return report, nil
}

func history(r *web.Request, instance orchestrator.Instance) (inspect.History, error) {
	before, err := r.Number("before")
	if err != nil {
		return inspect.History{}, err
	}
	page, err := r.Inspector.History(r.Context(), instance.ID, before)
	r.Redactor(instance.Process).History(page)
	return page, err
}

// earlierPayload returns the payload after the entry that the request names, or a seq of 0 if it names none.
func earlierPayload(r *web.Request, instance orchestrator.Instance) (payload json.RawMessage, seq int, err error) {
	if seq, err = r.Number("after"); err != nil || seq == 0 {
		return nil, 0, err
	}
	payload, err = r.Inspector.PayloadAfter(r.Context(), instance.ID, seq)
	return r.Redactor(instance.Process).Document(payload), seq, err
}

type instanceData struct {
	*inspect.Report
	Diagram  template.HTML
	Timeline []moment
	Actions  []action
	Tasks    []inbox.Row
	Payload  json.RawMessage
	// After is the entry that Payload is from, or 0 for now, and Before the page of the history.
	After  int
	Before string
	Paging web.Paging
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

// cursor writes the Earlier of a page, which is 0 on the last.
func cursor(earlier int64) string {
	if earlier == 0 {
		return ""
	}
	return strconv.FormatInt(earlier, 10)
}

func instancePage(r *web.Request) error {
	done := actionNamed(orchestrator.Action(r.URL.Query().Get("done")))
	if done.Name != "" {
		r.UsePrimary() // a replica may not have the change yet
	}
	report, err := report(r)
	if err != nil {
		return err
	}
	instance := report.Instance
	data := instanceData{Report: report, Actions: actionsFor(report, r.Actor.Role), Before: r.URL.Query().Get("before")}
	if data.Before != "" {
		if report.History, err = history(r, instance); err != nil {
			return err
		}
	}
	if data.Tasks, err = inbox.OpenTasks(r, instance.ID); err != nil {
		return err
	}
	data.Timeline, data.Paging = timeline(report.History.Entries), r.Paging("instances/"+instance.ID, nil, "before", cursor(int64(report.History.Earlier)))
	if data.Payload, data.After, err = earlierPayload(r, instance); err != nil {
		return err
	}
	if data.After == 0 {
		data.Payload = instance.Payload
	}
	if g, err := r.Engine.Graph(r.Context(), instance.Process, instance.ProcessVersion); err == nil {
		data.Diagram = web.Drawing(g, report.Marks)
	} else if !report.Unreadable {
		return err
	}
	v := web.View{Template: "instance", Title: instance.BusinessKey + " · " + cmp.Or(web.StatusLabels[instance.Status].Text, string(instance.Status)), Section: "Instances", Notice: done.notice(report, r.Actor), Data: data}
	if !instance.Status.Final() {
		v.Refresh = 2
	}
	return r.Render(v)
}
