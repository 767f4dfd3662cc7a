package privacy_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/external"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
	"github.com/steptable/steptable/tasks"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func must[T any](v T, err error) T  { return enginetest.Must(v, err) }
func check(t testing.TB, err error) { t.Helper(); enginetest.Check(t, err) }

type order struct {
	Email string
	Notes []string
	// Bulk makes the payload too large to be read with its row.
	Bulk  string
	Fixed bool
}

type remark struct{ Text string }

type review struct {
	Text string
	Scan steps.File
}

var (
	noted  = steps.NewSignal[remark]("noted")
	unused = steps.NewSignal[remark]("unused")
	echo   = steps.NewQuestion[remark, remark]("echo")
)

type emailKey struct{}

// A world has a process that puts its order's email into every place that can hold users' data.
type world struct {
	*enginetest.Rig
	orders *orchestrator.Process[order]
	// undone has the email that each undo saw.
	undone *enginetest.Notes[string]
}

func configWith(keys ...encryption.Key) orchestrator.Config {
	config := orchestrator.Config{PollInterval: 10 * time.Millisecond, DisableSweeper: true, Metadata: func(ctx context.Context) map[string]string {
		email, _ := ctx.Value(emailKey{}).(string)
		return map[string]string{"for": email}
	}}
	if len(keys) > 0 {
		config.Keys = encryption.Local(keys)
	}
	return config
}

func newWorld(t *testing.T, keys ...encryption.Key) *world {
	return worldOn(enginetest.NewRig(t, configWith(keys...)), new(enginetest.Notes[string]))
}

func (w *world) replica(keys ...encryption.Key) *world {
	return worldOn(w.Replica(configWith(keys...)), w.undone)
}

func worldOn(r *enginetest.Rig, undone *enginetest.Notes[string]) *world {
	add := func(o *order, text string) { o.Notes = append(o.Notes, text) }
	note := func(_ context.Context, o *order) error { add(o, "for "+o.Email); return nil }
	parcel := steps.Define("parcel", steps.Call("pack", note), steps.Wait("packed", steps.On[order](noted, nil)))
	receipt := steps.Define("receipt", steps.Call("print", note), steps.Call("refuse", func(_ context.Context, o *order) error {
		return fmt.Errorf("%s moved away: %w", o.Email, steps.Reject("moved"))
	}))
	orders := enginetest.Register(r, steps.Define("order",
		steps.Call("reserve", note).LimitBy(steps.Limit{Name: "customer", Rate: 100, Per: time.Hour}, func(o *order) string { return o.Email }).
			Undo(func(_ context.Context, o *order) error { undone.Add(o.Email); return nil }),
		steps.Call("charge", func(_ context.Context, o *order) error {
			if !o.Fixed {
				return steps.Park(errors.New("the card of " + o.Email + " has expired"))
			}
			return nil
		}),
		steps.Wait("await note", steps.On(noted, func(o *order, r remark) { add(o, r.Text) }), steps.On[order](unused, nil)),
		steps.Task("review", func(o *order, a steps.Answer[review]) error { add(o, a.Result.Text); return nil }).Groups("clerks").AtStation("desk"),
		steps.External[order]("ship", "shipping"),
		steps.Each("parcels", parcel, 1, func(o *order) []order { return []order{{Email: o.Email}, {Email: o.Email}} },
			func(o *order, c steps.Ended[order]) { add(o, c.Payload.Notes[0]) }),
		steps.HandOver("close", receipt, func(o *order) order { return *o }),
	).Meanwhile(steps.Reply(echo, func(_ context.Context, _ *order, r remark) (remark, error) { return r, nil })).Promise("closed", time.Hour).Label("email", "Email"))
	return &world{r, orders, undone}
}

// The stages at which an order's journey rests.
const (
	parked = iota
	awaitingNote
	inReview
	shipping
	shippingAgain
	firstParcel
	secondParcel
	finished
)

// A journey takes one order through the world's process.
type journey struct {
	tenant, key, email string
	stage              int
}

func byEmail(j *journey) orchestrator.Label { return orchestrator.Label{Name: "email", Value: j.email} }

