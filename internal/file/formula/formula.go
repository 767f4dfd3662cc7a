// Package formula compiles and evaluates the expressions of definition files.
//
// Stored code is in expr's syntax. Its operators and functions are replaced by
// strict ones, because expr's own read a missing variable as nil, compute in
// binary floating point and have no bound on time. JUEL is translated to that
// syntax, inside juel(…), where the operators follow JUEL's rules. FEEL is
// stored as feel("source"), and package feel evaluates it.
package formula

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/steptable/steptable/internal/file/feel"
)

const (
	// MaxBytes is the longest expression that a file may hold.
	MaxBytes = 8 << 10
	// maxCodeBytes leaves room for the brackets and escapes that translation adds.
	maxCodeBytes = 8 * MaxBytes
	maxNodes     = 2000
	maxDepth     = 50
	// budget is the work that one evaluation may do, counted in operations and
	// not in time, so that it gives the same answer on every machine.
	budget = feel.Budget
)

// Value is a JSON value: nil, bool, string, json.Number, []Value or Object.
type Value = any

// Object is a JSON object.
type Object = map[string]Value

// Env is all that an expression can read.
type Env struct {
	Vars        Object
	BusinessKey string
	Now         time.Time
	// Host may be nil for code that has no Needs.
	Host Host
}

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	Needs Needs
	code  *vm.Program
}

// Compile reads an expression in expr's syntax.
func Compile(code string) (*Program, error) {
	if len(code) > maxCodeBytes {
		return nil, errTooLong
	}
	config := conf.CreateNew()
	config.MaxNodes = maxNodes
	tree, err := parser.ParseWithConfig(code, config)
	if err != nil {
		return nil, plain(err)
	}
	w := &rewriter{config: config}
	if tree.Node = w.rewrite(tree.Node); w.err != nil {
		return nil, w.err
	}
	compiled, err := compiler.Compile(tree, config)
	if err != nil {
		return nil, plain(err)
	}
	return &Program{Needs: w.needs, code: compiled}, nil
}

var errTooLong = fmt.Errorf("it is longer than %d bytes; compute the value in a handler", MaxBytes)

// Eval computes the expression's value, which may share memory with env.Vars.
// The error of a handler or a decision is returned as a *HostError.
func (p *Program) Eval(env Env) (Value, error) { return p.eval(&run{Env: env, left: budget}) }

// EvalIn computes the expression as a part of a FEEL evaluation, on its budget.
func (p *Program) EvalIn(outer *feel.Run, vars Object) feel.Value {
	r := &run{Env: Env{Vars: vars, Now: outer.Now}, left: budget - outer.Spent()}
	value, err := p.eval(r)
	if err != nil {
		outer.Stop("%w", err)
	}
	outer.Spend(budget - outer.Spent() - r.left)
	return outer.Import(value)
}

func (p *Program) eval(r *run) (Value, error) {
	value, err := vm.Run(p.code, r)
	if r.failure != nil {
		return nil, r.failure
	} else if err != nil {
		return nil, plain(err)
	}
	// A value that refers to one list many times is cheap to build and dear to encode.
	if err := r.weigh(value); err != nil {
		return nil, err
	}
	return value, nil
}

// Holds evaluates a condition.
func (p *Program) Holds(env Env) (bool, error) {
	r := &run{Env: env, left: budget}
	value, err := p.eval(r)
	if err != nil {
		return false, err
	} else if value == nil && r.reason != "" {
		return false, unsetError("it gives null, because " + r.reason)
	}
	return as[bool](value)
}

// ErrUnset marks an expression that needs a variable which is not set, and a FEEL condition that gives null.
var ErrUnset = errors.New("not set")

type unsetError string

func (e unsetError) Error() string { return string(e) }
func (e unsetError) Unwrap() error { return ErrUnset }

// plain drops the excerpt that expr appends, which would show translated code.
func plain(err error) error {
	if located, ok := errors.AsType[*file.Error](err); ok && errors.Is(err, ErrUnset) {
		return unsetError(located.Message)
	} else if ok {
		return errors.New(located.Message)
	}
	return err
}

// run is one evaluation.
type run struct {
	Env
	left, calls int
	// failure is the Host's error, which expr would flatten to text.
	failure *HostError
	// reason says why FEEL gave null.
	reason string
}

const bytesPerOperation = 16

func (r *run) spend(operations int) error {
	if r.left -= operations; r.left < 0 {
		return fmt.Errorf("it needs more than %d operations; compute the value in a handler", budget)
	}
	return nil
}

// weigh spends what it costs to visit all of v.
func (r *run) weigh(v Value) error {
	switch v := v.(type) {
	case string:
		return r.spend(1 + len(v)/bytesPerOperation)
	case json.Number:
		return r.spend(1 + len(v)/bytesPerOperation)
	case []Value:
		for _, item := range v {
			if err := r.weigh(item); err != nil {
				return err
			}
		}
	case Object:
		for key, item := range v {
			if r.left -= len(key) / bytesPerOperation; r.weigh(item) != nil {
				return r.spend(0)
			}
		}
	}
	return r.spend(1)
}
