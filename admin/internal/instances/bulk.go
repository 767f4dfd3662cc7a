package instances

import (
	"cmp"
	"html/template"
	"net/url"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/orchestrator"
)

const maxRefusals = 100

type bulkRequest struct {
	Filter orchestrator.Filter `json:"filter"`
	Repair remedy              `json:"repair"`
}

// A BulkResult lists the first 100 refusals.
type BulkResult struct {
	orchestrator.Tally
	Refusals []refusal `json:"refusals"`
	// Interrupted is why the work stopped part of the way. What was changed stays changed.
	Interrupted *web.Problem `json:"interrupted,omitempty"`
}

type refusal struct {
	InstanceID  string `json:"instance_id"`
	BusinessKey string `json:"business_key"`
	Reason      string `json:"reason"`
}

func addBulk(c *web.Console) {
	c.Page("GET /bulk", web.RoleOperator, bulkPage)
	c.Page("POST /bulk", web.RoleOperator, bulkPage)
	web.Accept(c, "POST /api/repairs", web.Operation{
		ID: "repairInstances", Summary: "Repair all instances that match; countInstances is the preview. Any action but retry needs the role admin.", Role: web.RoleOperator,
	}, repairAll)
}

func bulkRole(name orchestrator.Action) web.Role {
	if name == orchestrator.ActionRetry {
		return web.RoleOperator
	}
	return web.RoleAdmin
}

func repairAll(r *web.Request, in bulkRequest) (*BulkResult, error) {
	_, err := knownAction(in.Repair.Action)
	d, change := r.Redactor(in.Filter.Process), in.Repair.by(r.Actor)
	if err = cmp.Or(err, r.Require(bulkRole(change.Action)), d.CheckFilter(in.Filter)); err != nil {
		return nil, err
	}
	if r.Actor.Hides != nil && len(change.Patch) > 0 {
		if in.Filter.Process == "" {
			return nil, web.Invalid("choose a process to change payloads in bulk")
		}
		if err := d.Guard(&change, nil); err != nil {
			return nil, err
		}
	}
	return InBulk(r, func(progress orchestrator.Progress) (orchestrator.Tally, error) {
		return r.Engine.RepairAll(r.Context(), in.Filter, change, progress)
	})
}

// InBulk gathers the outcome of work on many instances. An error after the first of them does not hide the tally.
func InBulk(r *web.Request, work func(orchestrator.Progress) (orchestrator.Tally, error)) (*BulkResult, error) {
	result := &BulkResult{Refusals: []refusal{}}
	tally, err := work(func(instance orchestrator.Instance, why error) {
		if why != nil && len(result.Refusals) < maxRefusals {
			result.Refusals = append(result.Refusals, refusal{instance.ID, instance.BusinessKey, why.Error()})
		}
	})
	if result.Tally = tally; err != nil {
		if tally == (orchestrator.Tally{}) {
			return nil, err
		}
		result.Interrupted = r.ProblemOf(err)
	}
	return result, nil
}

type bulkData struct {
	Action  action
	Actions []action
	Query   url.Values
	Form    url.Values
	Count   orchestrator.Count
	Sample  []orchestrator.Instance
	Result  *BulkResult
}

// Filter is the query that selects the instances.
func (d bulkData) Filter() template.URL { return template.URL(d.Query.Encode()) }

func bulkPage(r *web.Request) error {
	a, err := knownAction(orchestrator.Action(cmp.Or(r.URL.Query().Get("action"), "retry")))
	filter, filterErr := readFilter(r)
	if err = cmp.Or(err, r.Require(bulkRole(a.Name)), filterErr, r.ReadForm()); err != nil {
		return err
	}
	data := bulkData{Action: a, Query: filterOnly(r.URL.Query()), Form: r.PostForm}
	if len(data.Query) == 0 {
		return web.Invalid("choose the instances with a filter first")
	}
	for _, offered := range actions {
		if r.Actor.Role >= bulkRole(offered.Name) {
			data.Actions = append(data.Actions, offered)
		}
	}
	v := web.View{Template: "bulk", Title: a.Label + " in bulk", Section: "Instances", Data: &data}
	if r.Method == "POST" {
		m, err := remedyOf(a.Name, r.PostForm)
		if err == nil {
			data.Result, err = repairAll(r, bulkRequest{filter, m})
		}
		if err == nil {
			return r.Render(v)
		}
		v.Problem = r.ProblemOf(err)
	}
	filter.Live = filter.Live || a.Name != orchestrator.ActionRunAgain
	if data.Count, err = r.Primary().Engine.Count(r.Context(), filter); err != nil {
		return err
	}
	sample, err := r.Primary().Engine.List(r.Context(), filter, "", 5)
	if data.Sample = sample.Instances; err != nil {
		return err
	}
	return r.Render(v)
}
