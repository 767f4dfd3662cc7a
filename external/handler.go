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
	"slices"
	"strings"
	"sync"

	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/task/camunda"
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
	h := &Handler{worker: sealed.Open(engine), authenticate: authenticate, closed: make(chan struct{})}
	h.worker.Store.Listen(h.polls.hear)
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
	case errors.Is(err, payload.ErrTooLarge):
		failure = refusal(http.StatusRequestEntityTooLarge, "InvalidRequestException", "%v", err)
	case errors.Is(err, text.ErrInvalid), pg.Unstorable(err):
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
	_, path, _ := strings.Cut(r.URL.Path, "/external-task/")
	id, verb, _ := strings.Cut(strings.TrimSuffix(path, "/"), "/")
	fetching, action := id == "fetchAndLock" && verb == "", actions[verb]
	switch {
	case !fetching && action == nil:
		return refusal(http.StatusNotFound, "NotFoundException",
			"this server has /external-task/fetchAndLock, and /external-task/{id}/ with complete, failure, bpmnError, extendLock, lock or unlock")
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		return refusal(http.StatusMethodNotAllowed, "NotAllowedException", "use POST")
	case fetching:
		return h.fetch(w, r, account)
	}
	return h.report(w, r, account, id, action)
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
