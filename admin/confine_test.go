package admin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/admin/designer"
	"github.com/steptable/steptable/flows"
	"github.com/steptable/steptable/internal/dev/browsertest"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

// A holding is what one tenant has in one process: an instance in each state that a page shows.
type holding struct{ ids, tasks []string }

func (d *desk) hold(process, tenant, mark string) (h holding) {
	ctx := d.T.Context()
	p := Must(orchestrator.Register(ctx, d.Engine, steps.Define(process,
		steps.Call("charge", func(_ context.Context, v *vars) error {
			if (*v)["funds"] == nil {
				return steps.Park(errors.New("no funds for " + (*v)["name"].(string)))
			}
			return nil
		}),
		steps.Parallel("checks", steps.Confirm[vars]("review").Groups("clerks"), steps.Confirm[vars]("pack").AtStation("dock")),
	).Label("name", "name").Label("serial", "serial").Promise("soon", time.Hour))).ForTenant(tenant)
	for _, key := range []string{"order-1", mark + "-waiting", mark + "-ended"} {
		payload := vars{"name": mark, "serial": "serial of " + key}
		if key != "order-1" {
			payload["funds"] = true
		}
		Must(p.Start(ctx, key, payload))
		h.ids = append(h.ids, Must(p.Drive(ctx, key)).ID)
	}
	Must(d.Repair(ctx, h.ids[2], orchestrator.Repair{Action: orchestrator.ActionTerminate, Actor: mark + "-admin", Reason: mark, Revision: orchestrator.AnyRevision}))
	Must(p.Drive(ctx, mark+"-ended"))
	for _, task := range Must(tasks.For(d.Engine, tasks.Person{ID: "boss", Supervisor: true}).OfInstance(ctx, h.ids[1])) {
		h.tasks = append(h.tasks, task.ID)
	}
	Check(d.T, p.SetSchedule(ctx, orchestrator.Schedule[vars]{Name: mark, Cron: "@yearly"}))
	Must(p.SignalLabelled(ctx, orchestrator.Label{Name: "name", Value: mark + " elsewhere"}, pickedUp.With(mark, nil)))
	return h
}

// fileRequest has ana file a request for a tenant, in a flow that is named after the process.
func (d *desk) fileRequest(studio *flows.Studio, process, tenant, mark string) (id string) {
	ctx, key := d.T.Context(), process+"-buy"
	if _, err := d.Graph(ctx, key, 0); err != nil {
		shop := sealed.Open(studio).For("olga", []string{"*"})
		Must(shop.Publish(ctx, Must(shop.NewFlow(ctx, "purchase", "Buy for "+mark, key)), 1, mark))
	}
	ctx = orchestrator.Confine(ctx, orchestrator.Scope{Tenants: []string{tenant}})
	return Must(studio.As(tasks.Person{ID: "ana"}).Submit(ctx, key, mark, Must(json.Marshal(vars{"item": mark, "amount": 5}))))
}

// formToken differs each time that a form is shown.
var formToken = regexp.MustCompile(`name="token" value="[^"]*"`)

// pathsOf fills a route's wildcards with every value that could mean something there.
func pathsOf(pattern string, values map[string][]string) []string {
	before, rest, found := strings.Cut(strings.TrimSuffix(pattern, "{$}"), "{")
	if !found {
		return []string{before}
	}
	name, after, _ := strings.Cut(rest, "}")
	choices, known := values[name]
	if !known {
		choices = []string{"1"}
	}
	var paths []string
	for _, value := range choices {
		paths = append(paths, pathsOf(before+value+after, values)...)
	}
	return paths
}

