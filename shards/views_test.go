package shards_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/external"
	"github.com/steptable/steptable/inspect"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/metrics"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/shards"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

// One story is told to one schema and to each layout, and everything that people and programs read of it must agree.
func TestSeveralSchemasReadAsOne(t *testing.T) {
	t.Parallel()
	want := readings(t, shards.Layout{})
	for _, layout := range []shards.Layout{byKey, byTenant} {
		got := readings(t, layout)
		for name := range want {
			Equal(t, fmt.Sprint(name, " by ", layout), got[name], want[name])
		}
	}
}

const storyLength = 60

func tell(r *Rig) {
	ctx := r.T.Context()
	is := func(kind string) func(*order) bool { return func(o *order) bool { return o.Kind == kind } }
	p := Register(r, steps.Define("p",
		steps.If("broken", is("parked"), steps.Call("fail", func(context.Context, *order) error { return steps.Park(errors.New("down")) })),
		steps.If("boxed", is("task"), steps.Confirm[order]("pack").AtStation("packing").Groups("packers")),
		steps.If("posted", is("outside"), steps.External[order]("post", "mail")),
		steps.If("owing", is("waiting"), steps.Wait("payment", steps.On(steps.NewSignal[order]("paid"), func(*order, order) {}))),
	).Label("email", "email").Promise("quick", time.Microsecond)).As("shop")
	defer r.StartWorker()()
	for i, request := range spread(storyLength) {
		request.Payload.Kind = []string{"parked", "task", "outside", "waiting", "done", "task"}[i%6]
		Must(p.StartWith(ctx, request))
		Must(p.ForTenant(request.Tenant).Drive(ctx, request.BusinessKey))
	}
}

func readings(t *testing.T, layout shards.Layout) map[string]string {
	r := newRig(t, layout, orchestrator.Config{})
	tell(r)
	all := map[string]string{}
	for who, ctx := range map[string]context.Context{"all: ": t.Context(), "acme: ": orchestrator.Confine(t.Context(), orchestrator.Scope{Tenants: []string{"acme"}})} {
		note := func(name string, values ...any) { all[who+name] += fmt.Sprintln(values...) }
		readLists(ctx, r, note)
		readInspector(ctx, r, note)
		readTasks(ctx, r, note)
	}
	note := func(name string, values ...any) { all[name] += fmt.Sprintln(values...) }
	readMetrics(r, note)
	walkConsole(r)
	work(r, note)
	return all
}

type noter func(name string, values ...any)

func readLists(ctx context.Context, r *Rig, note noter) {
	for _, filter := range []orchestrator.Filter{
		{}, {Live: true}, {KeyPrefix: "order-0"}, {Key: "ORDER-011"}, {LabelValue: "1@example.com"}, {Tenant: "globex"}, {StepContains: "pack"},
		{PayloadField: "kind", PayloadValue: "done"}, {CreatedFrom: time.Unix(1, 0)},
	} {
		for after := ""; ; {
			page := Must(r.List(ctx, filter, after, 7))
			for _, i := range page.Instances {
				note("list "+asJSON(filter), i.BusinessKey, i.Tenant, i.Status)
			}
			if after = page.Next; after == "" {
				break
			}
		}
		note("count", asJSON(filter), Must(r.Count(ctx, filter)))
	}
}

func readInspector(ctx context.Context, r *Rig, note noter) {
	in := inspect.New(r.Engine)
	overview := Must(in.Overview(ctx))
	note("overview", overview.Counts, len(overview.Parked), overview.Parked[0].Count, overview.Parked[0].Errors)
	process := Must(in.Process(ctx, "p"))
	note("process", process.Live, process.Parked, len(Must(in.Processes(ctx))))
	for _, step := range Must(in.Traffic(ctx, "p", 1)).Steps {
		note("traffic", step.Step, step.Live, step.Parked)
	}
	cohort := inspect.Cohort{Process: "p"}
	timings := Must(in.Timings(ctx, cohort))
	note("timings", timings.Started, timings.Done, timings.Live, len(timings.Tenants), timings.Promises, len(Must(in.Slowest(ctx, cohort, "pack")).Stays))
	for _, step := range timings.Steps {
		note("steps", step.Step, step.Passed, step.Here)
	}
	for after := ""; ; {
		page := Must(in.Missed(ctx, cohort, "quick", after))
		for _, stay := range page.Stays {
			note("missed", stay.BusinessKey)
		}
		if after = page.Next; after == "" {
			break
		}
	}
	for _, actor := range []string{"", "shop", "nobody"} {
		for before := int64(0); ; {
			page := Must(in.Audit(ctx, actor, before))
			for _, entry := range page.Entries {
				note("audit of "+actor, entry.BusinessKey, entry.Outcome)
			}
			if before = page.Earlier; before == 0 {
				break
			}
		}
	}
}

var packer = tasks.Person{ID: "ana", Groups: []string{"packers"}}

