package instances

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/orchestrator"
)

// An erasureRequest is an orchestrator.Erasure without the actor, which a client does not get to choose.
type erasureRequest struct {
	BusinessKey string `json:"business_key,omitempty"`
	LabelName   string `json:"label_name,omitempty"`
	LabelValue  string `json:"label_value,omitempty"`
	Tenant      string `json:"tenant,omitempty"`
	Process     string `json:"process,omitempty"`
	DryRun      bool   `json:"dry_run,omitempty"`
	Reason      string `json:"reason,omitempty"`
}

func addErasure(c *web.Console) {
	for _, method := range []string{"GET", "POST"} {
		c.Page(method+" /instances/{id}/erase", web.RoleAdmin, eraseInstancePage)
		c.Page(method+" /erase", web.RoleAdmin, eraseLabelledPage)
	}
	web.Accept(c, "POST /api/erasures", web.Operation{ID: "erase", Summary: "Remove all data of a finished key, or of those with a label, for good", Role: web.RoleAdmin}, erase)
}

func erase(r *web.Request, in erasureRequest) (orchestrator.Erased, error) {
	if err := r.CheckFilter(orchestrator.Filter{Process: in.Process, LabelName: in.LabelName, LabelValue: in.LabelValue}); err != nil {
		return orchestrator.Erased{}, err
	}
	return r.Engine.Erase(r.Context(), orchestrator.Erasure{
		BusinessKey: in.BusinessKey, LabelName: in.LabelName, LabelValue: in.LabelValue, Tenant: in.Tenant, Process: in.Process,
		DryRun: in.DryRun, Actor: r.Actor.Name, Reason: in.Reason,
	})
}

type eraseData struct {
	// Subject is the key or the label's value.
	Subject, Tenant string
	// Action and Back are relative to the page.
	Action, Back string
	// Preview is what would go, or nil if the erasure would be refused.
	Preview *orchestrator.Erased
	Form    web.Typed
}

func eraseInstancePage(r *web.Request) error {
	r.UsePrimary()
	i, err := r.Engine.Get(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	return erasePage(r, erasureRequest{BusinessKey: i.BusinessKey, Tenant: i.Tenant, Process: i.Process}, eraseData{Action: "erase", Back: "../" + i.ID})
}

func eraseLabelledPage(r *web.Request) error {
	r.UsePrimary()
	query := filterOnly(r.URL.Query())
	in := erasureRequest{LabelName: query.Get("label_name"), LabelValue: query.Get("label"), Tenant: query.Get("tenant"), Process: query.Get("process")}
	return erasePage(r, in, eraseData{Action: "erase?" + query.Encode(), Back: "instances?" + query.Encode()})
}

func erasePage(r *web.Request, in erasureRequest, data eraseData) error {
	data.Subject, data.Tenant, data.Form.Values, in.DryRun = cmp.Or(in.BusinessKey, in.LabelValue), in.Tenant, url.Values{}, true
	preview, err := erase(r, in)
	if err == nil {
		if data.Preview = &preview; r.Method == http.MethodPost {
			if err = submitErasure(r, in, &data.Form); err == nil {
				return nil
			}
		}
	}
	return r.Render(web.View{Template: "erase", Title: "Erase data", Section: "Instances", Problem: data.Form.Explain(r, err), Data: data})
}

// submitErasure erases, and then leads to what is left of the key or, for a label, to the audit trail.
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
	if in.BusinessKey != "" {
		left := erased.Keys[0]
		found, _ := r.Engine.Find(r.Context(), left.BusinessKey) // the erasure is done, whatever becomes of this
		if at := slices.IndexFunc(found, func(i orchestrator.Instance) bool { return i.Process == left.Process && i.Tenant == left.Tenant }); at >= 0 {
			return r.Redirect("instances/" + found[at].ID)
		}
	}
	return r.Redirect("audit")
}

// EraseLink returns the address that erases what a search by label has found, or "" unless that is one tenant's.
func (d searchData) EraseLink() string {
	query, found := d.Query, d.Instances
	if len(found) == 0 || !query.Has("label") || slices.ContainsFunc(found, func(i orchestrator.Instance) bool { return i.Tenant != found[0].Tenant }) {
		return ""
	}
	return "erase?" + filterOnly(url.Values{"label": query["label"], "label_name": query["label_name"], "process": query["process"], "tenant": {found[0].Tenant}}).Encode()
}
