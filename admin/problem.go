package admin

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/tasks"
)

// A problem is an error as the client gets it.
type problem struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (p *problem) Error() string { return p.Message }

// errorKinds are the errors whose messages are meant for users. The first that matches counts.
var errorKinds = []struct {
	err    error
	status int
	code   string
}{
	{tasks.ErrNotAllowed, http.StatusForbidden, "forbidden"},
	{tasks.ErrClosed, http.StatusConflict, "closed"},
	{orchestrator.ErrChanged, http.StatusConflict, "changed"},
	{orchestrator.ErrFinished, http.StatusConflict, "finished"},
	{orchestrator.ErrRefused, http.StatusConflict, "refused"},
	{orchestrator.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{orchestrator.ErrInvalidDefinition, http.StatusUnprocessableEntity, "invalid_definition"},
	{orchestrator.ErrInvalid, http.StatusBadRequest, "invalid"},
	{orchestrator.ErrNotFound, http.StatusNotFound, "not_found"},
	{orchestrator.ErrBusy, http.StatusServiceUnavailable, "busy"},
	{orchestrator.ErrSchema, http.StatusServiceUnavailable, "schema"},
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", orchestrator.ErrInvalid, fmt.Errorf(format, args...))
}

// problemOf decides what the client learns of err, and logs what it does not.
func (r *request) problemOf(err error) *problem {
	if known, ok := errors.AsType[*problem](err); ok {
		return known
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &problem{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("The request is larger than the limit of %d bytes.", tooLarge.Limit)}
	}
	for _, kind := range errorKinds {
		if errors.Is(err, kind.err) {
			return &problem{kind.status, kind.code, strings.Replace(err.Error(), orchestrator.ErrInvalid.Error()+": ", "", 1)}
		}
	}
	if r.Context().Err() == nil {
		r.console.config.Logger.ErrorContext(r.Context(), "console: request failed", "method", r.Method, "path", r.URL.EscapedPath(), "error", err)
	}
	message := "Something went wrong, perhaps with the database. The service's log has the details."
	if r.Method == http.MethodPost {
		message += " Look whether the change was made before you try again."
	}
	return &problem{http.StatusInternalServerError, "internal", message}
}

type failure struct {
	Error *problem `json:"error"`
	// Fields says what is wrong with each field of a task's result.
	Fields map[string]string `json:"fields,omitempty"`
}

func (r *request) fail(err error) {
	p := r.problemOf(err)
	switch {
	case strings.HasPrefix(r.URL.Path, "/api/"):
		body := failure{Error: p}
		if misfit, ok := errors.AsType[*tasks.FormError](err); ok {
			body.Fields = misfit.Fields
		}
		err = r.sendJSON(p.status, body)
	case r.actor.Role == 0: // the stylesheet would be refused too
		err = r.execute(p.status, "error", "stranger", struct{ Message, SignInURL string }{p.Message, r.console.config.SignInURL})
	default:
		err = r.render(view{Template: "error", Title: http.StatusText(p.status), Problem: p})
	}
	if err != nil {
		http.Error(r.w, p.Message, p.status)
	}
}
