package designer

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/flows"
	"github.com/steptable/steptable/internal/dev/browsertest"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/flow/bpmn"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/orchestrator"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestTheScriptIsUnder100kB(t *testing.T) {
	total := 0
	for _, name := range enginetest.Must(fs.Glob(embedded, "script/*.js")) {
		total += len(enginetest.Must(embedded.ReadFile(name)))
	}
	if total == 0 || total >= 100_000 {
		t.Errorf("the modules have %d bytes", total)
	}
}

func TestAConsoleWithoutTheDesignerDoesNotLinkIt(t *testing.T) {
	for line := range strings.Lines(string(enginetest.Must(exec.Command("go", "list", "-deps", "..").Output()))) {
		if strings.Contains(line, "steptable/flows") || strings.Contains(line, "internal/flow") || strings.Contains(line, "studio") || strings.Contains(line, "designer") {
			t.Errorf("package admin imports %s", line)
		}
	}
}

func TestEveryRouteOfADesignNeedsItsRight(t *testing.T) {
	rig := enginetest.NewRig(t, orchestrator.Config{})
	studio := enginetest.Must(flows.New(rig.Engine, flows.Config{}))
	shop := sealed.Open(studio).For("olga", []string{"buy"})
	id := enginetest.Must(shop.NewFlow(t.Context(), "purchase", `<b>Buy</b>`, "buy"))
	enginetest.Must(shop.Publish(t.Context(), id, 1, `<b>note</b>`))
	send := func(actor admin.Actor, method, path, body string) *httptest.ResponseRecorder {
		console := enginetest.Must(admin.New(rig.Engine, admin.Config{Designer: Pages(studio), Authorize: func(*http.Request) (admin.Actor, error) { return actor, nil }}))
		r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
		r.Header.Set("Content-Type", map[bool]string{true: "application/json", false: "application/x-www-form-urlencoded"}[strings.HasPrefix(body, "{")])
		console.ServeHTTP(w, r)
		return w
	}
	owner := admin.Actor{Name: "olga", Role: admin.RoleParticipant, Designs: []string{"buy"}}
	for _, design := range []string{"/designer/flows/buy", "/designer/tables/buy-limits"} {
		for _, route := range [][3]string{
			{"GET", design}, {"GET", design + "/file"}, {"GET", design + "/publish"}, {"GET", design + "/history"}, {"GET", "/api" + design}, {"POST", design + "/try"},
			{"POST", design + "/publish", "revision=1"}, {"POST", design + "/history", "do=rollback&release=1"}, {"POST", design + "/history", "do=restore&release=1&revision=1"},
			{"POST", "/api" + design, `{"revision": 1, "document": {}}`},
		} {
			for _, other := range []admin.Actor{{Name: "ivan", Role: admin.RoleOperator}, {Name: "li", Role: admin.RoleParticipant, Designs: []string{"leave*"}}} {
				if w := send(other, route[0], route[1], route[2]); w.Code != http.StatusForbidden {
					t.Errorf("%v gave %s %d", route, other.Name, w.Code)
				}
			}
			if strings.HasPrefix(route[2], "{") {
				continue
			}
			if w := send(owner, route[0], route[1], route[2]); w.Code >= 400 || strings.Contains(w.Body.String(), "<b>Buy") || strings.Contains(w.Body.String(), "<b>note") {
				t.Errorf("%v gave its designer %d: %s", route, w.Code, w.Body)
			}
		}
	}
	for _, path := range []string{"/designer/flows/a%00b", "/requests/x", "/new/%ff", "/designer/script/1/types.d.ts", "/designer/flows/buy/file?release=99999999999"} {
		enginetest.Equal(t, path, send(owner, "GET", path, "").Code, http.StatusNotFound)
	}
	form := url.Values{"token": {"once"}, "f/item": {"desk"}, "f/amount": {"1 250,5"}}.Encode()
	first, second := send(owner, "POST", "/new/buy", form), send(owner, "POST", "/new/buy", form)
	enginetest.Equal(t, "a second submit", []string{second.Header().Get("Location")}, first.Header()["Location"])
	enginetest.Equal(t, "the requests", rig.CountInstances("payload->>'amount' = '1250.5'"), 1)
	enginetest.Mentions(t, send(admin.Actor{Name: "carl", Role: admin.RoleAdmin}, "GET", "/api/openapi.json", "").Body.String(), "saveFlowDraft")
}

func TestBpmnJsOpensTheFile(t *testing.T) {
	const library = "testdata/tools/node_modules/bpmn-js/dist/bpmn-viewer.production.min.js"
	if _, err := os.Stat(library); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this test needs `npm ci` in testdata/tools")
	}
	group := flow.Person{Kind: flow.Group, Value: "finance"}
	f, _ := flow.FromTemplate("purchase", "buy", flow.Cast{Manager: flow.Person{Kind: flow.Manager, Level: 1}, Finance: group, Director: group})
	f.Cards = append(f.Cards, &flow.Card{ID: "Both", Kind: flow.Parallel, Name: "Оформление", Branches: []*flow.Branch{
		{ID: "A", Cards: []*flow.Card{{ID: "Order", Name: "下单", Kind: flow.Automatic, Action: flow.Action{Method: "POST", URL: "https://erp.example.com/"}, Undo: flow.Action{Topic: "cancel"}, Deadline: "P1D"}}},
		{ID: "B", Cards: []*flow.Card{{ID: "Pause", Kind: flow.Wait, For: "P1D"}, {ID: "Sub", Name: "Pay", Kind: flow.Call, Process: "pay"}}},
	}})
	file := enginetest.Must(bpmn.Write(f, nil))
	mux := http.NewServeMux()
	mux.HandleFunc("/viewer.js", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, library) })
	mux.HandleFunc("/file", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(file) })
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`<!doctype html><meta charset="utf-8"><p></p><div style="height: 500px"></div><script src="viewer.js"></script><script type="module">
			const viewer = new BpmnJS({container: "div"}), {warnings} = await viewer.importXML(await (await fetch("file")).text());
			viewer.get("canvas").zoom("fit-viewport");
			document.querySelector("p").textContent = "warnings: [" + warnings.map(w => w.message) + "]";</script>`))
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	b := browsertest.Open(t)
	b.Use(browsertest.Screen{Width: 2000, Height: 600})
	b.Visit(server.URL)
	b.Await("p", "warnings: []")
	b.Screenshot("bpmn-js")
	enginetest.Equal(t, "the elements drawn", browsertest.Eval[int](b, `document.querySelectorAll(".djs-shape:not([data-element-id$=_label]), .djs-connection").length`), strings.Count(string(file), "bpmnElement=")-1)
}
