// Package feel parses and evaluates FEEL, the expression language of DMN and of
// Camunda 8.
//
// As FEEL requires, an operation on values that do not fit gives null and not
// an error. A Run keeps the first reason for one, so that a caller who cannot
// use a null can say where it came from.
package feel

import (
	"fmt"
	"slices"
	"time"
)

const (
	// MaxBytes is the longest source that is parsed.
	MaxBytes = 64 << 10
	// Budget is the work that one Run may do, counted in operations and not in
	// time, so that it gives the same answer on every machine.
	Budget = 1_000_000

	maxNesting        = 100
	maxCallDepth      = 200
	bytesPerOperation = 16
)

// Expression is a compiled expression. It is safe for concurrent use.
type Expression struct {
	node
	// Decisions are the keys that it gives to decide().
	Decisions []string
	// Reads are the names that it reads and does not declare itself.
	Reads []string
}

// node is a compiled part of an expression.
type node struct {
	eval func(*Run, *Scope) Value
	// fixed says that eval always gives value.
	fixed bool
	value Value
}

func constant(v Value) node {
	return node{eval: func(*Run, *Scope) Value { return v }, fixed: true, value: v}
}

// computed makes a node that pays for itself before it evaluates its parts, so
// that the budget also bounds the depth of the stack.
func computed(eval func(*Run, *Scope) Value) node {
	return node{eval: func(r *Run, s *Scope) Value {
		r.Spend(1)
		return eval(r, s)
	}}
}

// Parse compiles an expression. names may be nil.
func Parse(source string, names *Names) (*Expression, error) {
	e := new(Expression)
	p, err := parse(source, names, func(p *parser) { e.node = p.expression() })
	e.Decisions, e.Reads = p.decisions, p.reads
	return e, err
}

// Eval computes the expression. Call it inside Run.Do.
func (e *Expression) Eval(r *Run, s *Scope) Value { return e.eval(r, s) }

// Constant returns the value of an expression that depends on nothing.
func (e *Expression) Constant() (Value, bool) { return e.value, e.fixed }

// Run is one evaluation, with its budget.
type Run struct {
	Now time.Time
	// Variables are JSON values, which are read where no Scope has the name.
	Variables Context
	// Decide, if set, answers decide(). Its values are JSON, and inputs may be nil.
	Decide func(key string, inputs Context) (Value, error)
	// Reason says why the first null that stands for a failure was given.
	Reason string

	spent, depth int
	imported     Context
	patterns     map[string]pattern
}

// abort carries an error from anywhere in a parse or an evaluation to its top.
type abort struct{ err error }

func catch(err *error) {
	if thrown := recover(); thrown != nil {
		a, ok := thrown.(abort)
		if !ok {
			panic(thrown)
		}
		*err = a.err
	}
}

// Do calls f, and returns the error with which the evaluation stopped, if it did.
func (r *Run) Do(f func()) (err error) {
	defer catch(&err)
	f()
	return nil
}

// Stop ends the evaluation; Do returns the error.
func (r *Run) Stop(format string, args ...any) { panic(abort{fmt.Errorf(format, args...)}) }

// Spend takes operations from the budget.
func (r *Run) Spend(operations int) {
	if r.spent += operations; r.spent > Budget {
		r.Stop("it needs more than %d operations; compute the value in a handler", Budget)
	}
}

// Spent returns how much of the budget is used.
func (r *Run) Spent() int { return r.spent }

func (r *Run) spendOn(s string) { r.Spend(1 + len(s)/bytesPerOperation) }

// Null gives null, and notes why.
func (r *Run) Null(format string, args ...any) Value {
	if r.Reason == "" {
		r.Reason = fmt.Sprintf(format, args...)
	}
	return nil
}

// Scope is a chain of names with their values. A nil Scope is empty.
type Scope struct {
	outer *Scope
	name  string
	value Value
	// fields, if set, holds the names in place of name and value.
	fields Context
}

// With returns a scope that also has name.
func (s *Scope) With(name string, value Value) *Scope {
	return &Scope{outer: s, name: name, value: value}
}

// WithAll returns a scope that also has the entries of fields, present and future.
func (s *Scope) WithAll(fields Context) *Scope { return &Scope{outer: s, fields: fields} }

// Lookup finds a name in the scope, or else among the variables.
func (r *Run) Lookup(s *Scope, name string) (Value, bool) {
	for steps := 1; s != nil; s, steps = s.outer, steps+1 {
		if steps%16 == 0 {
			r.Spend(1)
		}
		if value, ok := s.fields[name]; ok {
			return value, true
		} else if s.name == name && s.fields == nil {
			return s.value, true
		}
	}
	if value, ok := r.imported[name]; ok {
		return value, true
	}
	stored, ok := r.Variables[name]
	if !ok {
		return nil, false
	}
	if r.imported == nil {
		r.imported = Context{}
	}
	r.imported[name] = r.Import(stored)
	return r.imported[name], true
}

// Visible returns, as JSON, the variables with the scope's data on top.
func (r *Run) Visible(s *Scope) Context {
	r.Spend(len(r.Variables) / 4)
	visible := Context{}
	add := func(name string, value Value) {
		if _, hidden := visible[name]; !hidden && TypeOf(value) != "function" {
			visible[name] = r.Export(value)
		}
	}
	for ; s != nil; s = s.outer {
		r.Spend(1 + len(s.fields))
		for name, value := range s.fields {
			add(name, value)
		}
		if s.fields == nil {
			add(s.name, s.value)
		}
	}
	for name, value := range r.Variables {
		if _, hidden := visible[name]; !hidden {
			visible[name] = value
		}
	}
	return visible
}

// Function is a value that can be called.
type Function struct {
	Parameters []string
	// Body gets one argument for each parameter.
	Body func(r *Run, args []Value) Value
	// forms are set in place of both for a built-in function.
	forms []form
	name  string
}

// Call applies f. names is nil, or names each argument.
func (r *Run) Call(f *Function, names []string, args []Value) Value {
	if r.depth++; r.depth > maxCallDepth {
		r.Stop("its functions call each other more than %d deep", maxCallDepth)
	}
	defer func() { r.depth-- }()
	r.Spend(1 + len(f.Parameters) + len(names)*len(f.Parameters)/16)
	if f.forms != nil {
		return r.callBuiltin(f, names, args)
	}
	if names != nil {
		placed := make([]Value, len(f.Parameters))
		for i, name := range names {
			at := slices.Index(f.Parameters, name)
			if at < 0 {
				return r.Null("the function has no parameter %q", name)
			}
			placed[at] = args[i]
		}
		args = placed
	}
	if len(args) != len(f.Parameters) {
		return r.Null("the function takes %d arguments, not %d", len(f.Parameters), len(args))
	}
	return f.Body(r, args)
}
