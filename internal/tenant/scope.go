package tenant

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/steptable/steptable/internal/text"
)

// ErrNotAllowed says that the caller may not do this.
var ErrNotAllowed = errors.New("not allowed")

// PartPattern matches the name of a part of a file's process that runs as a child, and captures that process.
const PartPattern = `^([^/]*)/.*@[0-9a-f]{12}$`

var part = regexp.MustCompile(PartPattern)

// Scope is what a caller may see and change. A nil list allows all, and an empty one nothing.
type Scope struct {
	Tenants, Processes []string
}

type scopeKey struct{}

// Confine returns a context that is held to s, and to any scope that ctx has already.
func Confine(ctx context.Context, s Scope) context.Context {
	if s.Tenants == nil && s.Processes == nil {
		return ctx
	}
	outer := ScopeOf(ctx)
	if outer == nil {
		outer = new(Scope)
	}
	return context.WithValue(ctx, scopeKey{}, &Scope{Intersect(outer.Tenants, s.Tenants), Intersect(outer.Processes, s.Processes)})
}

// Intersect returns what two lists of a Scope both allow.
func Intersect(outer, inner []string) []string {
	if inner == nil {
		return outer
	}
	// A name with NUL or the like matches nothing, and must not fail the statement that it is passed to.
	return slices.DeleteFunc(slices.Clone(inner), func(name string) bool {
		return outer != nil && !slices.Contains(outer, name) || name != "" && text.NameFault(name) != ""
	})
}

// Unconfine is for the engine's own work, which a confined caller has set going.
func Unconfine(ctx context.Context) context.Context {
	if ScopeOf(ctx) == nil {
		return ctx
	}
	return context.WithValue(ctx, scopeKey{}, (*Scope)(nil))
}

// ScopeOf returns what ctx is confined to, or nil.
func ScopeOf(ctx context.Context) *Scope {
	s, _ := ctx.Value(scopeKey{}).(*Scope)
	return s
}

// Default returns the tenant that a call names or, if it names none, the only one that ctx allows.
func Default(ctx context.Context, named string) string {
	if named == "" {
		if s := ScopeOf(ctx); s != nil && len(s.Tenants) == 1 {
			return s.Tenants[0]
		}
	}
	return named
}

// HasTenant reports whether s, which may be nil, allows a tenant.
func (s *Scope) HasTenant(name string) bool {
	return s == nil || s.Tenants == nil || slices.Contains(s.Tenants, name)
}

// HasProcess reports whether s, which may be nil, allows a process.
func (s *Scope) HasProcess(name string) bool {
	if s == nil || s.Processes == nil {
		return true
	}
	return slices.Contains(s.Processes, name) || slices.Contains(s.Processes, part.ReplaceAllString(name, "$1"))
}

// Check refuses to create or remove something of a process, under a stored key, outside s.
func (s *Scope) Check(process, key string) error {
	switch name := Of(key); {
	case !s.HasProcess(process):
		return fmt.Errorf("%w: process %q is not one of yours", ErrNotAllowed, process)
	case s.HasTenant(name):
		return nil
	case name == "":
		return fmt.Errorf("%w: name one of your tenants", ErrNotAllowed)
	default:
		return fmt.Errorf("%w: tenant %q is not one of yours", ErrNotAllowed, name)
	}
}
