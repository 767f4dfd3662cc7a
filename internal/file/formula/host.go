package formula

import (
	"errors"
	"fmt"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/steptable/steptable/internal/text"
)

// Host runs what an expression leaves to the service.
type Host interface {
	// Call runs a named handler.
	Call(name string, args []Value) (Value, error)
	// Decide evaluates a decision. inputs is nil if it is to read the variables.
	Decide(key string, inputs Object) (Value, error)
	// Fact answers execution.NAME, for the names in facts.
	Fact(name string) Value
}

// Needs is what an expression may ask of its Host.
type Needs struct {
	Handlers, Decisions []string
	// Getters are calls such as order.getTotal(). Each reads a field of the
	// variable if there is one, and otherwise runs the handler of that name.
	Getters []string
}

// HostError is an error of the Host's, and not of the expression.
type HostError struct{ Err error }

func (e *HostError) Error() string { return e.Err.Error() }
func (e *HostError) Unwrap() error { return e.Err }

// hostCost is what asking the Host costs in operations, which allows an evaluation 1,000 calls.
const hostCost = budget / 1001

// Call returns the code that runs a named handler and gives its result. args are code.
func Call(name string, args ...string) string {
	return "handler(" + strings.Join(append([]string{Quote(name)}, args...), ", ") + ")"
}

// NeedsOf returns the needs of code, or none if it does not compile.
func NeedsOf(code string) Needs {
	for _, word := range []string{"handler(", "getter(", "decide"} {
		if !strings.Contains(code, word) {
			continue
		}
		if p, err := Compile(code); err == nil {
			return p.Needs
		}
	}
	return Needs{}
}

func (r *run) ask(call func() (Value, error)) (Value, error) {
	if r.Host == nil {
		return nil, errors.New("no handler or decision can be used here")
	}
	if r.calls++; r.calls*hostCost > budget {
		return nil, fmt.Errorf("it calls handlers and decisions more than %d times; use a multi-instance activity", budget/hostCost)
	}
	value, err := call()
	if err != nil {
		r.failure = &HostError{Err: err}
	}
	return value, err
}

func (r *run) decide(key string, inputs Object) (Value, error) {
	return r.ask(func() (Value, error) { return r.Host.Decide(key, inputs) })
}

// named compiles the functions whose first argument is a constant name. It gives nil for any other.
func (w *rewriter) named(function string, args []ast.Node) ast.Node {
	build, ok := map[string]func(string, []ast.Node) ast.Node{
		"handler": w.handler, "getter": w.getter, "decide": w.decision, "fact": w.fact,
		"feel": func(source string, _ []ast.Node) ast.Node { return w.feel(source) },
	}[function]
	if !ok {
		return nil
	}
	if len(args) > 0 {
		if name, ok := args[0].(*ast.StringNode); ok {
			if fault := text.NameFault(name.Value); fault != "" && function != "feel" {
				return w.refuse("the name that it gives %s %s", function, fault)
			}
			return build(name.Value, args[1:])
		}
	}
	return w.refuse("%s needs a name in quotes", function)
}

func (w *rewriter) handler(name string, args []ast.Node) ast.Node {
	w.needs.Handlers = append(w.needs.Handlers, name)
	return w.call(func(r *run, args []Value) (Value, error) {
		if err := r.weigh(args); err != nil {
			return nil, err
		}
		return r.ask(func() (Value, error) { return r.Host.Call(name, append([]Value{}, args...)) })
	}, w.each(args)...)
}

func (w *rewriter) getter(name string, _ []ast.Node) ast.Node {
	w.needs.Getters = append(w.needs.Getters, name)
	owner, method, _ := strings.Cut(name, ".")
	read := member(owner, false)
	return w.call(func(r *run, _ []Value) (Value, error) {
		if value, set := r.Vars[owner]; set {
			return read(r, []Value{value, propertyOf(method)})
		}
		return r.ask(func() (Value, error) { return r.Host.Call(name, []Value{}) })
	})
}

func (w *rewriter) decision(key string, args []ast.Node) ast.Node {
	if len(args) > 1 {
		return w.refuse("decide takes a decision's id, and may take one object with its inputs")
	}
	w.needs.Decisions = append(w.needs.Decisions, key)
	return w.call(func(r *run, args []Value) (Value, error) {
		if len(args) == 0 {
			return r.decide(key, nil)
		}
		inputs, ok := args[0].(Object)
		if !ok {
			return nil, fmt.Errorf("the inputs of the decision %q are %s, not an object", key, Describe(args[0]))
		} else if err := r.weigh(inputs); err != nil {
			return nil, err
		}
		return r.decide(key, inputs)
	}, w.each(args)...)
}

func (w *rewriter) fact(name string, _ []ast.Node) ast.Node {
	return w.call(func(r *run, _ []Value) (Value, error) {
		if r.Host == nil {
			return nil, fmt.Errorf("execution.%s cannot be used here", name)
		}
		return r.Host.Fact(name), nil
	})
}
