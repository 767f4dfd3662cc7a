package admin_test

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
)

func TestNewRefusesAnUnsafeConfig(t *testing.T) {
	t.Parallel()
	engine := Must(orchestrator.New(pgtest.Open(t), orchestrator.Config{}))
	anyone := func(*http.Request) (admin.Actor, error) { return admin.Actor{}, nil }
	for field, config := range map[string]admin.Config{
		"Authorize": {}, "TrustedOrigins": {Authorize: anyone, TrustedOrigins: []string{"example.com"}}, "MaxBodyBytes": {Authorize: anyone, MaxBodyBytes: -1},
	} {
		if _, err := admin.New(engine, config); !errors.Is(err, orchestrator.ErrInvalid) || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: %v", field, err)
		}
	}
}

func TestEveryRouteChecksTheRoleAndTheOrigin(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	parked := d.place(d.checkout(), "order-1", `{}`)
	fill := strings.NewReplacer("{id}", parked.ID, "{action}", "retry", "{name}", "checkout", "{version}", "1", "{$}", "")
	for _, route := range admin.Routes(d.console) {
		path := fill.Replace(route.Path)
		for d.role = 0; d.role < route.Role; d.role++ {
			d.send(route.Method, path, nil).is(http.StatusForbidden).lacks("order-1")
		}
		d.role = admin.RoleParticipant
		d.send(route.Method, path, nil).lacks("order-1", "gateway timeout")
		if d.role = admin.RoleAdmin; route.Method != "GET" {
			d.send(route.Method, path, nil, "Sec-Fetch-Site", "cross-site").is(http.StatusForbidden, "another site")
			d.send(route.Method, path, nil, "Origin", "https://elsewhere.example").is(http.StatusForbidden, "another site")
			if route.Role == admin.RoleViewer {
				t.Errorf("%s %s lets a viewer write", route.Method, route.Path)
			}
		}
	}

	d.mount(admin.Config{Challenge: `Basic realm="desk"`, SignInURL: "/login", Authorize: func(*http.Request) (admin.Actor, error) {
		return admin.Actor{Name: "ana", Role: admin.RoleAdmin}, errors.New("the directory is down")
	}})
	for _, route := range admin.Routes(d.console) {
		r := d.send(route.Method, fill.Replace(route.Path), nil).is(http.StatusUnauthorized).lacks("directory")
		if r.header.Get("WWW-Authenticate") == "" || !strings.HasPrefix(r.header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: headers %v", r.asked, r.header)
		}
	}
	d.get("/").is(http.StatusUnauthorized, `href="/login"`)
	if d.Stored(parked.ID).Revision != parked.Revision {
		t.Error("a refused request changed the instance")
	}
}

func TestOperatorsCannotDoWhatIsForAdmins(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{TrustedOrigins: []string{"https://support.example"}})
	id := d.place(d.checkout(), "order-1", `{}`).ID
	d.role = admin.RoleViewer
	d.get("/instances/" + id).is(200).lacks("Retry now")
	d.role = admin.RoleOperator
	d.get("/instances/"+id).is(200, "Retry now").lacks("Terminate")
	d.post("/api/instances/"+id+"/repairs", vars{"action": "terminate", "reason": "r", "revision": -1}).is(403)
	d.submit("/instances/"+id+"/terminate", "reason", "r", "revision", "1").is(403)
	d.post("/api/repairs", vars{"filter": vars{"live": true}, "repair": vars{"action": "cancel", "reason": "r"}}).is(403)
	d.submit("/bulk?status=LIVE&action=cancel", "reason", "r").is(403)
	d.post("/api/instances/"+id+"/repairs", vars{"action": "retry", "reason": "r", "revision": -1, "actor": "bo"}).is(400, "actor")
	d.send("POST", "/api/instances/"+id+"/repairs", strings.NewReader(`{"action": "pause", "reason": "r", "revision": -1}`),
		"Content-Type", "application/json", "Origin", "https://support.example", "Sec-Fetch-Site", "cross-site").is(200, "PAUSED")
}

func TestBadRequestsGetClearAnswers(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{MaxBodyBytes: 1000})
	id := d.place(d.checkout(), "order-1", `{}`).ID
	repairs := "/api/instances/" + id + "/repairs"
	d.post(repairs, vars{"reason": strings.Repeat("x", 1000)}).is(413, "1000 bytes")
	unsized := io.MultiReader(strings.NewReader("reason=" + strings.Repeat("x", 1000)))
	d.send("POST", "/instances/"+id+"/retry", unsized, "Content-Type", "application/x-www-form-urlencoded").is(413, "1000 bytes")
	d.submit(repairs, "action", "retry").is(415)
	d.send("POST", repairs, strings.NewReader(`{} {}`), "Content-Type", "application/json").is(400, "more after")
	d.post(repairs, vars{"action": "retry", "reason": "r"}).is(400, "revision")
	d.get(repairs).is(405, "POST")
	for path, status := range map[string]int{
		"/api/instances?staus=FAILED": 400, "/api/instances?status=stuck": 400, "/api/instances?from=yesterday": 400, "/api/instances?q=%00": 400,
		"/api/instances?q=%zz": 400, "/api/instances?version=99999999999": 400, "/api/instances?after=x": 400, "/api/instances?from=2030-01-01&zone=Mars": 400,
		"/instances?q=%ff": 400, "/instances?q=" + strings.Repeat("x", 300): 400, "/instances/order-1": 400, "/audit?actor=%00": 400, "/audit?before=-1": 400,
		"/instances/" + id + "?after=99999999999": 404, "/instances/" + id + "/explode": 400, "/instances/00000000-0000-0000-0000-000000000000": 404,
		"/processes/nothing": 404, "/processes/%00": 400, "/processes/checkout?version=99999999999": 400, "/processes/checkout?version=2": 404,
		"/bulk": 400, "/nowhere/at/all": 404, "/instances/": 404, "/api/nothing": 404,
	} {
		d.get(path).is(status)
	}
}

func TestADatabaseErrorIsLoggedAndNotShown(t *testing.T) {
	t.Parallel()
	d, log := newDesk(t, admin.Config{}), new(strings.Builder)
	closed := pgtest.Open(t)
	Must(0, closed.Close())
	d.mount(admin.Config{Replica: d.engineOn(closed), Logger: slog.New(slog.NewTextHandler(log, nil))})
	id := d.place(d.checkout(), "order-1", `{}`).ID
	d.get("/instances/" + id).is(500).lacks("closed")
	if !strings.Contains(log.String(), "database is closed") {
		t.Errorf("the log: %s", log)
	}
	// A repair, and the pages before and after it, do not depend on the replica.
	d.get("/instances/" + id + "/retry").is(200)
	d.get(d.submit("/instances/"+id+"/retry", "reason", "r", "revision", revision(d.Stored(id))).redirected()).is(200, "You retried it.")
}

func TestMountsUnderAnyPrefix(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	for _, c := range []struct {
		strip, path string
		status      int
		location    string
	}{
		{"", "/audit", 200, ""}, {"/a/b/", "/a/b/audit", 200, ""}, {"/a/b/", "/a/b/", 200, ""}, {"/a/b", "/a/b", 307, "./b/"}, {"/a", "/a//audit", 404, ""},
	} {
		recorder := httptest.NewRecorder()
		http.StripPrefix(c.strip, d.console).ServeHTTP(recorder, httptest.NewRequest("GET", c.path, nil))
		if recorder.Code != c.status || recorder.Header().Get("Location") != c.location {
			t.Errorf("%s less %q: %d to %q", c.path, c.strip, recorder.Code, recorder.Header().Get("Location"))
		}
	}
}
