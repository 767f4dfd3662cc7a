package ingress

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
)

const (
	// defaultWait is how long a question is waited for, and maxWait the most that can be asked.
	defaultWait = 30 * time.Second
	maxWait     = 5 * time.Minute
)

// call is one authorised request.
type call struct {
	*Handler
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context
	process *orchestrator.Process[json.RawMessage]
	// key and name are the path's business key, and its signal or question.
	key, name string
}

// read decodes the request. It refuses unknown members, since a misspelt one would be lost.
func read[T any](c *call) (body T, _ error) {
	// Escapes and indentation take more room than the stored value.
	limit := 4*int64(c.worker.Store.MaxPayload) + 64<<10
	data, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return body, fmt.Errorf("the request is %w: the limit is %d bytes", orchestrator.ErrTooLarge, limit)
	}
	if err != nil {
		return body, text.Invalid("cannot read the request: %w", err)
	}
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))); len(data) == 0 {
		return body, nil
	}
	if !utf8.Valid(data) {
		return body, text.Invalid("the request is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&body); err == nil && decoder.InputOffset() < int64(len(data)) {
		err = errors.New("there is more after the object")
	}
	if err != nil {
		return body, text.Invalid("cannot read the request as JSON: %w; see openapi.json", err)
	}
	return body, nil
}

// wait reads how long the caller is willing to wait.
func (c *call) wait(otherwise time.Duration) (time.Duration, error) {
	given := c.r.URL.Query().Get("wait")
	if given == "" {
		return otherwise, nil
	}
	seconds, err := strconv.ParseFloat(strings.TrimSuffix(given, "s"), 64)
	if err != nil || !(seconds >= 0 && seconds <= maxWait.Seconds()) {
		return 0, text.Invalid("wait is %q; give from 0 to %.0f seconds", text.Cut(given, 32), maxWait.Seconds())
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

// waiting returns a context that ends after d, or when the handler is closed.
func (c *call) waiting(d time.Duration) (context.Context, context.CancelFunc) {
	// The host's own write timeout must not cut the wait off.
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(d + time.Minute))
	ctx, cancel := context.WithTimeout(c.ctx, d)
	stop := context.AfterFunc(c.open, cancel)
	return ctx, func() { stop(); cancel() }
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a caller that has gone can ask again
}

// problem is the body of an error.
type problem struct {
	status int
	Kind   string `json:"error"`
	// Code is what a question's reply gave to Reject.
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
}

func (p *problem) Error() string { return p.Message }

func refuse(status int, kind, format string, args ...any) *problem {
	return &problem{status: status, Kind: kind, Message: text.Clean(fmt.Sprintf(format, args...))}
}

// known are the errors whose text a client may see. The first that matches counts.
var known = []struct {
	err    error
	status int
	kind   string
}{
	{orchestrator.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{orchestrator.ErrInvalid, http.StatusBadRequest, "invalid"},
	{tenant.ErrNotAllowed, http.StatusForbidden, "forbidden"},
	{orchestrator.ErrNotFound, http.StatusNotFound, "not_found"},
	{orchestrator.ErrTooLate, http.StatusConflict, "too_late"},
	{orchestrator.ErrFinished, http.StatusConflict, "finished"},
	{orchestrator.ErrRefused, http.StatusConflict, "conflict"},
}

func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if refusal, ok := errors.AsType[*orchestrator.Refusal](err); ok {
		return &problem{status: http.StatusUnprocessableEntity, Kind: "refused", Code: refusal.Code, Message: refusal.Reason}
	}
	for _, k := range known {
		if errors.Is(err, k.err) {
			return refuse(k.status, k.kind, "%v", err)
		}
	}
	if errors.Is(err, orchestrator.ErrReplyFailed) {
		return refuse(http.StatusServiceUnavailable, "reply_failed", "the reply failed and changed nothing; ask again with the same id")
	}
	return refuse(http.StatusServiceUnavailable, "unavailable", "the request failed and can be repeated; the service's log has the cause")
}
