package admin

import (
	"cmp"
	"html/template"
	"net/url"

	"github.com/steptable/steptable/orchestrator"
)

const maxRefusals = 100

type bulkRequest struct {
	Filter orchestrator.Filter `json:"filter"`
	Repair remedy              `json:"repair"`
}

// A bulkResult lists the first 100 refusals.
type bulkResult struct {
	orchestrator.Tally
	Refusals []refusal `json:"refusals"`
	// Interrupted is why the work stopped part of the way. What was changed stays changed.
	Interrupted *problem `json:"interrupted,omitempty"`
}

type refusal struct {
	InstanceID  string `json:"instance_id"`
	BusinessKey string `json:"business_key"`
	Reason      string `json:"reason"`
}

func (c *console) addBulk() {
	c.page("GET /bulk", RoleOperator, bulkPage)
	c.page("POST /bulk", RoleOperator, bulkPage)
	accept(c, "POST /api/repairs", operation{
		id: "repairInstances", summary: "Repair all instances that match; countInstances is the preview. Any action but retry needs the role admin.", role: RoleOperator,
	}, repairAll)
}

func bulkRole(name orchestrator.Action) Role {
	if name == orchestrator.ActionRetry {
		return RoleOperator
	}
	return RoleAdmin
}

func repairAll(r *request, in bulkRequest) (*bulkResult, error) {
	_, err := knownAction(in.Repair.Action)
	d, change := r.redactor(in.Filter.Process), in.Repair.by(r.actor)
	if err = cmp.Or(err, r.require(bulkRole(change.Action)), d.checkFilter(in.Filter)); err != nil {
		return nil, err
	}
	if d.hook != nil && len(change.Patch) > 0 {
		if in.Filter.Process == "" {
			return nil, invalid("choose a process to change payloads in bulk")
		}
		if err := d.guard(&change, nil); err != nil {
			return nil, err
		}
	}
	return r.inBulk(func(progress orchestrator.Progress) (orchestrator.Tally, error) {
		return r.engine.RepairAll(r.Context(), in.Filter, change, progress)
	})
}

// inBulk gathers the outcome of work on many instances. An error after the first of them does not hide the tally.
func (r *request) inBulk(work func(orchestrator.Progress) (orchestrator.Tally, error)) (*bulkResult, error) {
	result := &bulkResult{Refusals: []refusal{}}
	tally, err := work(func(instance orchestrator.Instance, why error) {
		if why != nil && len(result.Refusals) < maxRefusals {
			result.Refusals = append(result.Refusals, refusal{instance.ID, instance.BusinessKey, why.Error()})
		}
	})
	if result.Tally = tally; err != nil {
		if tally == (orchestrator.Tally{}) {
			return nil, err
		}
		result.Interrupted = r.problemOf(err)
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
	Result  *bulkResult
}

// Filter is the query that selects the instances.
func (d bulkData) Filter() template.URL { return template.URL(d.Query.Encode()) }

func bulkPage(r *request) error {
	a, err := knownAction(orchestrator.Action(cmp.Or(r.URL.Query().Get("action"), "retry")))
	filter, filterErr := r.filter()
	if err = cmp.Or(err, r.require(bulkRole(a.Name)), filterErr, r.readForm()); err != nil {
		return err
	}
	data := bulkData{Action: a, Query: filterOnly(r.URL.Query()), Form: r.PostForm}
	if len(data.Query) == 0 {
		return invalid("choose the instances with a filter first")
	}
	for _, offered := range actions {
		if r.actor.Role >= bulkRole(offered.Name) {
			data.Actions = append(data.Actions, offered)
		}
	}
	v := view{Template: "bulk", Title: a.Label + " in bulk", Section: "Instances", Data: &data}
	if r.Method == "POST" {
		m, err := remedyOf(a.Name, r.PostForm)
		if err == nil {
			data.Result, err = repairAll(r, bulkRequest{filter, m})
		}
		if err == nil {
			return r.render(v)
		}
		v.Problem = r.problemOf(err)
	}
	filter.Live = filter.Live || a.Name != orchestrator.ActionRunAgain
	if data.Count, err = r.console.primary.engine.Count(r.Context(), filter); err != nil {
		return err
	}
	sample, err := r.console.primary.engine.List(r.Context(), filter, "", 5)
	if data.Sample = sample.Instances; err != nil {
		return err
	}
	return r.render(v)
}
