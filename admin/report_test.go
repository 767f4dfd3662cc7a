package admin_test

import (
	"encoding/csv"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/internal/dev/browsertest"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

// reportDesk has ten days of deliveries, of which every fourth takes three days.
func reportDesk(t *testing.T, firstStep string) *desk {
	db := pgtest.Open(t)
	kit := orchestratortest.New(t, db, orchestratortest.Config{Engine: orchestrator.Config{Logger: slog.New(slog.DiscardHandler)}})
	is := func(name string) func(*vars) bool { return func(v *vars) bool { return (*v)[name] == true } }
	p := orchestratortest.Register(kit, steps.Define("delivery",
		steps.Call(firstStep, succeed).Undo(succeed),
		steps.If("out of stock", is("refused"), steps.Fail[vars]("no stock")),
		steps.Scope("warehouse", steps.Sleep[vars]("pick", 2*time.Hour), steps.If("fragile", is("slow"), steps.Sleep[vars]("wrap", 20*time.Hour))),
		steps.If("abroad", is("slow"), steps.Sleep[vars]("clear customs", 50*time.Hour)),
		steps.Sleep[vars]("drive", 5*time.Hour),
	).Promise("delivered", 48*time.Hour))
	n := 0
	for day := range 10 {
		for range 1 + day%4 {
			n++
			p.Start(fmt.Sprint("order-", n), vars{"slow": n%4 == 0, "refused": n%7 == 0})
		}
		if day == 5 {
			p.Cancel("order-12", "changed her mind")
		}
		kit.Advance(24 * time.Hour)
	}
	d := &desk{Rig: OnSchema(t, db, kit.Schema()), role: admin.RoleViewer}
	d.Engine = kit.Engine()
	d.mount(admin.Config{})
	return d
}

// follow gets the page that the link with a text, or with a title, leads to.
func (d *desk) follow(page reply, label string) reply {
	d.T.Helper()
	link := regexp.MustCompile(`href="([^"]+)"[^>]*>(?:<bdi>|<title>)?` + regexp.QuoteMeta(label)).FindStringSubmatch(page.body)
	if link == nil {
		d.T.Fatalf("%s has no link %q", page.asked, label)
	}
	return d.get(page.resolve(html.UnescapeString(link[1])))
}

func TestAReportLeadsToItsInstances(t *testing.T) {
	t.Parallel()
	d := reportDesk(t, "reserve")
	page := d.follow(d.get("/reports"), "delivery").is(200, "Started<b>23</b>", "Done<b>18</b>", "Rejected<b>3</b>", "<b>7 h</b>", "<b>3 days 5 h</b>", "d-heat-4").lacks("Sampled", "≈")
	d.follow(page, "Rejected<b>").is(200, "order-7", "order-14", "order-21").lacks("order-8")
	d.follow(page, "Wed 2 Jan 2030: 2 done").is(200, "order-2", "order-3").lacks("order-1<", "order-4")
	d.follow(page, "clear customs").is(200, "The slowest at “clear customs”", "order-4", "2 days 2 h").lacks("order-3")
	d.follow(page, "drive").is(200, "so far")
	d.follow(page, "4</a>").is(200, "Missed “delivered”", "order-4", "order-8", "order-16", "order-20", "1 day 5 h").lacks("order-12")
	d.follow(page, "Median, if done").is(200, "The slowest instances", "3 days 5 h")
	d.follow(page, "7 days").is(200, "Started<b>13</b>")
	d.follow(page, "v1").is(200, "version 1", "Started<b>23</b>")
	d.follow(d.get("/processes/delivery"), "Where the time goes").is(200)

	d.get("/reports/delivery?from=2030-01-02&until=2030-01-03&zone=America/New_York").is(200, "Started<b>3</b>", "EST")
	d.get("/reports/delivery?tenant=nobody").is(200, "No instances")
	for query, words := range map[string]string{
		"from=2030-01-03&until=2030-01-02": "not before its end", "from=soon": "is not a time", "zone=Mars": "time zone", "last=ever": "is not a period", "version=x": "whole number",
	} {
		d.get("/reports/delivery?"+query).is(400, words, "Started before")
	}
	d.get("/reports/delivery?version=7").is(404)
	d.get("/reports/nothing").is(404)
}

func TestReportsExportTextAsText(t *testing.T) {
	t.Parallel()
	const name = `=HYPERLINK("x");@a <b>`
	d := reportDesk(t, name)
	d.holdToContract()
	d.get("/reports/delivery").is(200, "&lt;b&gt;").lacks("@a <b>")
	d.get("/api/reports/delivery").is(200, `"started":23`, `"missed":4`)
	read := func(table string) [][]string {
		file := d.get("/api/reports/delivery/csv?last=7d&table=" + table).is(200)
		Equal(t, "the file's name", file.header.Get("Content-Disposition"), "attachment; filename=delivery-"+table+".csv")
		text, marked := strings.CutPrefix(file.body, "\uFEFF")
		Equal(t, "marked as UTF-8", marked, true)
		return Must(csv.NewReader(strings.NewReader(text)).ReadAll())
	}
	Equal(t, "a step", read("steps")[1][:4], []string{`'=HYPERLINK("x");'@a <b>`, `'=HYPERLINK("x");'@a <b>`, "call", "13"})
	Equal(t, "a day", strings.Join(read("periods")[1], ","), "2030-01-05T00:00:00Z,2030-01-06T00:00:00Z,1,1,0,0,0,25200,25200,false")
	Equal(t, "a promise", strings.Join(read("promises")[1], ","), "delivered,172800,2,8,0,3,true,false")
	Equal(t, "versions and tenants", len(read("versions"))+len(read("tenants")), 3)
	d.get("/api/reports/delivery/csv?table=all").is(400, "choose periods")
}

func TestAReportFitsTheScreen(t *testing.T) {
	t.Parallel()
	b, console := reportDesk(t, "reserve stock").browse()
	for name, path := range map[string]string{"report": "reports/delivery", "missed": "reports/delivery/missed?promise=delivered"} {
		b.Use(browsertest.Screen{Width: 1280})
		b.Visit(console + path)
		b.Screenshot("wide-" + name)
		b.Use(browsertest.Screen{Width: 375, Height: 700, Dark: true})
		b.Screenshot("narrow-" + name)
		b.FitsFingers()
	}
	b.Use(browsertest.Screen{Width: 1280, Dark: true})
	b.Visit(console + "reports/delivery")
	b.Click(".choice summary")
	b.Fill("[name=zone]", "Asia/Tokyo")
	b.Click(".choice button")
	b.Await(".choice summary", "JST")
	b.Click(".choice summary")
	b.Screenshot("dark-report")
	b.Click(`#heat [data-step="clear customs"]`)
	b.Await("h1", "The slowest at “clear customs”")
}

func TestAReportKeepsTenantsApart(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	d.Freeze(time.Now())
	p := Register(d, steps.Define("delivery", steps.Wait("await", steps.On[vars](pickedUp, nil))).Promise("delivered", time.Hour))
	for i, tenant := range []string{"acme", "acme", "rival", ""} {
		Must(p.ForTenant(tenant).Start(t.Context(), fmt.Sprint("order-", i), vars{}))
		Must(p.ForTenant(tenant).Drive(t.Context(), fmt.Sprint("order-", i)))
	}
	d.Advance(2 * time.Hour) // no worker comes to the promises, which are missed all the same
	all := d.get("/reports/delivery").is(200, "Started<b>4</b>", "rival", "No tenant")
	acme := d.follow(all, "acme").is(200, "Started<b>2</b>").lacks("rival")
	d.follow(acme, "2</a>").is(200, "Missed", "order-0", "order-1").lacks("order-2", "order-3")
	d.follow(acme, "Not finished").is(200, "order-0").lacks("order-2", "order-3")

	confine := func(scope orchestrator.Scope) {
		d.mount(admin.Config{Authorize: func(*http.Request) (admin.Actor, error) {
			return admin.Actor{Name: "ana", Role: admin.RoleViewer, Scope: scope}, nil
		}})
	}
	confine(orchestrator.Scope{Tenants: []string{"acme"}})
	d.get("/api/reports/delivery").is(200, `"started":2`, `"missed":2`, `"here":2`).lacks("rival", `"started":4`)
	d.get("/api/reports/delivery?tenant=rival").is(200).lacks(`"started":1`, `"missed":1`)
	pages := []string{"/slowest", "/slowest?step=await", "/missed?promise=delivered"}
	for _, page := range pages {
		d.get("/reports/delivery"+page).is(200, "order-0").lacks("order-2", "order-3", "rival")
	}
	confine(orchestrator.Scope{Processes: []string{"another"}})
	d.get("/reports").is(200).lacks("delivery")
	for _, page := range append(pages, "", "/csv") {
		d.get("/api/reports/delivery" + page).is(404)
	}
}
