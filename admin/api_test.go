package admin_test

import (
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// A contract holds responses to the OpenAPI document that the console serves.
type contract struct {
	document vars
	compiler *jsonschema.Compiler
	routes   *http.ServeMux
	// unused holds the operations that have not yet answered with success.
	unused map[string]bool
}

func (d *desk) holdToContract() {
	c := &contract{compiler: jsonschema.NewCompiler(), routes: http.NewServeMux(), unused: map[string]bool{}}
	c.document = Must(jsonschema.UnmarshalJSON(strings.NewReader(d.get("/api/openapi.json").is(200).body))).(vars)
	for _, schema := range at(c.document, "components", "schemas") {
		schema.(vars)["additionalProperties"] = false // a field that is sent must be documented
	}
	c.compiler.AssertFormat()
	Must(0, c.compiler.AddResource("openapi.json", c.document))
	for path, methods := range at(c.document, "paths") {
		for method := range methods.(vars) {
			pattern := strings.ToUpper(method) + " " + prefix + "/api" + path
			c.routes.Handle(pattern, http.NotFoundHandler())
			c.unused[pattern] = true
		}
	}
	d.contract = c
}

func at(document vars, keys ...string) vars {
	for _, key := range keys {
		document, _ = document[key].(vars)
	}
	return document
}

func (c *contract) check(request *http.Request, r reply) {
	r.t.Helper()
	if !strings.HasPrefix(request.URL.Path, prefix+"/api/") {
		return
	}
	_, pattern := c.routes.Handler(request)
	method, path, _ := strings.Cut(pattern, " "+prefix+"/api")
	mediaType, _, _ := mime.ParseMediaType(r.header.Get("Content-Type"))
	status := "default"
	if r.status == http.StatusOK {
		status = "200"
		delete(c.unused, pattern)
	}
	keys := []string{"paths", path, strings.ToLower(method), "responses", status, "content", mediaType}
	if content := at(c.document, keys...); content == nil {
		r.t.Errorf("%s: the document has no %q", r.asked, keys)
	} else if content["schema"] != nil {
		for i, key := range keys {
			keys[i] = url.PathEscape(strings.ReplaceAll(key, "/", "~1"))
		}
		schema := Must(c.compiler.Compile("openapi.json#/" + strings.Join(keys, "/") + "/schema"))
		if err := schema.Validate(Must(jsonschema.UnmarshalJSON(strings.NewReader(r.body)))); err != nil {
			r.t.Errorf("%s: %v\n%s", r.asked, err, r.body)
		}
	}
}

// usedAll fails unless every operation that only role and above may use has answered with success.
func (d *desk) usedAll(role admin.Role) {
	for _, route := range admin.Routes(d.console) {
		if route.Role < role {
			delete(d.contract.unused, route.Method+" "+prefix+route.Path)
		}
	}
	if len(d.contract.unused) > 0 {
		d.T.Errorf("not checked against the document: %q", slices.Sorted(maps.Keys(d.contract.unused)))
	}
}

func TestResponsesFitTheOpenAPIDocument(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	d.holdToContract()
	readLists := func() {
		for _, path := range []string{"openapi.json", "overview", "sweeps", "schedules", "instances", "instances/count", "processes", "audit", "audit/deployments", "unmatched-signals"} {
			d.get("/api/" + path).is(200)
		}
	}
	readLists() // while they are empty

	p := d.checkout()
	parked, waiting := d.place(p, "parked", `{}`), d.place(p, "waiting", `{"funds": 1}`)
	Must(0, p.SetSchedule(t.Context(), orchestrator.Schedule[vars]{Name: "yearly", Cron: "@yearly"}))
	Must(0, p.Signal(t.Context(), "parked", pickedUp.With("early", vars{"by": "bike"})))
	d.StartWorker()
	pgtest.Eventually(t, "a live worker", func() bool { return strings.Contains(d.get("/api/overview").body, "serves") })
	Must(d.Engine.Sweeper().Sweep(t.Context()))

	repairs := "/api/instances/" + waiting.ID + "/repairs"
	d.post(repairs, vars{"action": "edit", "reason": "r", "revision": waiting.Revision, "patch": vars{"funds": 2}}).is(200, `"funds":2`)
	d.post(repairs, vars{"action": "pause", "reason": "r", "revision": waiting.Revision}).is(409, `"code":"changed"`)
	d.post(repairs, vars{"action": "resume", "reason": "r", "revision": -1}).is(409, `"code":"refused"`)
	readLists()
	for _, id := range []string{parked.ID, waiting.ID} {
		for _, part := range []string{"", "/history", "/payload", "/payload?after=1", "/diagram"} {
			d.get("/api/instances/" + id + part).is(200)
		}
	}
	d.get("/api/instances/"+parked.ID).is(200, "“charge” failed once: gateway timeout.", `"by":"bike"`)
	d.get("/api/instances/count?status=failed&status=PAUSED").is(200, `{"n":1}`)
	for _, part := range []string{"", "/versions/1", "/versions/1/diagram", "/versions/1/diagram?format=mermaid", "/versions/1/diagram?format=bpmn"} {
		d.get("/api/processes/checkout" + part).is(200)
	}
	for _, part := range []string{"", "/csv", "/slowest", "/slowest?step=charge", "/missed?promise=none"} {
		d.get("/api/reports/checkout" + part).is(200)
	}
	d.get("/api/processes/nothing").is(404, `"code":"not_found"`)

	d.Engine = d.engineOn(d.DB) // the next release of the service
	d.checkout(steps.Call("send receipt", succeed))
	d.post("/api/migrations", vars{"filter": vars{"process": "checkout"}, "dry_run": true}).is(200, `"changed":2`)
	d.post("/api/repairs", vars{"filter": vars{"live": true}, "repair": vars{"action": "retry", "reason": "r"}}).is(200, `"changed":1,"refused":1`, waiting.ID)

	d.send("POST", "/api/deployments/check", strings.NewReader(faultyFile)).is(200, "nowhere")
	d.send("POST", "/api/deployments", strings.NewReader(faultyFile)).is(422, "nowhere")
	d.send("POST", "/api/deployments", strings.NewReader(goodFile)).is(200, `"process":"greet","version":1`)
	d.post(repairs, vars{"action": "terminate", "reason": "r", "revision": -1}).is(200)
	d.post("/api/erasures", vars{"business_key": waiting.BusinessKey, "reason": "r"}).is(200, `"instances":1`)
	d.usedAll(admin.RoleViewer)
}
