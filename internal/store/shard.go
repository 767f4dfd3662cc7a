package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/shards"
)

// A service with several schemas has a Store for each, a shard, and one above them that New
// returns. That one names a schema with no tables, so a statement that has not been routed fails.
// With one schema there is one Store, and all of the routing below returns it.

// Sharded reports whether the service has several schemas.
func (s *Store) Sharded() bool { return len(s.shards) > 1 }

// Shards returns the stores of all the service's schemas.
func (s *Store) Shards() []*Store { return s.shards }

// Index is the store's place in Shards.
func (s *Store) Index() int { return s.index }

// ForKey returns the shard of a stored business key, or of a schedule's name.
func (s *Store) ForKey(key string) *Store {
	if !s.Sharded() {
		return s
	}
	return s.shards[s.layout.Index(tenant.Of(key), tenant.Plain(key))]
}

// ForID returns the shard of an id that Stamp has made, and some shard for any other text.
func (s *Store) ForID(id string) *Store {
	index, _ := strconv.ParseUint(id[max(0, len(id)-2):], 16, 8) // a malformed id is found nowhere
	return s.shards[int(index)%len(s.shards)]
}

// Stamp returns a UUID whose last byte names this shard, if there are several.
func (s *Store) Stamp(id string) string {
	if !s.Sharded() {
		return id
	}
	return fmt.Sprintf("%s%02x", id[:len(id)-2], s.index)
}

// Within returns the shards that can have something in a scope, which may be nil.
// If key is set, only those that can have it, in any letter case.
func (s *Store) Within(scope *tenant.Scope, key string) []*Store {
	switch {
	case s.layout.By == shards.Key && key != "" && !strings.ContainsFunc(key, func(r rune) bool { return r >= utf8.RuneSelf }):
		return []*Store{s.ForKey(key)}
	case s.layout.By != shards.Tenant || scope == nil || len(scope.Tenants) == 0:
		return s.shards
	}
	var some []*Store
	for _, name := range scope.Tenants {
		some = append(some, s.shards[s.layout.Index(name, "")])
	}
	slices.SortFunc(some, func(a, b *Store) int { return a.index - b.index })
	return slices.Compact(some)
}

// NeedsTenantTogether refuses a feature that orders or matches a tenant's instances in one transaction.
func (s *Store) NeedsTenantTogether(feature string) error {
	if s.layout.By == shards.Key {
		return text.Invalid("%s needs a tenant's instances in one schema, and Config.Shards spreads them by key; spread them by tenant to use it", feature)
	}
	return nil
}

// NeedsOneSchema refuses a feature that has one table for the whole service.
func (s *Store) NeedsOneSchema(feature string) error {
	if s.Sharded() {
		return text.Invalid("%s needs all instances in one schema, and Config.Shards spreads them over %d; give its processes an engine and a schema of their own", feature, len(s.shards))
	}
	return nil
}

// On returns the same transaction for a shard.
func (tx *Tx) On(s *Store) *Tx {
	if s == tx.Store {
		return tx
	}
	other := &Tx{Tx: tx.Tx.On(s.DB), Store: s, event: CommitEvent{Uncommitted: tx.InHost}}
	tx.others = append(tx.others, other)
	return other
}

// ForKey is On for the shard of a key.
func (tx *Tx) ForKey(key string) *Tx { return tx.On(tx.Store.ForKey(key)) }

// ForID is On for the shard of an id.
func (tx *Tx) ForID(id string) *Tx { return tx.On(tx.Store.ForID(id)) }

// Any is On for reading what every shard has a copy of.
func (tx *Tx) Any() *Tx {
	if tx.Store.shards[tx.Store.index] == tx.Store {
		return tx
	}
	some := tx.Store.Within(tx.Scope(), "")
	return tx.On(some[max(0, slices.IndexFunc(some, func(s *Store) bool { return s.Unreachable() == nil }))])
}

