package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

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

func (c *console) addMigration() {
	c.page("GET /processes/{name}/migrate", RoleAdmin, migrationPage)
	c.page("POST /processes/{name}/migrate", RoleAdmin, migrationPage)
	accept(c, "POST /api/migrations", operation{id: "migrateInstances", summary: "Move live instances to another version, or say which cannot move", role: RoleAdmin}, migrate)
}

func migrate(r *request, in migrationRequest) (*bulkResult, error) {
	if err := r.redactor(in.Filter.Process).checkFilter(in.Filter); err != nil {
		return nil, err
	}
	m := orchestrator.Migration{Filter: in.Filter, To: in.To, Mapping: in.Mapping, DryRun: in.DryRun, Actor: r.actor.Name, Reason: in.Reason}
	return r.inBulk(func(progress orchestrator.Progress) (orchestrator.Tally, error) {
		return r.engine.Migrate(r.Context(), m, progress)
	})
}

type migrationData struct {
	inspect.Process
	From, To int
	// Gone are the steps that the new version lacks, and Targets those that it has.
	Gone, Targets []orchestrator.GraphStep
	Form          url.Values
	DryRun        bool
	Result        *bulkResult
}

func migrationPage(r *request) error {
	from, fromErr := r.number("from")
	to, toErr := r.number("to")
	if err := cmp.Or(fromErr, toErr, r.readForm()); err != nil {
		return err
	}
	if from == 0 {
		return invalid("choose the version to migrate from, on the process's page")
	}
	process, err := r.inspector.Process(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	data := migrationData{Process: process, From: from, To: cmp.Or(to, currentVersion(process)), Form: r.PostForm, DryRun: !r.PostForm.Has("migrate")}
	source, sourceErr := r.engine.Graph(r.Context(), process.Name, data.From)
	target, targetErr := r.engine.Graph(r.Context(), process.Name, data.To)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return err
	}
	data.Targets, _ = choicesOf(target, nil)
	data.Gone, _ = choicesOf(source, nil)
	data.Gone = slices.DeleteFunc(data.Gone, func(old orchestrator.GraphStep) bool {
		return slices.ContainsFunc(target.Steps, func(step orchestrator.GraphStep) bool { return step.ID == old.ID })
	})
	v := view{Template: "migrate", Title: "Migrate " + process.Name, Section: "Processes", Data: &data}
	if r.Method == http.MethodPost {
		if data.Result, err = migrate(r, data.request()); err != nil {
			v.Problem = r.problemOf(err)
		}
	}
	return r.render(v)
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
