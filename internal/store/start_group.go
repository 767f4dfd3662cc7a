package store

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
)

// Taker is a worker that runs new instances straight from their start, which saves their claim.
type Taker interface {
	// Reserve returns a slot for an instance of this lane, or nil if that should queue.
	Reserve(Lane) Slot
	// Lease is how long its leases last.
	Lease() time.Duration
}

// Slot is a worker's room for one instance. Exactly one of its methods is called.
type Slot interface {
	// Fill hands over an instance whose lease began no earlier than the given time.
	Fill(c *Claimed, leasedAt time.Time)
	Release()
}

// SetTaker offers the instances of StartOne to a worker, or for nil to none.
func (s *Store) SetTaker(t Taker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taker = t
}

func (s *Store) currentTaker() Taker {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.taker
}

type startRequest struct {
	origin Origin
	start  Start
}

func (s *Store) newStartGroup() *group[startRequest, Started] {
	return &group[startRequest, Started]{
		store: s.startTogether,
		together: func(a, b startRequest) bool {
			return a.origin.Version == b.origin.Version && a.origin.Process == b.origin.Process && a.origin.Actor == b.origin.Actor
		},
		size: func(r startRequest) int { return len(r.start.Payload) },
		// One batch uses one of the server's cores. A running worker keeps the others busy.
		split: func() bool { return s.currentTaker() == nil },
	}
}

// StartOne is Tx.Start for a caller's one instance, committed together with those of other callers.
// Of origin it uses the version or process, the actor and the metadata.
func (s *Store) StartOne(ctx context.Context, origin Origin, start Start) (Started, error) {
	// A group runs under no caller's context.
	if err := origin.checkScope(tenant.ScopeOf(ctx), start); err != nil {
		return Started{}, err
	}
	if started, ok := s.starts.do(ctx, startRequest{origin, start}); ok {
		return started, nil
	}
	return InTx(ctx, s, pg.Idempotent, func(tx *Tx) (Started, error) { return pg.First(tx.Start(origin, start)) })
}

func (s *Store) startTogether(ctx context.Context, batch []startRequest) ([]Started, error) {
	origin := Origin{Version: batch[0].origin.Version, Process: batch[0].origin.Process, Actor: batch[0].origin.Actor, lockTimeout: groupLockTimeout}
	taker := s.currentTaker()
	starts, slots := make([]Start, len(batch)), make([]Slot, len(batch))
	for i, r := range batch {
		starts[i] = r.start
		starts[i].metadata = r.origin.Metadata
		if taker != nil && origin.Version != nil && r.start.dueAtOnce() {
			slots[i] = taker.Reserve(Lane{VersionID: origin.Version.VersionID, Priority: r.start.Priority})
		}
		if starts[i].leased = slots[i] != nil; starts[i].leased && origin.leaseToken == "" {
			origin.leaseToken, origin.lease = uuid.NewString(), taker.Lease()
		}
	}
	sent := time.Now()
	all, err := InTx(ctx, s, pg.Request, func(tx *Tx) ([]Started, error) { return tx.Start(origin, starts...) })
	for i, slot := range slots {
		switch {
		case slot == nil:
		case err == nil && all[i].Created:
			slot.Fill(newborn(origin, starts[i], all[i]), sent)
		default:
			slot.Release()
		}
	}
	return all, err
}

// dueAtOnce reports whether nothing but a free worker stands between the start and its first step.
func (s *Start) dueAtOnce() bool { return s.At == 0 && s.Queue == "" }

// newborn is what a claim would read from a row that was stored with its lease.
func newborn(origin Origin, start Start, row Started) *Claimed {
	g := origin.Version.Graph
	state := origin.inheritance.State(g.Start, 0)
	state.Created(row.createdAt)
	return &Claimed{Due: row.createdAt, Instance: Instance{
		ID: row.ID, VersionID: origin.Version.VersionID, Key: start.Key, Generation: row.Generation, Priority: start.Priority,
		Revision: 1, Status: machine.StartStatus(0, row.createdAt), Lease: origin.leaseToken, NextAttempt: row.createdAt.Add(origin.lease),
		Metadata: start.metadata, CreatedAt: row.createdAt, Payload: start.Payload,
		Graph: g, State: machine.Claimed(g, state, row.createdAt), format: origin.inheritance.LowestFormat(g), claimedAt: row.createdAt,
	}}
}