func (w *world) begin(tenant, key, email string) *journey {
	w.T.Helper()
	ctx := context.WithValue(w.T.Context(), emailKey{}, email)
	must(w.orders.StartWith(ctx, orchestrator.Request[order]{Tenant: tenant, BusinessKey: key, Queue: key, Payload: order{Email: email, Bulk: strings.Repeat("bulk ", 500)}}))
	enginetest.Reach(w.T, w.orders.ForTenant(tenant), key, orchestrator.StatusFailed)
	return &journey{tenant: tenant, key: key, email: email}
}

func (w *world) await(j *journey, step string) orchestrator.Result[order] {
	w.T.Helper()
	var got orchestrator.Result[order]
	pgtest.Eventually(w.T, "the step "+step, func() bool {
		got = must(w.orders.ForTenant(j.tenant).Get(w.T.Context(), j.key))
		return got.CurrentStep == step && got.Status == orchestrator.StatusWaiting
	})
	return got
}

// goOn takes the order to a stage, and calls rest, if set, at each on the way.
func (w *world) goOn(j *journey, to int, rest func()) {
	w.T.Helper()
	for ; j.stage < to; j.stage++ {
		w.advance(j)
		if w.AwaitIdle(); rest != nil {
			rest()
		}
	}
}

func (w *world) advance(j *journey) {
	t, ctx, orders, said := w.T, w.T.Context(), w.orders.ForTenant(j.tenant), remark{"ask " + j.email}
	t.Helper()
	scope := orchestrator.Scope{Tenants: []string{j.tenant}}
	now := must(orders.Get(ctx, j.key))
	switch j.stage {
	case parked:
		repair := orchestrator.Repair{Action: orchestrator.ActionEdit, Actor: "ana", Reason: j.email + " called", Revision: orchestrator.AnyRevision}
		repair.Patch = must(json.Marshal(map[string]any{"Fixed": true, "Notes": []string{"new card of " + j.email}}))
		must(w.Repair(ctx, now.ID, repair))
		check(t, orders.Retry(ctx, j.key))
		w.await(j, "await note")
	case awaitingNote:
		enginetest.Equal(t, "the answer", must(orchestrator.Ask(ctx, orders, j.key, echo.With("q1", said))), said)
		enginetest.Equal(t, "delivered by label", must(orders.SignalLabelled(ctx, byEmail(j), noted.With("m1", said))), true)
		check(t, orders.Signal(ctx, j.key, unused.With("m2", said)))
		w.await(j, "review")
	case inReview:
		desk := tasks.For(w.Engine, tasks.Person{ID: "bo", Groups: []string{"clerks"}, Scope: scope})
		listed := must(desk.List(ctx, tasks.Query{Station: "desk"})).Tasks
		task := listed[slices.IndexFunc(listed, func(task tasks.Task) bool { return task.BusinessKey == j.key })]
		enginetest.Equal(t, "the task's tenant", task.Tenant, j.tenant)
		check(t, desk.Comment(ctx, task.ID, said.Text))
		file := must(desk.Upload(ctx, task.ID, j.email+".txt", []byte(j.email)))
		enginetest.Equal(t, "the file", string(must(desk.File(ctx, task.ID, file.ID)).Bytes), j.email)
		must(desk.Scan(ctx, "desk", j.key, review{said.Text, file}))
		w.await(j, "ship")
	case shipping:
		w.work(j, "failure", map[string]any{"errorMessage": "no road to " + j.email, "errorDetails": "at " + j.email, "retries": 1})
	case shippingAgain:
		w.work(j, "complete", map[string]any{"variables": map[string]any{
			"Bulk": map[string]any{"value": "sent to " + j.email}, "label": map[string]any{"type": "File", "value": "AA==", "valueInfo": map[string]any{"filename": j.email + ".pdf"}},
		}})
		w.await(j, "parcels")
	case firstParcel, secondParcel:
		var live []orchestrator.Instance
		pgtest.Eventually(t, "a parcel", func() bool {
			live = must(w.List(ctx, orchestrator.Filter{ParentID: now.ID, Live: true}, "", 0)).Instances
			return len(live) == 1
		})
		enginetest.Equal(t, "the child's tenant", live[0].Tenant, j.tenant)
		parcels := orchestrator.Open[order](w.Engine, "parcel").ForTenant(j.tenant)
		check(t, parcels.Signal(ctx, live[0].BusinessKey, noted.With("", said)))
		must(parcels.Await(ctx, live[0].BusinessKey))
		if j.stage == secondParcel {
			must(orders.Await(ctx, j.key))
			enginetest.Equal(t, "a late signal is delivered", must(orders.SignalLabelled(ctx, byEmail(j), noted.With("late for "+j.key, said))), false)
			end := enginetest.Reach(t, orchestrator.Open[order](w.Engine, "receipt").ForTenant(j.tenant), j.key, orchestrator.StatusCompensated)
			enginetest.Mentions(t, end.Reason, j.email)
			enginetest.Equal(t, "the notes", strings.ReplaceAll(strings.Join(end.Payload.Notes, ", "), j.email, "@")+", "+end.Payload.Bulk,
				"new card of @, ask @, ask @, for @, for @, for @, sent to "+j.email)
		}
	}
}

