package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/privacy"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// OutcomeErased is the one entry that an erased instance keeps: who erased it, and why.
const OutcomeErased Outcome = privacy.LogErased

// Erasure asks for all data under a business key to be removed.
type Erasure struct {
	// BusinessKey is matched exactly. A child's key stands for its root's.
	BusinessKey string `json:"business_key,omitempty"`
	// Tenant is whose key it is. The default is none, or the only one that the context allows.
	Tenant string `json:"tenant,omitempty"`
	// Process narrows it to one process, and those that the key was handed over from or to.
	Process string `json:"process,omitempty"`
	// DryRun changes nothing, and reports what would go.
	DryRun bool `json:"dry_run,omitempty"`
	// Actor and Reason are kept, so name a ticket and not the person. A dry run needs neither.
	Actor  string `json:"actor"`
	Reason string `json:"reason"`
}

// Erased is what an erasure removed, or would remove.
type Erased struct {
	Keys []ErasedKey `json:"keys"`
	// Instances counts their generations and children. It is 0 if all had been erased before.
	Instances int `json:"instances"`
}

// ErasedKey is a business key that stays taken.
type ErasedKey struct {
	Process     string `json:"process"`
	BusinessKey string `json:"business_key"`
	Tenant      string `json:"tenant,omitempty"`
}

// Erase removes the data of every generation of a key, with all their children, in
// short transactions. It cannot be undone. The latest generation stays as an empty
// instance, so the key does not start again, with one history entry of [OutcomeErased].
//
// It returns [ErrRefused] if any of them is live, and [ErrNotFound] if there is
// none. It is safe to call again. If it is interrupted, the sweeper finishes it.
func (e *Engine) Erase(ctx context.Context, erasure Erasure) (Erased, error) {
	by, err := operator(erasure.Actor, erasure.Reason)
	if err != nil && !erasure.DryRun {
		return Erased{}, err
	}
	erasure.Tenant = tenant.Default(ctx, erasure.Tenant)
	if err := erasure.check(); err != nil {
		return Erased{}, err
	}
	subjects, err := store.InTx(ctx, e.store, pg.Write, erasure.subjects)
	if err != nil {
		return Erased{}, err
	}
	var erased Erased
	// All are looked at first, so that a live one leaves the others whole too.
	for some := range slices.Chunk(subjects, defaultBatch) {
		n, err := store.InTx(ctx, e.store, pg.Write, func(tx *store.Tx) (int, error) { return privacy.Survey(tx, some...) })
		if err != nil {
			return Erased{}, err
		}
		erased.Instances += n
	}
	for _, s := range subjects {
		erased.Keys = append(erased.Keys, ErasedKey{s.Process, tenant.Plain(s.Key), tenant.Of(s.Key)})
	}
	if erasure.DryRun {
		return erased, nil
	}
	return erased, privacy.Erase(ctx, e.store, subjects, by)
}

func (r *Erasure) check() error {
	if r.Process != "" {
		if err := text.CheckName("the process name", r.Process); err != nil {
			return err
		}
	}
	return cmp.Or(tenant.Check(r.Tenant), text.CheckName("the business key", r.BusinessKey))
}

func (r *Erasure) subjects(tx *store.Tx) ([]privacy.Subject, error) {
	key := tenant.Key(r.Tenant, r.BusinessKey)
	subjects, err := privacy.ByKey(tx, r.Process, key)
	if err == nil && len(subjects) == 0 {
		err = fmt.Errorf("instance %s: %w; check the key's letter case, its tenant and its process", tenant.Quote(key), ErrNotFound)
	}
	return subjects, err
}

// Encrypt rewrites, with the first of [Config.Keys], all that is stored in the
// clear or under another key, and returns how many rows that was. It works in
// short transactions beside running replicas. Once it has returned nil, the tables
// need no other key. After an error, calling it again does the rest.
//
// progress, which may be nil, is told the number so far.
func (e *Engine) Encrypt(ctx context.Context, progress func(rows int)) (rows int, err error) {
	switch {
	case e.store.Cipher == nil:
		return 0, text.Invalid("there is no key to encrypt with; set Config.Keys")
	case tenant.ScopeOf(ctx) != nil:
		return 0, fmt.Errorf("%w: encrypting covers all tenants and processes", ErrNotAllowed)
	}
	if err := e.store.CheckSchema(ctx); err != nil {
		return 0, err
	}
	err = privacy.Encrypt(ctx, e.store, func(n int) {
		if rows += n; progress != nil {
			progress(rows)
		}
	})
	return rows, err
}
