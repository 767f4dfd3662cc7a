package orchestratortest

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/schedule"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/worker"
)

// Now reads the kit's clock, in UTC. Give it to handlers that need the time.
func (k *Kit) Now() time.Time { return k.clock.Now().Std() }

// Advance moves the clock on by d. It stops at each timer, retry and slot of a
// schedule on the way, and runs what is due at that time.
func (k *Kit) Advance(d time.Duration) {
	k.t.Helper()
	k.AdvanceTo(k.Now().Add(d))
}

// AdvanceTo is [Kit.Advance] up to and including a time.
func (k *Kit) AdvanceTo(at time.Time) {
	k.t.Helper()
	end := machine.TimeOf(at)
	if end < k.clock.Now() && k.interrupter == nil {
		k.t.Fatalf("orchestratortest: the clock is at %v and cannot go back to %v", k.Now(), at)
	}
	for next := k.settle().first(); next != 0 && next <= end; next = k.settle().first() {
		k.setClock(next)
	}
	k.setClock(max(end, k.clock.Now()))
}

// Outage moves the clock on by d while no worker runs. Use [Process.Handle] for
// what happens meanwhile, and [Kit.Settle] to bring the workers back.
func (k *Kit) Outage(d time.Duration) {
	k.t.Helper()
	if d < 0 {
		k.t.Fatalf("orchestratortest: the clock cannot go back by %v", -d)
	}
	k.setClock(k.clock.Now().Add(d))
}

// Settle runs everything that is due, and whatever that makes due, without
// moving the clock. The kit's other methods call it themselves.
func (k *Kit) Settle() {
	k.t.Helper()
	k.settle()
}

func (k *Kit) setClock(now machine.Time) {
	k.clock.Freeze(now)
	for _, engine := range k.engines {
		sealed.Open(engine).Store.Clock.Freeze(now)
	}
}

// ahead is when an instance is next due, and when a schedule is. Zero is never.
type ahead struct{ due, slot machine.Time }

func (a ahead) first() machine.Time {
	if a.due == 0 || a.slot != 0 && a.slot < a.due {
		return a.slot
	}
	return a.due
}

func (k *Kit) settle() ahead {
	k.t.Helper()
	ctx, s := k.t.Context(), k.worker().Store
	for {
		if k.faults.awaitCrashed() {
			k.check(store.Do(ctx, s, pg.Write, (*store.Tx).ExpireLeases))
		}
		k.check(k.worker().ReviewLimits(ctx))
		k.check(k.worker().RecheckSignals(ctx, s))
		agenda, err := store.InTx(ctx, s, pg.Write, (*store.Tx).Agenda)
		k.check(err)
		switch {
		case agenda.Mail:
			k.check(k.deliver())
		case len(agenda.Due) > 0:
			k.check(k.drive(agenda.Due))
		case k.recheck(agenda.Held) || k.interruptWaits():
		default:
			fired, err := schedule.Fire(ctx, s)
			if k.check(err); fired.Started == 0 {
				return ahead{agenda.Next, fired.Next}
			}
		}
	}
}

// recheck lets instances go on whose relatives have caught up, and reports whether any did.
func (k *Kit) recheck(held []string) (moved bool) {
	for _, id := range held {
		w, err := store.Change(k.t.Context(), k.worker().Store, id, func(l *store.Locked) (*store.Write, error) { return l.Plan() })
		k.check(err)
		moved = moved || w.After.State.Recheck == 0 || len(w.Log) > 0
	}
	return moved
}

func (k *Kit) interruptWaits() bool {
	if k.interrupter == nil {
		return false
	}
	interrupted, err := k.interrupter.atWaits(k.t.Context())
	k.check(err)
	return interrupted
}

func (k *Kit) deliver() error {
	delivered, err := worker.Deliver(k.t.Context(), k.worker().Store)
	for id, failure := range delivered.Failed {
		err = errors.Join(err, fmt.Errorf("deliver the messages of instance %s: %w", id, failure))
	}
	return err
}

// drive runs the instances in turn, up to the first that crashes.
func (k *Kit) drive(due []store.Record) error {
	ctx, w := k.t.Context(), k.worker()
	for _, r := range due {
		if err := k.checkServed(r); err != nil {
			return err
		}
		if err := w.Drive(ctx, r.Process, r.Key, r.ID); errors.Is(err, handler.ErrCrash) {
			return nil
		} else if err != nil {
			return fmt.Errorf("run %q of process %q: %w", r.Key, r.Process, err)
		}
	}
	return nil
}

// checkServed refuses an instance that, in production, no worker would claim.
func (k *Kit) checkServed(r store.Record) error {
	w, id := k.worker(), store.VersionID{Process: r.Process, Number: r.Version}
	if own := w.OwnVersion(r.Process); own != nil && own.VersionID == id {
		return nil
	}
	version, err := store.InTx(k.t.Context(), w.Store, pg.Read, func(tx *store.Tx) (*store.Version, error) { return tx.Version(id) })
	if err != nil {
		return err
	}
	if missing := w.Missing(version); len(missing) > 0 {
		return fmt.Errorf("%q is due on version %d of process %q, but the engine lacks %s; register the process, and keep removed steps under Retired",
			r.Key, r.Version, r.Process, strings.Join(missing, ", "))
	}
	return nil
}
