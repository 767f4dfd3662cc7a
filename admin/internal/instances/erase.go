package instances

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/orchestrator"
)

// An erasureRequest is an orchestrator.Erasure without the actor, which a client does not get to choose.
type erasureRequest struct {
	BusinessKey string `json:"business_key,omitempty"`
	Tenant      string `json:"tenant,omitempty"`
	Process     string `json:"process,omitempty"`
	DryRun      bool   `json:"dry_run,omitempty"`
	Reason      string `json:"reason,omitempty"`
}

func addErasure(c *web.Console) {
	c.Page("GET /instances/{id}/erase", web.RoleAdmin, erasePage)
	c.Page("POST /instances/{id}/erase", web.RoleAdmin, erasePage)
	web.Accept(c, "POST /api/erasures", web.Operation{ID: "erase", Summary: "Remove all data of a finished key, for good", Role: web.RoleAdmin}, erase)
}

func erase(r *web.Request, in erasureRequest) (orchestrator.Erased, error) {
	return r.Engine.Erase(r.Context(), orchestrator.Erasure{
		BusinessKey: in.BusinessKey, Tenant: in.Tenant, Process: in.Process, DryRun: in.DryRun, Actor: r.Actor.Name, Reason: in.Reason,
	})
}

type eraseData struct {
	Instance orchestrator.Instance
	// Preview is what would go. It has no keys if the erasure would be refused.
	Preview orchestrator.Erased
	Form    web.Typed
}

func erasePage(r *web.Request) error {
	r.UsePrimary()
	instance, err := r.Engine.Get(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	in := erasureRequest{BusinessKey: instance.BusinessKey, Tenant: instance.Tenant, Process: instance.Process, DryRun: true}
	data := eraseData{Instance: instance, Form: web.Typed{Values: url.Values{}}}
	if data.Preview, err = erase(r, in); err == nil && r.Method == http.MethodPost {
		if err = submitErasure(r, in, &data.Form); err == nil {
			return nil
		}
	}
	return r.Render(web.View{Template: "erase", Title: "Erase data · " + instance.BusinessKey, Section: "Instances", Problem: data.Form.Explain(r, err), Data: data})
}

// submitErasure erases, and then leads to what is left.
func submitErasure(r *web.Request, in erasureRequest, form *web.Typed) error {
	if err := r.ReadForm(); err != nil {
		return err
	}
	form.Values, in.Reason, in.DryRun = r.PostForm, r.PostForm.Get("reason"), false
	problems := web.FieldErrors{}
	problems.Add("reason", web.CheckText("the reason", in.Reason, MaxReason))
	if !r.PostForm.Has("sure") {
		problems["sure"] = "Tick this to go ahead."
	}
	if err := problems.Err(); err != nil {
		return err
	}
	erased, err := erase(r, in)
	if err != nil {
		return err
	}
	left := erased.Keys[0]
	found, err := r.Engine.List(r.Context(), orchestrator.Filter{Key: left.BusinessKey, Tenant: left.Tenant, Process: left.Process}, "", 0)
	if at := slices.IndexFunc(found.Instances, func(i orchestrator.Instance) bool {
		return i.BusinessKey == left.BusinessKey && i.Tenant == left.Tenant
	}); at >= 0 && err == nil {
		return r.Redirect("instances/" + found.Instances[at].ID)
	}
	return r.Redirect("audit")
}
