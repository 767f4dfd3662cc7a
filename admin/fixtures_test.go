package admin_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const prefix = "/ops/console"

// A desk is a console on a schema of its own, mounted under prefix.
type desk struct {
	*Rig
	console http.Handler
	mounted http.Handler
	// role is what requests are made as.
	role admin.Role
	// contract checks each response of the API.
	contract *contract
}

var deskConfig = orchestrator.Config{PollInterval: 20 * time.Millisecond, ShutdownTimeout: time.Millisecond, DisableSweeper: true}

func newDesk(t testing.TB, config admin.Config) *desk {
	r := NewRig(t, deskConfig)
	d := &desk{Rig: r, role: admin.RoleAdmin}
	d.mount(config)
	return d
}

func (d *desk) engineOn(pool *sql.DB) *orchestrator.Engine {
	return d.ReplicaOn(pool, deskConfig).Engine
}

func (d *desk) mount(config admin.Config) {
	if config.Authorize == nil {
		config.Authorize = func(*http.Request) (admin.Actor, error) { return admin.Actor{Name: "ana", Role: d.role}, nil }
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(d.T.Output(), nil))
	}
	d.console = Must(admin.New(d.Engine, config))
	mux := http.NewServeMux()
	mux.Handle(prefix+"/", http.StripPrefix(prefix, d.console))
	d.mounted = mux
}

type vars = map[string]any

var pickedUp = steps.NewSignal[vars]("picked up")

// checkout parks at "charge" unless the payload has "funds", and then waits for a signal.
func (d *desk) checkout(more ...steps.Step[vars]) *orchestrator.Process[vars] {
	return Must(orchestrator.Register(d.T.Context(), d.Engine, steps.Define("checkout", append([]steps.Step[vars]{
		steps.Call("reserve", func(_ context.Context, v *vars) error {
			(*v)["token"] = "secret-token"
			return nil
		}).Undo(succeed),
		steps.Call("charge", func(_ context.Context, v *vars) error {
			if (*v)["funds"] == nil {
				return steps.Park(errors.New("gateway timeout"))
			}
			return nil
		}),
		steps.Wait("await pickup", steps.On(pickedUp, func(*vars, vars) {})).Overdue(time.Minute).Timeout(time.Hour, steps.End[vars]("late")),
	}, more...)...)))
}

func succeed(context.Context, *vars) error { return nil }

// place starts an instance and runs it until it parks or waits.
func (d *desk) place(p *orchestrator.Process[vars], key, payload string) orchestrator.Instance {
	Must(orchestrator.Open[json.RawMessage](d.Engine, p.Name()).Start(d.T.Context(), key, json.RawMessage(payload)))
	return Must(p.Drive(d.T.Context(), key)).Instance
}

// A reply is a response that has been read.
type reply struct {
	t      testing.TB
	asked  string
	status int
	header http.Header
	body   string
}

// send makes a request for a path below the prefix. header is pairs of name and value.
func (d *desk) send(method, path string, body io.Reader, header ...string) reply {
	d.T.Helper()
	request := httptest.NewRequestWithContext(d.T.Context(), method, prefix+path, body)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	recorder := httptest.NewRecorder()
	d.mounted.ServeHTTP(recorder, request)
	r := reply{d.T, method + " " + path, recorder.Code, recorder.Header(), recorder.Body.String()}
	if d.contract != nil {
		d.contract.check(request, r)
	}
	return r
}

func (d *desk) get(path string) reply {
	d.T.Helper()
	return d.send("GET", path, nil)
}

func (d *desk) post(path string, body vars) reply {
	d.T.Helper()
	return d.send("POST", path, bytes.NewReader(Must(json.Marshal(body))), "Content-Type", "application/json")
}

// submit posts a form, given as pairs of name and value.
func (d *desk) submit(path string, fields ...string) reply {
	d.T.Helper()
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	return d.send("POST", path, strings.NewReader(form.Encode()), "Content-Type", "application/x-www-form-urlencoded")
}

func (r reply) is(status int, parts ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s: status %d, want %d\n%.3000s", r.asked, r.status, status, r.body)
	}
	for _, part := range parts {
		if !strings.Contains(r.body, part) {
			r.t.Errorf("%s lacks %q:\n%.6000s", r.asked, part, r.body)
		}
	}
	return r
}

func (r reply) lacks(parts ...string) reply {
	r.t.Helper()
	for _, part := range parts {
		if at := strings.Index(r.body, part); at >= 0 {
			r.t.Errorf("%s has %q: …%.300s", r.asked, part, r.body[max(0, at-100):])
		}
	}
	return r
}

// resolve returns the path, below the prefix, that a link on the reply's page leads to.
func (r reply) resolve(link string) string {
	r.t.Helper()
	_, path, _ := strings.Cut(r.asked, " ")
	target, below := strings.CutPrefix(Must(Must(url.Parse(prefix+path)).Parse(link)).RequestURI(), prefix+"/")
	if !below {
		r.t.Fatalf("%s: %q leads out of the console", r.asked, link)
	}
	return "/" + target
}

func (r reply) redirected() string {
	r.t.Helper()
	return r.is(http.StatusSeeOther).resolve(r.header.Get("Location"))
}
