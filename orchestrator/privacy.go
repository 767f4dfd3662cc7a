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

// Erasure asks for all data under a business key, or under the keys that have a label, to be removed.
type Erasure struct {
	// BusinessKey is matched exactly. A child's key stands for its root's.
	BusinessKey string `json:"business_key,omitempty"`
	// LabelName and LabelValue, in its place, choose instances as in a [Filter]. Signals
	// that were sent to that label and have reached nobody are removed too.
	LabelName  string `json:"label_name,omitempty"`
	LabelValue string `json:"label_value,omitempty"`
	// Tenant is whose data it is. The default is none, or the only one that the context allows.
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
	// Signals counts the signals to the label that had reached nobody.
	Signals int `json:"signals,omitempty"`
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
	found, err := store.InTx(ctx, e.store, pg.Write, erasure.find)
	if err != nil {
		return Erased{}, err
	}
	erased := Erased{Keys: []ErasedKey{}}
	// All are looked at first, so that a live one leaves the others whole too.
	for _, part := range found {
		for some := range slices.Chunk(part.subjects, defaultBatch) {
			n, err := store.InTx(ctx, part.shard, pg.Write, func(tx *store.Tx) (int, error) { return privacy.Survey(tx, some...) })
			if err != nil {
				return Erased{}, err
			}
			erased.Instances += n
		}
		for _, s := range part.subjects {
			erased.Keys = append(erased.Keys, ErasedKey{s.Process, tenant.Plain(s.Key), tenant.Of(s.Key)})
		}
		erased.Signals += len(part.signals)
	}
	for i := 0; i < len(found) && !erasure.DryRun && err == nil; i++ {
		if err = privacy.DeleteSignals(ctx, found[i].shard, found[i].signals); err == nil {
			err = privacy.Erase(ctx, found[i].shard, found[i].subjects, by)
		}
	}
	return erased, err
}

func (r *Erasure) check() error {
	for what, name := range map[string]string{"the process name": r.Process, "the label's name": r.LabelName, "the business key": r.BusinessKey} {
		if name != "" && text.NameFault(name) != "" {
			return text.CheckName(what, name)
		}
	}
	if byLabel := r.LabelName+r.LabelValue != ""; byLabel == (r.BusinessKey != "") {
		return text.Invalid("an erasure takes either a business key or a label's value")
	} else if r.LabelValue = text.TrimPasted(r.LabelValue); byLabel {
		return cmp.Or(tenant.Check(r.Tenant), checkLabelValue(r.LabelValue))
	}
	return tenant.Check(r.Tenant)
}

// erasable is what an erasure has found in one shard.
type erasable struct {
	shard    *store.Store
	subjects []privacy.Subject
	signals  []int64
}

func (r *Erasure) find(tx *store.Tx) ([]erasable, error) {
	if r.BusinessKey != "" {
		key := tenant.Key(r.Tenant, r.BusinessKey)
		subjects, err := privacy.ByKey(tx.ForKey(key), r.Process, key)
		if err == nil && len(subjects) == 0 {
			err = fmt.Errorf("instance %s: %w; check the key's letter case, its tenant and its process", tenant.Quote(key), ErrNotFound)
		}
		return []erasable{{shard: tx.Store.ForKey(key), subjects: subjects}}, err
	}
	label := privacy.Label{Tenant: r.Tenant, Process: r.Process, Name: r.LabelName, Value: r.LabelValue}
	found, err := store.GatherFrom(tx, tx.Store.Within(&tenant.Scope{Tenants: []string{r.Tenant}}, ""), func(tx *store.Tx) (_ []erasable, err error) {
		part := erasable{shard: tx.Store}
		if part.subjects, err = label.Subjects(tx); err == nil {
			part.signals, err = label.Signals(tx)
		}
		if len(part.subjects)+len(part.signals) == 0 {
			return nil, err
		}
		return []erasable{part}, err
	})
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("an instance with that label: %w; name its tenant, if it has one. An erased instance has no labels", ErrNotFound)
	}
	return found, err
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
	for _, shard := range e.store.Shards() {
		if err := privacy.Encrypt(ctx, shard, func(n int) {
			if rows += n; progress != nil {
				progress(rows)
			}
		}); err != nil {
			return rows, err
		}
	}
	return rows, nil
}