// The confined actor must get the same answers whether or not the others' data exists.
func TestNoRouteTellsAConfinedActorOfOthers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		scope           orchestrator.Scope
		process, tenant string
	}{
		{orchestrator.Scope{Tenants: []string{"acme"}}, "checkout", "globex"},
		{orchestrator.Scope{Tenants: []string{"acme"}}, "checkout", ""},
		{orchestrator.Scope{Processes: []string{"checkout", "checkout-buy"}}, "payroll", "acme"},
	} {
		t.Run(c.process+" of "+c.tenant, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, admin.Config{})
			studio := Must(flows.New(d.Engine, flows.Config{}))
			d.mount(admin.Config{Designer: designer.Pages(studio), Authorize: func(*http.Request) (admin.Actor, error) {
				return admin.Actor{Name: "ana", Role: admin.RoleAdmin, Groups: []string{"clerks"}, Scope: c.scope}, nil
			}})
			d.Freeze(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC))
			mine := d.hold("checkout", "acme", "mine")
			ownRequest := d.fileRequest(studio, "checkout", "acme", "mine")
			const nobody = "00000000-0000-7000-8000-00000000000"
			unknown := holding{ids: []string{nobody + "1", nobody + "2", nobody + "3", nobody + "4"}, tasks: []string{nobody + "2-4", nobody + "2-5"}}
			valuesWith := func(ids ...[]string) map[string][]string {
				return map[string][]string{
					"id": slices.Concat(ids...), "name": {"checkout", "payroll", "dock"}, "process": {"checkout-buy", "payroll-buy"}, "key": {"checkout-buy", "payroll-buy", "payroll-buy-limits"},
					"action": {"retry", "cancel", "complete", "claim"},
				}
			}
			read := func(theirs holding) (asked, answers []string) {
				var aliases []string
				for i, id := range slices.Concat(theirs.tasks, theirs.ids) {
					aliases = append(aliases, id, slices.Concat(unknown.tasks, unknown.ids)[i])
				}
				for _, route := range admin.Routes(d.console) {
					if route.Method != "GET" || strings.HasPrefix(route.Path, "/assets/") {
						continue
					}
					for _, path := range pathsOf(route.Path, valuesWith([]string{ownRequest}, mine.ids[:2], mine.tasks[:1], theirs.ids, theirs.tasks)) {
						queries := []string{""}
						if !strings.Contains(route.Path, "{id}") && !strings.Contains(route.Path, "{key}") {
							queries = append(queries, "?q=order-1", "?q=sec", "?status=LIVE", "?field=name&value=secret", "?error_contains=secret", "?tenant=globex", "?process=payroll",
								"?parent="+theirs.ids[1], "?actor=secret-admin", "?box=everyone", "?label=secret", "?q=secret", "?label=secret&tenant=globex", "?station=dock")
						}
						for _, query := range queries {
							r := d.get(path+query).lacks("\x1f", `\u001f`, `\x1f`)
							if r.status >= 500 {
								t.Errorf("%s: status %d", r.asked, r.status)
							}
							asked, answers = append(asked, r.asked), append(answers, strings.NewReplacer(aliases...).Replace(fmt.Sprint(r.status, r.header.Get("Location"), formToken.ReplaceAllString(r.body, ""))))
						}
					}
				}
				return asked, answers
			}
			_, alone := read(unknown)
			theirs := d.hold(c.process, c.tenant, "secret")
			theirs.ids = append(theirs.ids, d.fileRequest(studio, c.process, c.tenant, "secret"))
			asked, beside := read(theirs)
			for i := range asked {
				if alone[i] != beside[i] {
					at := 0
					for at < min(len(alone[i]), len(beside[i])) && alone[i][at] == beside[i][at] {
						at++
					}
					t.Errorf("%s differs:\n alone: …%.300s\nbeside: …%.300s", asked[i], alone[i][max(0, at-100):], beside[i][max(0, at-100):])
				}
			}
			d.get("/instances/"+mine.ids[0]).is(200, "no funds for mine", "acme")

			rowsOfOthers := func() (rows []string) {
				for _, line := range d.Dump() {
					if strings.Contains(line, "secret") || slices.ContainsFunc(theirs.ids, func(id string) bool { return strings.Contains(line, id) }) {
						rows = append(rows, line)
					}
				}
				return rows
			}
			before := rowsOfOthers()
			everything := vars{"live": true}
			for _, route := range admin.Routes(d.console) {
				if route.Method == "GET" {
					continue
				}
				for _, path := range pathsOf(route.Path, valuesWith(theirs.ids, theirs.tasks)) {
					form := url.Values{"reason": {"r"}, "revision": {"1"}, "sure": {"on"}, "key": {"secret-waiting"}, "text": {"r"}}
					replies := []reply{d.send(route.Method, path+"?status=LIVE&action=cancel", strings.NewReader(form.Encode()), "Content-Type", "application/x-www-form-urlencoded")}
					for _, body := range []vars{
						{}, {"action": "cancel", "reason": "r", "revision": -1}, {"filter": everything, "repair": vars{"action": "pause", "reason": "r"}},
						{"business_key": "secret-ended", "tenant": c.tenant, "process": c.process, "reason": "r"}, {"key": "secret-waiting"},
						{"label_value": "secret elsewhere", "tenant": c.tenant, "reason": "r"},
					} {
						replies = append(replies, d.send(route.Method, path, bytes.NewReader(Must(json.Marshal(body))), "Content-Type", "application/json"))
					}
					for _, r := range replies {
						if r.lacks("secret-admin", "for secret"); r.status >= 500 {
							t.Errorf("%s: status %d", r.asked, r.status)
						}
					}
				}
			}
			Equal(t, "the others' rows", rowsOfOthers(), before)
			if d.Stored(mine.ids[0]).Status == orchestrator.StatusFailed {
				t.Error("no bulk repair took effect, so the walk shows nothing")
			}
		})
	}
}

