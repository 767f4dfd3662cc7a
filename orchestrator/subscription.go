package orchestrator

import (
	"context"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

const (
	eventPage = 200
	// maxHeldBack bounds the memory for failing instances. Any more are tried on every pass.
	maxHeldBack = 10_000
)

// Event is one entry of an instance's history, on its way to a subscriber.
// InstanceID and Seq together identify it.
type Event struct {
	InstanceID  string `json:"instance_id"`
	Process     string `json:"process"`
	BusinessKey string `json:"business_key"`
	Tenant      string `json:"tenant,omitempty"`
	ParentID    string `json:"parent_id,omitempty"`
	Entry
}

// Subscription is a named, durable queue of events.
type Subscription struct {
	engine *Engine
	name   string
}

// Subscribe makes sure that the named subscriber exists. From then until
// [Engine.Unsubscribe], every history entry of every instance queues for it,
// whether or not it is running, and no instance is pruned before it has caught up.
func (e *Engine) Subscribe(ctx context.Context, name string) (*Subscription, error) {
	if err := text.CheckName("the subscriber's name", name); err != nil {
		return nil, err
	}
	s := &Subscription{e, name}
	return store.Replicate(ctx, e.store, func(tx *store.Tx) (*Subscription, error) { return s, tx.Subscribe(name) }, func(tx *store.Tx) (*Subscription, error) {
		_, err := tx.LastQueued(name)
		return s, err
	})
}

// Unsubscribe removes a subscriber, if it exists, and drops the events that it has not handled.
func (e *Engine) Unsubscribe(ctx context.Context, name string) error {
	err := text.CheckName("the subscriber's name", name)
	for more := err == nil; more; more = more && err == nil {
		more, err = store.InTx(ctx, e.store, pg.Idempotent, func(tx *store.Tx) (bool, error) { return tx.Unsubscribe(name, 10_000) })
	}
	return err
}

// Run calls handle for each event, one at a time, at least once, and in order
// for each instance. If handle returns an error or panics, that event is tried
// again later and holds back only its own instance.
//
// Every replica may call Run: one handles the events and the others stand by.
// It returns nil when ctx ends, and [ErrNotFound] once the subscriber is removed.
// It waits out an outage of the database, and the engine need not be running.
func (s *Subscription) Run(ctx context.Context, handle func(context.Context, Event) error) error {
	if handle == nil {
		return text.Invalid("subscriber %q has a nil handler", s.name)
	}
	if tenant.ScopeOf(ctx) != nil {
		return fmt.Errorf("%w: a subscriber gets the events of all tenants and processes", ErrNotAllowed)
	}
	w := s.engine.worker
	for ctx.Err() == nil {
		_, err := store.WithNamedLease(ctx, w.Store.Shards()[0], "subscriber "+s.name, max(w.Config.Lease, time.Second), func(ctx context.Context) error {
			return (&consumer{Subscription: s, handle: handle, heldBack: map[string]holdBack{}}).run(ctx)
		})
		if err != nil && ctx.Err() == nil {
			if !store.IsTransient(err) {
				return err
			}
			w.Config.Logger.WarnContext(ctx, "steptable: cannot read events; trying again", "subscriber", s.name, "error", err)
		}
		pg.Pause(ctx, 10*w.Config.PollInterval)
	}
	return nil
}

// consumer is one turn at a subscription.
type consumer struct {
	*Subscription
	handle   func(context.Context, Event) error
	heldBack map[string]holdBack
}

type holdBack struct {
	until    time.Time
	delay    time.Duration
	failures int
}

func (c *consumer) run(ctx context.Context) error {
	for {
		handled := 0
		for _, shard := range c.engine.store.Shards() {
			n, err := c.pass(ctx, shard)
			// The events of a shard that cannot be reached keep, and hold up no others.
			if handled += n; err != nil && (!shard.Sharded() || !pg.Lost(err) || ctx.Err() != nil) {
				return err
			}
		}
		if handled == 0 && !pg.Pause(ctx, c.engine.worker.Config.PollInterval) {
			return ctx.Err()
		}
	}
}

// pass goes once through the instances that have events now. New ones wait for
// the next pass, so that a steady stream of them cannot starve the old.
func (c *consumer) pass(ctx context.Context, db *store.Store) (handled int, _ error) {
	name := c.name
	prompt := pg.EndPromptly(ctx)
	end, err := store.InTx(prompt, db, pg.Write, func(tx *store.Tx) (string, error) { return tx.LastQueued(name) })
	for last := store.FirstID; err == nil && last != end; {
		after := last
		events, err := store.InTx(prompt, db, pg.Write, func(tx *store.Tx) ([]store.Event, error) { return tx.Events(name, after, end, eventPage) })
		if err != nil || len(events) == 0 {
			return handled, err
		}
		done := c.deliver(ctx, events)
		if err := c.acknowledge(ctx, db, done); err != nil {
			return handled, err
		}
		handled, last = handled+len(done), events[len(events)-1].InstanceID
	}
	return handled, err
}

// deliver returns the events that were handled.
func (c *consumer) deliver(ctx context.Context, events []store.Event) (done []store.Event) {
	w := c.engine.worker
	blocked, failures := "", 0
	for _, event := range events {
		id := event.InstanceID
		hold := c.heldBack[id]
		if ctx.Err() != nil || id == blocked || time.Now().Before(hold.until) {
			blocked = id
			continue
		}
		err := c.call(ctx, event)
		if err == nil {
			delete(c.heldBack, id)
			done = append(done, event)
			continue
		}
		if blocked = id; hold.delay != 0 || len(c.heldBack) < maxHeldBack {
			delay := min(max(2*hold.delay, w.Config.PollInterval), time.Minute)
			c.heldBack[id] = holdBack{time.Now().Add(delay), delay, hold.failures + 1}
		}
		if failures++; failures == 1 && ctx.Err() == nil {
			w.Config.Logger.WarnContext(ctx, "steptable: a subscriber failed and will get the event again", "subscriber", c.name, "instance_id", id, "seq", event.Seq, "attempt", hold.failures+1, "error", err)
		}
	}
	if failures > 1 && len(done) == 0 {
		pg.Pause(ctx, w.Config.PollInterval) // it looks like an outage on the subscriber's side
	}
	return done
}

func (c *consumer) call(ctx context.Context, event store.Event) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	if event.Err != nil {
		return event.Err
	}
	entry, _ := entryOf(event.LogRow) // damage costs the entry only its Changes
	return c.handle(ctx, Event{
		InstanceID: event.InstanceID, Process: event.Process, BusinessKey: tenant.Plain(event.Key), Tenant: tenant.Of(event.Key), ParentID: event.ParentID, Entry: entry,
	})
}

// acknowledge outlives ctx for a moment, so that a clean shutdown repeats nothing.
func (c *consumer) acknowledge(ctx context.Context, db *store.Store, done []store.Event) error {
	if len(done) == 0 {
		return nil
	}
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		pg.Pause(lasting, 2*time.Second)
		cancel()
	})()
	name := c.name
	return store.Do(pg.EndPromptly(lasting), db, pg.Write, func(tx *store.Tx) error { return tx.Acknowledge(name, done) })
}
