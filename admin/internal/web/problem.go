package web

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/tasks"
)

// A Problem is an error as the client gets it.
type Problem struct {
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (p *Problem) Error() string { return p.Message }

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
	{encryption.ErrKey, http.StatusServiceUnavailable, "key"},
	{orchestrator.ErrBusy, http.StatusServiceUnavailable, "busy"},
	{orchestrator.ErrSchema, http.StatusServiceUnavailable, "schema"},
}

// Invalid returns an orchestrator.ErrInvalid with a message for the client.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", orchestrator.ErrInvalid, fmt.Errorf(format, args...))
}

// ProblemOf decides what the client learns of err, and logs what it does not.
func (r *Request) ProblemOf(err error) *Problem {
	if known, ok := errors.AsType[*Problem](err); ok {
		return known
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &Problem{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("The request is larger than the limit of %d bytes.", tooLarge.Limit)}
	}
	for _, kind := range errorKinds {
		if errors.Is(err, kind.err) {
			return &Problem{kind.status, kind.code, r.Wording(err)}
		}
	}
	if r.Context().Err() == nil {
		r.console.Config.Logger.ErrorContext(r.Context(), "console: request failed", "method", r.Method, "path", r.URL.EscapedPath(), "error", err)
	}
	message := "Something went wrong, perhaps with the database. The service's log has the details."
	if r.Method == http.MethodPost {
		message += " Look whether the change was made before you try again."
	}
	return &Problem{http.StatusInternalServerError, "internal", message}
}

func plainMessage(err error) string {
	return strings.Replace(err.Error(), orchestrator.ErrInvalid.Error()+": ", "", 1)
}

var (
	taskPrefix  = regexp.MustCompile(`^task [0-9a-f-]+: (not allowed: )?`)
	statusInUse = regexp.MustCompile(`\b(as|still|closed:) [A-Z]{4,}\b`)
)

// Wording is an error's message. On a page it has the pages' words for statuses, and no task id.
func (r *Request) Wording(err error) string {
	if r.IsAPI() {
		return plainMessage(err)
	}
	return statusInUse.ReplaceAllStringFunc(taskPrefix.ReplaceAllString(plainMessage(err), ""), func(phrase string) string {
		before, status, _ := strings.Cut(phrase, " ")
		if before == "closed:" {
			return strings.ToLower(phrase)
		}
		return before + " " + cmp.Or(strings.ToLower(StatusLabels[orchestrator.Status(status)].Text), status)
	})
}

// IsAPI reports whether the answer is for a program.
func (r *Request) IsAPI() bool { return strings.HasPrefix(r.URL.Path, "/api/") }

type failure struct {
	Error *Problem `json:"error"`
	// Fields says what is wrong with each field of a task's result.
	Fields map[string]string `json:"fields,omitempty"`
}

func (r *Request) fail(err error) {
	p := r.ProblemOf(err)
	switch {
	case r.IsAPI():
		body := failure{Error: p}
		if misfit, ok := errors.AsType[*tasks.FormError](err); ok {
			body.Fields = misfit.Fields
		}
		err = r.sendJSON(p.Status, body)
	case r.Actor.Role == 0: // the stylesheet would be refused too
		page := struct {
			Message, SignInURL string
			Unsent             *unsent
		}{Message: p.Message, SignInURL: r.console.Config.SignInURL}
		// A session may run out, or its store be down, while somebody types.
		if p.Status == http.StatusUnauthorized && r.ReadForm() == nil {
			page.Unsent = r.unsentForm(p)
		}
		err = r.execute(p.Status, "error", "stranger", page)
	default:
		v := View{Template: "error", Title: http.StatusText(p.Status), Problem: p}
		if form := r.unsentForm(p); form != nil {
			v.Title, v.Data = "What you typed", form
		}
		err = r.Render(v)
	}
	if err != nil {
		http.Error(r.w, p.Message, p.Status)
	}
}