func TestAnAdminErasesAFinishedKey(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	h := d.hold("checkout", "acme", "zelda")
	live, ended := "/instances/"+h.ids[1], "/instances/"+h.ids[2]
	d.get(live).is(200).lacks("Erase data")
	d.submit(live+"/erase", "reason", "r", "sure", "on").is(409, "still waiting")
	d.get(ended+"/erase").is(200, "1 instance", "cannot be undone")
	d.submit(ended+"/erase", "reason", "ticket 7").is(400, "Tick this", "ticket 7")
	d.role = admin.RoleOperator
	d.get(ended).is(200, "zelda-admin").lacks("Erase data")
	d.role = admin.RoleAdmin
	d.get(d.submit(ended+"/erase", "reason", "ticket 7", "sure", "on").redirected()).is(200, "erased by ana", "ticket 7").lacks("zelda-admin", "Run again", "Erase data")
	d.get("/audit").is(200, "Erased", "ticket 7").lacks("zelda-admin")
	d.post("/api/erasures", vars{"business_key": "zelda-ended", "tenant": "acme", "reason": "again"}).is(200, `"instances":0`)
}

func TestAnAdminErasesByLabel(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	d.hold("checkout", "acme", "zelda")
	const page = "/erase?label=serial+of+zelda-ended&tenant=acme"
	d.get("/instances?label=serial+of+zelda-ended").is(200, "Erase all with this label", "tenant=acme")
	d.get("/erase?label=zelda&tenant=acme").is(409, "is still")
	d.get(page).is(200, "1 instance", "zelda-ended")
	d.get(d.submit(page, "reason", "ticket 7", "sure", "on").redirected()).is(200, "Erased", "ticket 7")
	d.WantNoTrace("serial of zelda-ended")
}

func TestErasingInABrowser(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	d.hold("checkout", "globex", "other")
	h := d.hold("checkout", "acme", "zelda")
	b, console := d.browse()
	b.Visit(console + "instances?q=order-1")
	b.Await("table", "globex")
	b.Screenshot("tenants-search")
	b.Use(browsertest.Screen{Width: 375, Height: 700})
	b.Visit(console + "instances/" + h.ids[2])
	b.Click(`a[href$="/erase"]`)
	b.Await("dialog", "cannot be undone")
	b.Fill(`dialog [name=reason]`, "ticket 7")
	b.Click(`dialog [name=sure]`)
	b.Screenshot("erase-dialog")
	b.Click(`dialog button.danger`)
	b.Await("#why", "erased by ana")
	b.Use(browsertest.Screen{Width: 1280})
	b.Screenshot("erased")
}
