// Package external hands steps.External steps to workers in any language, by
// Camunda 7's external-task REST protocol.
//
//	handler, err := external.New(engine, authenticate)
//	mux.Handle("/engine-rest/", handler)
//
// Package external/client is a worker for Go.
package external

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/internal/worker"
	"github.com/steptable/steptable/orchestrator"
)

// Account is who a worker has authenticated as.
type Account struct {
	// Name is what the history records. Only the account that holds a lock can use or lift it.
	Name string
	// Topics are those that it may work on, unless AllTopics is set.
	Topics    []string
	AllTopics bool
	// Processes are those whose instances it may start, send messages to, and read
	// and set the variables of, unless AllProcesses is set. Without that right it
	// reaches only the variables of an instance whose work it has in hand.
	Processes    []string
	AllProcesses bool
	// Scope confines all that it does, its work included, to some tenants or processes.
	Scope orchestrator.Scope
}

func (a Account) mayUse(process string) bool {
	return a.AllProcesses || slices.Contains(a.Processes, process)
}

func (a Account) checkProcess(process string) error {
	if !a.mayUse(process) {
		return refusal(http.StatusForbidden, "AuthorizationException", "the account %q may not use process %q", a.Name, process)
	}
	return nil
}

func (a Account) checkTopic(topic string) error {
	if !a.AllTopics && !slices.Contains(a.Topics, topic) {
		return refusal(http.StatusForbidden, "AuthorizationException", "the account %q may not work on topic %q", a.Name, topic)
	}
	return nil
}

// Handler is the workers' endpoint. It answers under any prefix.
type Handler struct {
	worker       *worker.Worker
	authenticate func(*http.Request) (Account, error)
	origins      http.CrossOriginProtection
	polls        polls
	closed       chan struct{}
	closeOnce    sync.Once
}

// New returns a handler that passes every request to authenticate first. An
// error from that is a 401, whose text the caller is not shown.
func New(engine *orchestrator.Engine, authenticate func(*http.Request) (Account, error)) (*Handler, error) {
	if engine == nil || authenticate == nil {
		return nil, text.Invalid("external.New needs an engine and a function that authenticates workers, as they can read and change payloads")
	}
	h := &Handler{worker: sealed.Open(engine).Worker, authenticate: authenticate, closed: make(chan struct{})}
	h.worker.Store.ListenToAll(h.polls.hear)
	return h, nil
}

// Close ends long polls, now and from now on, so that a server can shut down:
// pass it to [http.Server.RegisterOnShutdown]. Answers are still accepted.
func (h *Handler) Close() { h.closeOnce.Do(func() { close(h.closed) }) }

// ServeHTTP answers one request of a worker.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h.route(w, r)
	if err == nil {
		return
	}
	failure, ok := errors.AsType[*camunda.Error](err)
	switch {
	case ok:
	case errors.Is(err, pg.ErrNotFound), errors.Is(err, store.ErrFinished):
		failure = refusal(http.StatusNotFound, "InvalidRequestException", "%v", err)
	case errors.Is(err, tenant.ErrNotAllowed):
		failure = refusal(http.StatusForbidden, "AuthorizationException", "%v", err)
	case errors.Is(err, payload.ErrTooLarge):
		failure = refusal(http.StatusRequestEntityTooLarge, "InvalidRequestException", "%v", err)
	case errors.Is(err, text.ErrInvalid), errors.Is(err, machine.ErrRefused), pg.Unstorable(err):
		failure = refusal(http.StatusBadRequest, "InvalidRequestException", "%v", err)
	default:
		if r.Context().Err() == nil {
			h.worker.Config.Logger.WarnContext(r.Context(), "steptable: cannot answer an outside worker", "error", err)
		}
		failure = refusal(http.StatusInternalServerError, "ProcessEngineException", "the request failed and can be repeated; the service's log has the cause")
	}
	reply(w, failure.Status, failure)
}