func readTasks(ctx context.Context, r *Rig, note noter) {
	desk := tasks.For(r.Engine, packer)
	for query := (tasks.Query{Station: "packing", Limit: 3}); ; {
		page := Must(desk.List(ctx, query))
		for _, task := range page.Tasks {
			note("inbox", task.BusinessKey, task.InstanceStatus, Must(desk.Get(ctx, task.ID)).Title)
		}
		if query.After = page.Next; query.After == "" {
			break
		}
	}
	stations := Must(desk.Stations(ctx))
	note("stations", len(stations), stations[0].Open, Must(desk.StationNames(ctx)))
}

func readMetrics(r *Rig, note noter) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.New(r.Engine, metrics.Config{}))
	for _, family := range Must(registry.Gather()) {
		for _, m := range family.GetMetric() {
			if name := family.GetName(); strings.HasSuffix(name, "_instances") || strings.HasSuffix(name, "_promises") || name == "steptable_database_up" {
				note("metrics", name, len(m.GetLabel()), m.GetGauge().GetValue())
			}
		}
	}
}

func walkConsole(r *Rig) {
	console := Must(admin.New(r.Engine, admin.Config{Authorize: func(*http.Request) (admin.Actor, error) {
		return admin.Actor{Name: "ana", Role: admin.RoleAdmin, Groups: packer.Groups}, nil
	}}))
	id := Must(r.Find(r.T.Context(), "Order-001"))[0].ID
	for _, path := range []string{
		"", "instances", "instances/" + id, "processes", "processes/p", "reports/p", "reports/p/slowest", "audit", "audit/deployments", "unmatched",
		"tasks", "stations", "stations/packing",
	} {
		response := httptest.NewRecorder()
		console.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/"+path, nil))
		Equal(r.T, "the status of /"+path, response.Code, http.StatusOK)
	}
}

// work does all that waits for people and outside workers.
func work(r *Rig, note noter) {
	ctx, desk := r.T.Context(), tasks.For(r.Engine, packer)
	r.StartWorker()
	for _, task := range Must(desk.List(ctx, tasks.Query{Station: "packing"})).Tasks {
		note("scans", Must(desk.Scan(ctx, "packing", strings.ToLower(task.BusinessKey), nil)).Task.BusinessKey)
	}
	tally := Must(desk.Tally(ctx, "packing", time.Time{}))
	note("tally", len(tally.People), tally.Total > 0) // midnight may have passed

	handler := Must(external.New(r.Engine, func(*http.Request) (external.Account, error) {
		return external.Account{Name: "mailer", AllTopics: true, AllProcesses: true}, nil
	}))
	post := func(path, body string) []byte {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
		note("statuses of outside requests", response.Code)
		return response.Body.Bytes()
	}
	for _, tenant := range tenants[1:] {
		for range 3 {
			var fetched []camunda.Task
			request := fmt.Sprintf(`{"workerId":"w","maxTasks":1,"topics":[{"topicName":"mail","lockDuration":60000,"tenantIdIn":[%q]}]}`, tenant)
			Check(r.T, json.Unmarshal(post("/external-task/fetchAndLock", request), &fetched))
			for _, task := range fetched {
				note("outside work", task.BusinessKey)
				post("/external-task/"+task.ID+"/complete", `{"workerId":"w"}`)
			}
		}
	}
	post("/process-definition/key/p/start", `{"businessKey":"by HTTP"}`)
	post("/message", `{"messageName":"paid","all":true,"correlationKeys":{"email":{"value":"0@example.com"}}}`)
	pgtest.Eventually(r.T, "all that was done has finished", func() bool {
		return Must(r.Count(ctx, orchestrator.Filter{Statuses: []orchestrator.Status{orchestrator.StatusDone}})).N == 49
	})
}

func TestUnmatchedSignalsOfAllTenantsAreOneList(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRig(t, byTenant, orchestrator.Config{})
	p := Register(r, steps.Define("p", awaitPayment()).Label("email", "email"))
	var want, got []string
	for i := range 60 {
		Must(p.ForTenant(tenants[i%len(tenants)]).SignalLabelled(ctx, orchestrator.Label{Name: "email", Value: fmt.Sprint(i)}, paid.With("m", 1)))
		want = append([]string{fmt.Sprint(i)}, want...)
	}
	for before := int64(0); ; {
		page := Must(inspect.New(r.Engine).UnmatchedSignals(ctx, before))
		for _, s := range page.Signals {
			got = append(got, s.Value)
		}
		if before = page.Earlier; before == 0 {
			break
		}
	}
	Equal(t, "values", got, want)
}

func TestAuditPagesSplitEntriesOfOneMoment(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRig(t, byKey, orchestrator.Config{})
	Must(Define(r, awaitPayment()).As("shop").StartMany(ctx, spread(230)))
	_, total := perSchema(r, byKey, "process_step_log")
	for _, schema := range Must(byKey.Schemas(r.Schema)) {
		r.Exec(`UPDATE ` + schema + `.process_step_log SET occurred_at = '2030-01-01'`)
	}
	listed := map[string]bool{}
	for before := int64(0); ; {
		page := Must(inspect.New(r.Engine).Audit(ctx, "", before))
		for _, entry := range page.Entries {
			listed[entry.InstanceID] = true
			total--
		}
		if before = page.Earlier; before == 0 {
			break
		}
	}
	Equal(t, "instances listed, and entries missed", []int{len(listed), total}, []int{230, 0})
}
