package ingress_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/steptable/steptable/ingress"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type order struct {
	Ref   string `json:"ref,omitempty"`
	Total int    `json:"total,omitempty"`
}

// site is the handler on an engine with no handlers, beside a replica that runs the process.
type site struct {
	*enginetest.Rig
	handler *ingress.Handler
}

var clients = map[string]ingress.Client{
	"shop":    {Name: "shop", Everywhere: ingress.All},
	"acme":    {Name: "acme", Everywhere: ingress.All, Tenant: "acme"},
	"carrier": {Name: "carrier", Rights: map[string]ingress.Right{"order": ingress.Signal}},
}

func newSite(t *testing.T) site {
	r := enginetest.NewRig(t, orchestrator.Config{})
	add := func(_ context.Context, o *order, n int) (int, error) {
		if n < 0 {
			return 0, steps.Reject("negative")
		}
		o.Total += n
		return o.Total, nil
	}
	enginetest.Register(r, steps.Define("order",
		steps.Wait("unpaid", steps.On(steps.NewSignal[int]("paid"), func(o *order, n int) { o.Total += n })),
		steps.Call("ship", enginetest.Nothing[order]).PointOfNoReturn(),
		steps.Scope("shipped", steps.Wait("open", steps.On[order](steps.NewSignal[struct{}]("closed"), nil))).
			Meanwhile(steps.Reply(steps.NewQuestion[int, int]("add"), add)),
	).Label("ref", "ref"))
	r.StartWorker()
	return site{r, enginetest.Must(ingress.New(r.Replica(orchestrator.Config{}).Engine, func(r *http.Request) (ingress.Client, error) {
		return clients[r.Header.Get("Client")], nil
	}))}
}

