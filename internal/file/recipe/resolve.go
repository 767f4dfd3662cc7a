package recipe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/text"
)

// Handler is a user's function: variables in, a result out.
type Handler struct {
	// InTx says that Run needs the step's transaction.
	InTx bool
	Run  func(ctx context.Context, tx *sqlx.Tx, vars json.RawMessage) (json.RawMessage, error)
}

// Registry holds what recipes may use. It is safe for concurrent use.
type Registry struct {
	// Caller makes HTTP calls.
	Caller   *Caller
	handlers sync.Map
}

// Add registers a handler.
func (g *Registry) Add(name string, h Handler) error {
	if err := text.CheckName("the handler's name", name); err != nil {
		return err
	}
	if _, taken := g.handlers.LoadOrStore(name, h); taken {
		return text.Invalid("the handler %q is registered twice; several steps can share one registration", name)
	}
	return nil
}

func (g *Registry) handler(name string, inTx bool) (Handler, error) {
	h, ok := g.registered(name)
	switch {
	case !ok:
		return h, fmt.Errorf("no handler is registered as %q; add it with files.Handle", name)
	case h.InTx && !inTx:
		return h, fmt.Errorf("the handler %q needs a transaction; set the step's execution to \"transaction\" in the file", name)
	case !h.InTx && inTx:
		return h, fmt.Errorf("the file runs %q in a transaction; register it with files.HandleTx", name)
	}
	return h, nil
}

// step is a recipe with its expressions compiled and its handlers found.
type step struct {
	Recipe
	name     string
	programs map[string]*formula.Program
	handlers map[string]Handler
	caller   *Caller
	registry *Registry
}

var ops = map[Op]func(*attempt) (handler.Output, error){
	Test: (*attempt).test, Until: (*attempt).until, After: (*attempt).after,
	Work: (*attempt).work, Accept: (*attempt).work, Show: (*attempt).show, Assign: (*attempt).assign,
	Enter: (*attempt).enter, Leave: (*attempt).leave, First: (*attempt).first, More: (*attempt).more, Next: (*attempt).next,
	Send: (*attempt).send, Receive: (*attempt).receive,
	Scatter: (*attempt).scatter, Enough: (*attempt).enough, Gather: (*attempt).gather,
	Open: (*attempt).open, Close: (*attempt).close, Count: (*attempt).count, BeginPass: (*attempt).beginOwnPass,
	KeepResult: (*attempt).keepResult, Complete: (*attempt).complete, CallProcess: (*attempt).callProcess, TakeResults: (*attempt).takeResults,
	Broadcast: (*attempt).broadcast, Throw: (*attempt).throw, Catch: (*attempt).catch, Await: (*attempt).await, Repeat: (*attempt).repeat,
	Listen: (*attempt).listen, Draft: (*attempt).draft, AssignDraft: (*attempt).assignDraft,
}

// Resolve is a handler.Resolver for the refs of definition files.
func (g *Registry) Resolve(ref graph.Ref) (handler.Func, error) {
	if ref.Role == handler.RoleDecision {
		return g.standIn(ref.Name)
	}
	r, err := Of(ref)
	if err != nil {
		return nil, err
	}
	op, ok := ops[r.Do]
	if !ok {
		return nil, fmt.Errorf("%v was %w", ref, graph.ErrNewerFormat)
	}
	if r.Do == Test {
		r.Code = formula.RunningCondition(ref.Name, r.Code)
	}
	s := &step{Recipe: r, registry: g, name: ref.Name, programs: map[string]*formula.Program{}, handlers: map[string]Handler{}, caller: g.Caller}
	for _, code := range r.codes() {
		if code == "" {
			continue
		}
		if s.programs[code], err = formula.Compile(code); err != nil {
			return nil, fmt.Errorf("%v: %w", ref, err)
		}
		for _, name := range s.programs[code].Needs.Handlers {
			if _, ok := g.registered(name); !ok {
				_, err := g.handler(name, false)
				return nil, err
			}
		}
	}
	for _, name := range r.stepHandlers() {
		if s.handlers[name], err = g.handler(name, ref.Role == graph.RoleTx || ref.Role == graph.RoleUndoTx); err != nil {
			return nil, err
		}
	}
	if r.HTTP != nil {
		if err := g.Caller.serves(r.HTTP); err != nil {
			return nil, fmt.Errorf("%v: %w", ref, err)
		}
	}
	return func(ctx context.Context, in handler.Input) (handler.Output, error) {
		vars, err := readVariables(in.Payload, r.Scopes)
		if err != nil {
			return handler.Output{}, err
		}
		if in.Token != nil {
			vars.locate(in.Token.Position())
		}
		return op(&attempt{step: s, ctx: ctx, in: in, vars: vars})
	}, nil
}

// attempt is one run of a step.
type attempt struct {
	*step
	ctx  context.Context
	in   handler.Input
	vars *variables
}

// park is for what trying again cannot mend.
func park(format string, args ...any) error {
	return &handler.Parked{Err: fmt.Errorf(format, args...)}
}

// eval computes code, which the file knows as what.
func (a *attempt) eval(what, code string, vars formula.Object) (formula.Value, error) {
	value, err := a.programs[code].Eval(a.env(vars))
	return value, cannot(what, err)
}

func (a *attempt) holds(what, code string, vars formula.Object) (bool, error) {
	holds, err := a.programs[code].Holds(a.env(vars))
	return holds, cannot(what, err)
}

func (a *attempt) env(vars formula.Object) formula.Env {
	return formula.Env{Vars: vars, BusinessKey: handler.InfoFrom(a.ctx).BusinessKey, Now: a.in.Now, Host: host{a, vars}}
}

func cannot(what string, err error) error {
	if err == nil {
		return nil
	} else if failure, ok := errors.AsType[*formula.HostError](err); ok {
		return failure.Err
	}
	return park("cannot evaluate %s: %w; edit the payload and retry", what, err)
}

func (a *attempt) test() (handler.Output, error) {
	holds, err := a.holds("the condition "+a.name, a.Code, a.vars.view())
	return handler.Output{Holds: holds}, err
}