// work fetches the order's outside work as a worker of its tenant, and answers it.
func (w *world) work(j *journey, verb string, answer map[string]any) {
	w.T.Helper()
	workers := must(external.New(w.Engine, func(*http.Request) (external.Account, error) {
		return external.Account{Name: "courier", AllTopics: true, Scope: orchestrator.Scope{Tenants: []string{j.tenant}}}, nil
	}))
	post := func(path string, body map[string]any) []byte {
		body["workerId"] = "w1"
		reply := httptest.NewRecorder()
		workers.ServeHTTP(reply, httptest.NewRequestWithContext(w.T.Context(), "POST", "/external-task/"+path, bytes.NewReader(must(json.Marshal(body)))))
		if reply.Code >= 300 {
			w.T.Fatalf("%s: %d %s", path, reply.Code, reply.Body)
		}
		return reply.Body.Bytes()
	}
	var fetched []struct {
		ID, BusinessKey, TenantID, TopicName, ErrorMessage string
		Variables                                          map[string]struct{ Value any }
	}
	check(w.T, json.Unmarshal(post("fetchAndLock", map[string]any{"maxTasks": 5, "asyncResponseTimeout": 30_000, "topics": []any{
		map[string]any{"topicName": "shipping", "lockDuration": 60_000, "businessKey": j.key, "processVariables": map[string]any{"Email": j.email}},
	}}), &fetched))
	if len(fetched) != 1 {
		w.T.Fatalf("fetched %v", fetched)
	}
	got := fetched[0]
	enginetest.Equal(w.T, "the work", fmt.Sprint([]any{got.BusinessKey, got.TenantID, got.TopicName, got.Variables["Email"].Value}), fmt.Sprint([]any{j.key, j.tenant, "shipping", j.email}))
	if verb == "complete" {
		enginetest.Mentions(w.T, got.ErrorMessage, "no road to "+j.email)
	}
	post(got.ID+"/"+verb, answer)
}

// tablesOf lists the tables of some lines of a dump.
func tablesOf(lines []string) (tables []string) {
	for _, line := range lines {
		tables = append(tables, line[:strings.Index(line, " ")])
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

// sweepWithFindings leaves a report that quotes an instance's error.
func (w *world) sweepWithFindings(j *journey) {
	w.T.Helper()
	report := sweeper.Report{Job: sweeper.Patrol, Findings: []sweeper.Finding{{Kind: sweeper.StuckParked, BusinessKey: j.key, Tenant: j.tenant, Detail: "the card of " + j.email}}}
	check(w.T, store.Do(w.T.Context(), w.Store(), pg.Write, func(tx *store.Tx) error {
		return sweep.RecordSweep(tx, sweep.Run{Job: "patrol", Started: w.Now(), Finished: w.Now(), Report: must(json.Marshal(report)), Repairs: map[string]int{}})
	}))
}