func (h *Handler) route(w http.ResponseWriter, r *http.Request) error {
	account, err := h.authenticate(r)
	if err != nil || text.NameFault(account.Name) != "" {
		return refusal(http.StatusUnauthorized, "AuthenticationException", "the worker's credentials are missing or wrong")
	}
	if err := h.origins.Check(r); err != nil {
		return refusal(http.StatusForbidden, "AuthorizationException", "%v", err)
	}
	r = r.WithContext(orchestrator.Confine(r.Context(), account.Scope))
	var allowed []string
	for _, route := range routes {
		found := route.path.FindStringSubmatch(r.URL.EscapedPath())
		if found == nil {
			continue
		}
		if r.Method != route.method {
			allowed = append(allowed, route.method)
			continue
		}
		for i, name := range route.path.SubexpNames() {
			if value, err := url.PathUnescape(found[i]); name != "" && err == nil {
				r.SetPathValue(name, value)
			}
		}
		return route.serve(h, w, r, account)
	}
	if len(allowed) == 0 {
		return refusal(http.StatusNotFound, "NotFoundException",
			"of Camunda's API this server has the external tasks' requests, starting by key, messages and an instance's variables")
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return refusal(http.StatusMethodNotAllowed, "NotAllowedException", "use %s", strings.Join(allowed, " or "))
}

// routes match the end of a path, so that the handler answers under any prefix.
var routes = []struct {
	method string
	path   *regexp.Regexp
	serve  func(*Handler, http.ResponseWriter, *http.Request, Account) error
}{
	{http.MethodPost, ending(`/external-task/fetchAndLock`), (*Handler).fetch},
	{http.MethodPost, ending(`/external-task/{id}/(?P<verb>complete|failure|bpmnError|extendLock|lock|unlock)`), (*Handler).report},
	{http.MethodPost, ending(`/process-definition/key/{process}/start`), (*Handler).start},
	{http.MethodPost, ending(`/process-definition/key/{process}/tenant-id/{tenant}/start`), (*Handler).start},
	{http.MethodPost, ending(`/process-definition/{definition}/start`), (*Handler).start},
	{http.MethodGet, ending(`/process-instance/{id}`), (*Handler).getInstance},
	{http.MethodGet, ending(`/process-instance/{id}/variables`), (*Handler).getVariables},
	{http.MethodPost, ending(`/process-instance/{id}/variables`), (*Handler).modifyVariables},
	{http.MethodGet, ending(`/process-instance/{id}/variables/{name}`), (*Handler).getVariable},
	{http.MethodPut, ending(`/process-instance/{id}/variables/{name}`), (*Handler).putVariable},
	{http.MethodDelete, ending(`/process-instance/{id}/variables/{name}`), (*Handler).deleteVariable},
	{http.MethodGet, ending(`/process-instance/{id}/variables/{name}/data`), (*Handler).getData},
	{http.MethodPost, ending(`/message`), (*Handler).correlate},
}

func ending(pattern string) *regexp.Regexp {
	return regexp.MustCompile(strings.NewReplacer("{", "(?P<", "}", ">[^/]+)").Replace(pattern) + `/?$`)
}

// readBody decodes a request. An empty one, as unlock sends, is the zero T.
func readBody[T any](w http.ResponseWriter, r *http.Request, maxPayload int) (body T, err error) {
	// A variable's type, and JSON escaped within a string, take several times the room of the value.
	limit := 4*int64(maxPayload) + 64<<10
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return body, fmt.Errorf("the request is %w: the limit is %d bytes", payload.ErrTooLarge, limit)
	}
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &body)
	}
	if err != nil {
		return body, text.Invalid("cannot read the request as JSON: %w", err)
	}
	return body, nil
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	// Exactly this: Camunda's JavaScript client does not parse a body whose type has a charset.
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a worker that has gone loses its locks in time
}

func refusal(status int, kind, format string, args ...any) *camunda.Error {
	return &camunda.Error{Status: status, Type: kind, Message: text.Clean(fmt.Sprintf(format, args...))}
}
