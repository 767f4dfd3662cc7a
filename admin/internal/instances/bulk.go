package instances

import (
	"cmp"
	"errors"
	"slices"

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
	if err = cmp.Or(err, r.Require(bulkRole(change.Action)), r.CheckFilter(in.Filter), web.CheckText("the reason", change.Reason, MaxReason)); err != nil {
		return nil, err
	}
	if r.Actor.Hides != nil && len(change.Patch) > 0 {
		if in.Filter.Process == "" {
			return nil, web.Invalid("choose a process to change payloads in bulk")
		}
		if err := d.Guard(&change, nil); err != nil {
			return nil, err
		}
		// Whether the patch replaces something hidden depends on each payload.
		return repairEach(r, in, func(orchestrator.Instance) (bool, error) { return true, nil })
	}
	return InBulk(r, func(progress orchestrator.Progress) (orchestrator.Tally, error) {
		return r.Engine.RepairAll(r.Context(), in.Filter, change, progress)
	})
}

// repairEach repairs the instances that match and are wanted, one by one and each at the revision at which it matched.
func repairEach(r *web.Request, in bulkRequest, wanted func(orchestrator.Instance) (bool, error)) (*BulkResult, error) {
	in.Filter.Live = in.Filter.Live || in.Repair.Action != orchestrator.ActionRunAgain
	return InBulk(r, func(progress orchestrator.Progress) (tally orchestrator.Tally, _ error) {
		for after := ""; ; {
			page, err := r.Engine.List(r.Context(), in.Filter, after, 100)
			if err != nil {
				return tally, err
			}
			for _, instance := range page.Instances {
				if want, err := wanted(instance); err != nil {
					return tally, err
				} else if !want {
					continue
				}
				_, err := repairOne(r, instance.ID, repairRequest{remedy: in.Repair, Revision: instance.Revision})
				switch {
				case err == nil:
					tally.Changed++
				case isRefusal(err):
					tally.Refused++
				default:
					return tally, err
				}
				progress(instance, err)
			}
			if after = page.Next; after == "" {
				return tally, nil
			}
		}
	})
}

func isRefusal(err error) bool {
	return slices.ContainsFunc([]error{
		orchestrator.ErrChanged, orchestrator.ErrRefused, orchestrator.ErrFinished, orchestrator.ErrBusy, orchestrator.ErrInvalid, orchestrator.ErrTooLarge, orchestrator.ErrNotFound,
	}, func(target error) bool { return errors.Is(err, target) })
}

// InBulk gathers the outcome of work on many instances. An error after the first of them does not hide the tally.
func InBulk(r *web.Request, work func(orchestrator.Progress) (orchestrator.Tally, error)) (*BulkResult, error) {
	result := &BulkResult{Refusals: []refusal{}}
	tally, err := work(func(instance orchestrator.Instance, why error) {
		if why != nil && len(result.Refusals) < maxRefusals {
			reason := r.Wording(why)
			if !r.IsAPI() {
				for _, g := range graphsOf(r, []orchestrator.Instance{instance}).sorted() {
					reason = withTitles(reason, g)
				}
			}
			result.Refusals = append(result.Refusals, refusal{instance.ID, instance.BusinessKey, reason})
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