// Gather joins what f returns for each shard that the caller's scope reaches.
func Gather[T any](tx *Tx, f func(*Tx) ([]T, error)) ([]T, error) {
	return GatherFrom(tx, tx.Store.Within(tx.Scope(), ""), f)
}

// GatherFrom is Gather for the given shards.
func GatherFrom[T any](tx *Tx, some []*Store, f func(*Tx) ([]T, error)) (all []T, _ error) {
	for _, s := range some {
		part, err := f(tx.On(s))
		if err != nil {
			return nil, err
		}
		all = append(all, part...)
	}
	return all, nil
}

// everywhere changes what every shard has a copy of. f returns the numbers that it gave out, on which they must agree.
func (tx *Tx) everywhere(f func(*Tx) ([]int, error)) (first []int, _ error) {
	for _, s := range tx.Store.shards {
		numbers, err := f(tx.On(s))
		if err != nil {
			return nil, err
		}
		if s.index == 0 {
			first = numbers
		} else if !slices.Equal(numbers, first) {
			return nil, fmt.Errorf("%w: schema %s has other versions than the first; restore all schemas to the same moment", pg.ErrDamaged, s.Schema)
		}
	}
	return first, nil
}

// FromAny is InTx on the first shard that answers, for what every shard has a copy of.
func FromAny[T any](ctx context.Context, s *Store, mode pg.Mode, f func(*Tx) (T, error)) (value T, err error) {
	for _, shard := range s.shards {
		if value, err = InTx(ctx, shard, mode, f); !pg.Lost(err) || ctx.Err() != nil {
			break
		}
	}
	return value, err
}

// ErrDiffers is how the function that Replicate calls inForce says no.
var ErrDiffers = errors.New("it is not in force")

// Replicate runs a write to every shard. If one cannot be reached and inForce finds that the write
// would change nothing, its answer stands instead, so that a service can start while a server is down.
func Replicate[T any](ctx context.Context, s *Store, write, inForce func(*Tx) (T, error)) (T, error) {
	value, err := InTx(ctx, s, pg.Idempotent, write)
	if s.Sharded() && pg.Lost(err) {
		if stored, differs := FromAny(ctx, s, pg.Read, inForce); differs == nil {
			return stored, nil
		}
	}
	return value, err
}

// CheckSchema returns ErrSchema unless the tables are there and new enough. Above several shards, it passes over those that cannot be reached.
func (s *Store) CheckSchema(ctx context.Context) error {
	if s.shards[s.index] == s {
		return s.checkVersion(ctx)
	}
	var lost []error
	for _, shard := range s.shards {
		if err := shard.checkVersion(ctx); pg.Lost(err) {
			lost = append(lost, err)
		} else if err != nil {
			return err
		}
	}
	if len(lost) == len(s.shards) {
		return lost[0]
	}
	return nil
}

// Start creates the instances whose keys have no later generation than origin.After, each in its
// shard. For the others it returns the latest instance of the key.
func (tx *Tx) Start(origin Origin, starts ...Start) ([]Started, error) {
	if !tx.Store.Sharded() {
		return tx.start(origin, starts)
	}
	if err := origin.checkScope(tx.Scope(), starts...); err != nil {
		return nil, err // before any is stored, since a host's transaction cannot take some back
	}
	places := make([][]int, len(tx.Store.shards))
	for i, start := range starts {
		s := tx.Store.ForKey(start.Key)
		if err := s.Unreachable(); err != nil {
			return nil, err
		}
		places[s.index] = append(places[s.index], i)
	}
	results := make([]Started, len(starts))
	for _, s := range tx.Store.shards {
		own := make([]Start, len(places[s.index]))
		for n, i := range places[s.index] {
			own[n] = starts[i]
			own[n].ID = s.Stamp(own[n].ID)
		}
		if len(own) == 0 {
			continue
		}
		started, err := tx.On(s).start(origin, own)
		if err != nil {
			return nil, err
		}
		for n, i := range places[s.index] {
			results[i] = started[n]
		}
	}
	return results, nil
}
