package orchestrator

import (
	"cmp"
	"context"

	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// Scope is what somebody may see and change. In each list, nil allows all and an
// empty list allows nothing. So the zero Scope confines nobody.
type Scope struct {
	// Tenants are names of tenants. "" stands for the instances that have none.
	Tenants []string
	// Processes are names of processes. A child of another process needs its own entry.
	Processes []string
}

// Confine returns a context under which every call of this module, in any package,
// finds only what is in the scope. The rest does not exist: it is [ErrNotFound], and
// no list or count includes it. Confining a context again can only narrow it.
//
// If the scope has one tenant, calls that name no tenant mean that one.
func Confine(ctx context.Context, scope Scope) context.Context {
	return tenant.Confine(ctx, tenant.Scope(scope))
}

// ForTenant returns a handle whose business keys and schedules are that tenant's. Its
// instances pass the tenant on to their children, successors, tasks, outside work and
// events. A name is at most 100 bytes, and is not registered anywhere; "" is no tenant.
func (p *Process[P]) ForTenant(name string) *Process[P] {
	bound := *p
	bound.tenant = name
	return &bound
}

// storedKey checks a business key, and returns it as it is stored for the handle's tenant.
func (p *Process[P]) storedKey(ctx context.Context, key string) (string, error) {
	return p.storedName(ctx, "the business key", key)
}

func (p *Process[P]) storedName(ctx context.Context, what, name string) (string, error) {
	owner := tenant.Default(ctx, p.tenant)
	return tenant.Key(owner, name), cmp.Or(text.CheckName("the process name", p.name), text.CheckName(what, name), tenant.Check(owner))
}
