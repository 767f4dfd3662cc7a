package files

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/text"
)

// Config says what files may do in this service. The zero value allows no HTTP call.
type Config struct {
	// HTTPHosts are the only hosts that files may call or be redirected to:
	// "api.example.com" for HTTPS, or with a scheme, "http://billing:8080".
	HTTPHosts []string
	// HTTPTransport makes the calls, and is the place to add credentials, which
	// do not belong in a file. The default is http.DefaultTransport.
	HTTPTransport http.RoundTripper
	// HTTPTimeout bounds one call with its answer. The default is 30 seconds.
	HTTPTimeout time.Duration
	// HTTPMaxResponseBytes bounds an answer's body. The default is 1 MiB.
	HTTPMaxResponseBytes int
}

type resolver = sealed.Box[handler.Resolver]

// Handlers is the code that files can name. Give it to Engine.ServeFiles. It is
// safe for concurrent use.
type Handlers struct {
	resolver
	registry *recipe.Registry
}

// NewHandlers returns an empty set of handlers.
func NewHandlers(config Config) (*Handlers, error) {
	if config.HTTPTimeout < 0 || config.HTTPMaxResponseBytes < 0 {
		return nil, text.Invalid("HTTPTimeout and HTTPMaxResponseBytes must not be negative")
	}
	caller, err := recipe.NewCaller(config.HTTPHosts, config.HTTPTransport, config.HTTPTimeout, config.HTTPMaxResponseBytes)
	if err != nil {
		return nil, err
	}
	registry := &recipe.Registry{Caller: caller}
	return &Handlers{resolver: sealed.New[handler.Resolver](registry.Resolve), registry: registry}, nil
}

// Handle registers fn for every step that names it.
//
// In is filled from the process's variables: use a struct with the ones that fn
// reads, or Vars. Each field of Out is written as a variable, unless the step
// has a result variable, which takes all of Out. Use struct{} for no result.
//
// As in a step written in Go, fn runs at least once, steps.From gives its
// idempotency key, steps.Reject is a BPMN error, and other errors are retried.
func Handle[In, Out any](h *Handlers, name string, fn func(context.Context, In) (Out, error)) error {
	if fn == nil {
		return text.Invalid("the handler %q is nil", name)
	}
	return add(h, name, false, func(ctx context.Context, _ *sqlx.Tx, in In) (Out, error) { return fn(ctx, in) })
}

// HandleTx is Handle for steps whose execution is "transaction". What fn writes
// through tx commits together with the step, exactly once.
func HandleTx[In, Out any](h *Handlers, name string, fn func(context.Context, *sqlx.Tx, In) (Out, error)) error {
	if fn == nil {
		return text.Invalid("the handler %q is nil", name)
	}
	return add(h, name, true, fn)
}

func add[In, Out any](h *Handlers, name string, inTx bool, fn func(context.Context, *sqlx.Tx, In) (Out, error)) error {
	if h == nil || h.registry == nil {
		return text.Invalid("make the handlers with files.NewHandlers")
	}
	return h.registry.Add(name, recipe.Handler{InTx: inTx, Run: func(ctx context.Context, tx *sqlx.Tx, vars json.RawMessage) (json.RawMessage, error) {
		in, err := handler.Decode[In]("payload", vars)
		if err != nil {
			return nil, err
		}
		out, err := fn(ctx, tx, *in)
		if err != nil {
			return nil, err
		}
		result, err := payload.Encode(out)
		if err != nil {
			return nil, handler.Unstorable(err)
		}
		return result, nil
	}})
}

// Vars are plain variables. Numbers are read as json.Number, so that they stay exact.
type Vars map[string]any

// UnmarshalJSON implements json.Unmarshaler.
func (v *Vars) UnmarshalJSON(data []byte) error {
	value, err := formula.Decode(data)
	fields, ok := value.(formula.Object)
	if err == nil && !ok && value != nil {
		return text.Invalid("variables must be a JSON object, not %s", formula.Describe(value))
	}
	*v = fields
	return err
}

// Settings returns the constants that the file gives the running handler: a
// JSON step's settings, or a BPMN task's fields and headers.
func Settings(ctx context.Context) map[string]string { return recipe.SettingsFrom(ctx) }
