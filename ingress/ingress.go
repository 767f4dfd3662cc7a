// Package ingress lets other services start processes and talk to them over HTTP.
//
//	handler, err := ingress.New(engine, authenticate)
//	mux.Handle("/ingress/", handler)
//
// Every request can be repeated safely. The handler serves its own description at openapi.json.
package ingress

import (
	"context"
	_ "embed"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/internal/worker"
	"github.com/steptable/steptable/orchestrator"
)

//go:embed openapi.json
var openAPI []byte

// Right is a set of things that a client may do with a process. Combine them with |.
type Right int

// The rights of a client.
const (
	// Start is to start instances.
	Start Right = 1 << iota
	// Signal is to send signals, by key, by label or to all that wait.
	Signal
	// Ask is to ask questions, and read their answers.
	Ask
	// Cancel is to cancel instances.
	Cancel
	// Read is to get and await instances, with their whole payloads.
	Read
	// All is every right above.
	All = Start | Signal | Ask | Cancel | Read
)

// Client is who a caller has authenticated as.
type Client struct {
	// Name is what the history records.
	Name string
	// Rights are its rights in each process, besides those that it has Everywhere.
	Rights     map[string]Right
	Everywhere Right
	// Tenant, if set, is whose instances it starts and reaches. Otherwise it reaches those of no tenant.
	Tenant string
}

// Handler is the endpoint. It answers under any prefix.
type Handler struct {
	engine       *orchestrator.Engine
	worker       *worker.Worker
	authenticate func(*http.Request) (Client, error)
	origins      http.CrossOriginProtection
	// open ends when the handler is closed.
	open  context.Context
	close context.CancelFunc
}

// New returns a handler that passes every request to authenticate first. An error
// from that is a 401, whose text the caller is not shown. The engine needs no handlers, and need not be running.
func New(engine *orchestrator.Engine, authenticate func(*http.Request) (Client, error)) (*Handler, error) {
	if engine == nil || authenticate == nil {
		return nil, text.Invalid("ingress.New needs an engine and a function that authenticates clients")
	}
	h := &Handler{engine: engine, worker: sealed.Open(engine).Worker, authenticate: authenticate}
	h.open, h.close = context.WithCancel(context.Background())
	return h, nil
}

// Close ends waits, now and from now on, so that a server can shut down: pass it
// to [http.Server.RegisterOnShutdown]. Their callers are told to ask again.
func (h *Handler) Close() { h.close() }

type route struct {
	method, path string
	right        Right
	serve        func(*call) error
}

var routes = []route{
	{http.MethodPost, "/processes/{process}/instances", Start, (*call).start},
	{http.MethodGet, "/processes/{process}/instances/{key}", Read, (*call).get},
	{http.MethodPost, "/processes/{process}/instances/{key}/signals/{name}", Signal, (*call).signal},
	{http.MethodPost, "/processes/{process}/instances/{key}/questions/{name}", Ask, (*call).ask},
	{http.MethodPost, "/processes/{process}/instances/{key}/cancel", Cancel, (*call).cancel},
	{http.MethodPost, "/processes/{process}/signals/{name}", Signal, (*call).signalLabelled},
	{http.MethodPost, "/processes/{process}/broadcasts/{name}", Signal, (*call).broadcast},
}

// match reports whether an escaped path is the route's, and gives r its values.
func (rt route) match(r *http.Request, path string) bool {
	wanted, given := strings.Split(rt.path, "/"), strings.Split(path, "/")
	if len(wanted) != len(given) {
		return false
	}
	for i, segment := range wanted {
		value, err := url.PathUnescape(given[i])
		if name, variable := strings.CutPrefix(segment, "{"); variable && err == nil {
			r.SetPathValue(strings.TrimSuffix(name, "}"), value)
		} else if segment != value {
			return false
		}
	}
	return true
}

// ServeHTTP answers one request.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h.route(w, r); err != nil {
		p := problemOf(err)
		if p.status >= http.StatusInternalServerError && r.Context().Err() == nil {
			h.worker.Config.Logger.WarnContext(r.Context(), "steptable: cannot answer a client", "error", err)
		}
		reply(w, p.status, p)
	}
}

func (h *Handler) route(w http.ResponseWriter, r *http.Request) error {
	client, err := h.authenticate(r)
	if err != nil || text.NameFault(client.Name) != "" {
		return refuse(http.StatusUnauthorized, "unauthenticated", "the credentials are missing or wrong")
	}
	if err := h.origins.Check(r); err != nil {
		return refuse(http.StatusForbidden, "forbidden", "%v", err)
	}
	_, path, found := strings.Cut(r.URL.EscapedPath(), "/processes/")
	if !found && r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/openapi.json") {
		reply(w, http.StatusOK, json.RawMessage(openAPI))
		return nil
	}
	at := slices.IndexFunc(routes, func(rt route) bool { return rt.match(r, "/processes/"+path) })
	if at < 0 {
		return refuse(http.StatusNotFound, "no_route", "there is no such route; see openapi.json, and escape any / in a key as %%2F")
	}
	rt, process := routes[at], r.PathValue("process")
	if r.Method != rt.method {
		w.Header().Set("Allow", rt.method)
		return refuse(http.StatusMethodNotAllowed, "no_route", "use %s", rt.method)
	}
	if (client.Everywhere|client.Rights[process])&rt.right == 0 {
		return refuse(http.StatusForbidden, "forbidden", "the client %q has no right to do this with process %q", client.Name, text.Cut(process, text.MaxName))
	}
	if err := text.CheckName("the process name", process); err != nil {
		return err
	}
	handle := orchestrator.Open[json.RawMessage](h.engine, process).ForTenant(client.Tenant).As(client.Name)
	return rt.serve(&call{Handler: h, w: w, r: r, ctx: r.Context(), process: handle, key: r.PathValue("key"), name: r.PathValue("name")})
}
