package processes

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/steptable/steptable/admin/internal/instances"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

// A migrationRequest is an orchestrator.Migration without the actor.
type migrationRequest struct {
	Filter  orchestrator.Filter `json:"filter"`
	To      int                 `json:"to,omitempty"`
	Mapping map[string]string   `json:"mapping,omitempty"`
	DryRun  bool                `json:"dry_run,omitempty"`
	Reason  string              `json:"reason,omitempty"`
}

func addMigration(c *web.Console) {
	c.Page("GET /processes/{name}/migrate", web.RoleAdmin, migrationPage)
	c.Page("POST /processes/{name}/migrate", web.RoleAdmin, migrationPage)
	web.Accept(c, "POST /api/migrations", web.Operation{ID: "migrateInstances", Summary: "Move live instances to another version, or say which cannot move", Role: web.RoleAdmin}, migrate)
}

func migrate(r *web.Request, in migrationRequest) (*instances.BulkResult, error) {
	if err := r.CheckFilter(in.Filter); err != nil {
		return nil, err
	}
	m := orchestrator.Migration{Filter: in.Filter, To: in.To, Mapping: in.Mapping, DryRun: in.DryRun, Actor: r.Actor.Name, Reason: in.Reason}
	return instances.InBulk(r, func(progress orchestrator.Progress) (orchestrator.Tally, error) {
		return r.Engine.Migrate(r.Context(), m, progress)
	})
}

type migrationData struct {
	inspect.Process
	From, To int
	// Gone are the steps that the new version lacks, and Targets those that it has.
	Gone, Targets []orchestrator.GraphStep
	Form          web.Typed
	DryRun        bool
	Result        *instances.BulkResult
}

func migrationPage(r *web.Request) error {
	from, fromErr := r.Number("from")
	to, toErr := r.Number("to")
	if err := cmp.Or(fromErr, toErr, r.ReadForm()); err != nil {
		return err
	}
	if from == 0 {
		return web.Invalid("choose the version to migrate from, on the process's page")
	}
	process, err := r.Inspector.Process(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	data := migrationData{Process: process, From: from, To: cmp.Or(to, currentVersion(process)), Form: web.Typed{Values: r.PostForm}, DryRun: !r.PostForm.Has("migrate")}
	source, sourceErr := r.Engine.Graph(r.Context(), process.Name, data.From)
	target, targetErr := r.Engine.Graph(r.Context(), process.Name, data.To)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return err
	}
	data.Targets, _ = instances.ChoicesOf(target, nil)
	data.Gone, _ = instances.ChoicesOf(source, nil)
	data.Gone = slices.DeleteFunc(data.Gone, func(old orchestrator.GraphStep) bool {
		return slices.ContainsFunc(target.Steps, func(step orchestrator.GraphStep) bool { return step.ID == old.ID })
	})
	v := web.View{Template: "migrate", Title: "Migrate " + process.Name, Section: "Processes", Data: &data}
	if r.Method == http.MethodPost {
		problems := web.FieldErrors{}
		if !data.DryRun {
			problems.Add("reason", web.CheckText("the reason", data.Form.Get("reason"), instances.MaxReason))
		}
		if err = problems.Err(); err == nil {
			data.Result, err = migrate(r, data.request())
		}
		v.Problem = data.Form.Explain(r, err)
	}
	return r.Render(v)
}

func (d migrationData) request() migrationRequest {
	in := migrationRequest{
		Filter: orchestrator.Filter{Process: d.Name, Version: d.From}, To: d.To, Mapping: map[string]string{}, DryRun: d.DryRun, Reason: d.Form.Get("reason"),
	}
	for _, step := range d.Gone {
		if to := d.Form.Get("step:" + step.ID); to != "" {
			in.Mapping[step.ID] = to
		}
	}
	return in
}