// want sends "METHOD path", and checks the status and some phrases of the answer.
func (s site) want(client, request, body string, status int, phrases ...string) string {
	s.T.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, w := httptest.NewRequestWithContext(s.T.Context(), method, "/ingress"+path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Client", client)
	if s.handler.ServeHTTP(w, r); w.Code != status {
		s.T.Fatalf("%s %.100s: got %d %s, want %d", request, body, w.Code, w.Body, status)
	}
	enginetest.Mentions(s.T, w.Body.String(), phrases...)
	return w.Body.String()
}

const instances = "/processes/order/instances"

func TestAnOrderFromStartToResult(t *testing.T) {
	s := newSite(t)
	const one = instances + "/a%2Fb"
	s.want("carrier", "POST /processes/order/signals/paid", `{"id":"1","label":"ref","value":"R","body":5}`, 202, `"delivered":false`)
	s.want("acme", "POST "+instances, `{"key":"a/b","payload":{"ref":"R"}}`, 201)
	s.want("shop", "POST "+instances, `{"key":"a/b","payload":{"ref":"R"},"queue":"q"}`, 201, `"created":true`)
	s.want("shop", "POST "+instances, "\uFEFF"+`{"key":"a/b"}`, 200, `"created":false`)
	for range 2 {
		s.want("shop", "POST "+one+"/questions/add", `{"id":"1","body":2}`, 200, `{"answer":7}`)
		s.want("shop", "POST "+one+"/questions/add", `{"id":"2","body":-1}`, 422, `"code":"negative"`)
		s.want("shop", "POST "+one+"/cancel", `{"only_if_undoable":true}`, 409, "too_late")
	}
	s.want("shop", "GET "+one+"?wait=0.05", "", 202, `"finished":false`)
	s.want("shop", "POST /processes/order/broadcasts/closed", `{"id":"1"}`, 202, `"recipients":1`)
	s.want("shop", "GET "+one+"?wait=60", "", 200, `"status":"DONE"`, `"total":7`)
	s.want("carrier", "POST "+one+"/signals/paid", `{"id":"1","body":5}`, 202)
	s.want("carrier", "POST "+one+"/signals/paid", `{"id":"2","body":5}`, 409, "finished")
	enginetest.Equal(t, "actors", enginetest.Value[string](s, `
		SELECT string_agg(DISTINCT outcome || ' ' || actor, ', ') FROM {s}.process_step_log WHERE outcome = 'STARTED' OR step = 'unpaid'`),
		"SIGNAL carrier, STARTED acme, STARTED shop")

	s.want("acme", "POST "+one+"/questions/add?wait=0", `{"id":"1","body":2}`, 202, "pending")
	for range 2 {
		s.want("acme", "POST "+one+"/cancel", ``, 202)
	}
	s.want("acme", "GET "+one+"?wait=60", "", 200, "CANCELLED")
	s.want("acme", "POST "+one+"/questions/add", `{"id":"1","body":2}`, 409, "too_late")
}

func TestRightsAreByProcessAndVerb(t *testing.T) {
	s := newSite(t)
	s.want("shop", "POST "+instances, `{"key":"k"}`, 201)
	s.want("", "GET /openapi.json", "", 401)
	s.want("acme", "GET "+instances+"/k", "", 404)
	for _, request := range []string{"POST " + instances, "GET " + instances + "/k", "POST " + instances + "/k/cancel", "POST " + instances + "/k/questions/add", "POST /processes/other/signals/paid"} {
		s.want("carrier", request, `{}`, 403)
	}
	s.want("carrier", "POST "+instances+"/k/signals/add", `{"id":"1","body":1}`, 400, `has no signal \"add\"`)
}

func TestBadInputIsRefusedAtTheDoor(t *testing.T) {
	s := newSite(t)
	s.want("shop", "POST "+instances, `{"key":"k"}`, 201)
	for body, phrase := range map[string]string{
		`{"key":"x","payload":{"total":"9"}}`: "total must be of type int", `{"key":"x","payload":[]}`: "an object", `{"key":"x","paylod":{}}`: "paylod",
		`{"payload":{}}`: "key", `{"key":"x"} {}`: "more", `{"key":"x","payload":{"ref":"\u0000"}}`: "", "{\"key\":\"\xff\"}": "UTF-8", `{"key":"x","queue":"\n"}`: "queue",
	} {
		s.want("shop", "POST "+instances, body, 400, phrase)
	}
	s.want("shop", "POST "+instances, `{"key":"x","payload":{"ref":"`+strings.Repeat("x", 2<<20)+`"}}`, 413)
	s.want("shop", "POST /processes/nothing/instances", `{"key":"x"}`, 404)
	s.want("shop", "POST "+instances+"/k/signals/paid", `{"id":"1","body":"five"}`, 400, "int")
	s.want("shop", "POST "+instances+"/k/signals/paid", `{"body":5}`, 400, "no id")
	s.want("shop", "POST "+instances+"/k/signals/settled", `{"id":"1"}`, 400, "paid")
	s.want("shop", "POST "+instances+"/k/questions/add", `{"id":"1","body":{}}`, 400)
	s.want("shop", "POST /processes/order/signals/paid", `{"id":"1","label":"ref","value":" "}`, 400)
	s.want("shop", "GET "+instances+"/k?wait=NaN", "", 400)
	s.want("shop", "DELETE "+instances+"/k", "", 405)
	enginetest.Equal(t, "stored", [2]int{s.CountInstances("true"), enginetest.Value[int](s, `SELECT count(*) FROM {s}.process_inbox`)}, [2]int{1, 0})
	s.handler.Close()
	s.want("shop", "GET "+instances+"/k?wait=300", "", 202)
}

func TestEveryDescribedRequestIsServed(t *testing.T) {
	s := newSite(t)
	var document struct {
		Paths map[string]map[string]struct {
			RequestBody struct {
				Content map[string]struct {
					Schema struct {
						Ref string `json:"$ref"`
					}
				}
			}
		}
		Components struct {
			Schemas map[string]struct{ Properties map[string]json.RawMessage }
		}
	}
	enginetest.Check(t, json.Unmarshal([]byte(s.want("shop", "GET /openapi.json", "", 200)), &document))
	enginetest.Equal(t, "paths", len(document.Paths), 7)
	for route, operations := range document.Paths {
		for method, operation := range operations {
			body := map[string]json.RawMessage{}
			for name := range document.Components.Schemas[path.Base(operation.RequestBody.Content["application/json"].Schema.Ref)].Properties {
				if body[name] = json.RawMessage("null"); name == "id" {
					body[name] = json.RawMessage(`"1"`)
				}
			}
			s.want("shop", strings.ToUpper(method)+" "+route, string(enginetest.Must(json.Marshal(body))), 404, "not_found")
		}
	}
}
