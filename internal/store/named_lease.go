package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/pg"
)

// ErrLeaseLost ends the context of work whose named lease could not be renewed.
var ErrLeaseLost = errors.New("its lease ran out, and another replica may have taken over")

// WithNamedLease runs work unless another replica has the named lease, and reports
// whether it did. The lease holds no connection, is renewed while
// work runs, and if it runs out, work's context ends.
func WithNamedLease(ctx context.Context, s *Store, name string, lease time.Duration, work func(context.Context) error) (bool, error) {
	if pg.Prompt(ctx) {
		lease = min(lease, s.IdleTxTimeout) // a lease that a stall keeps us from giving back must not outlast it for long
	}
	holder := NewID()
	take := func(ctx context.Context) (bool, error) {
		return InTx(pg.EndPromptly(ctx), s, pg.Write, func(tx *Tx) (bool, error) {
			n, err := tx.Exec(`
				INSERT INTO {s}.process_turn AS t (name, holder, expires_at) VALUES ($1, $2, {in $3::bigint})
				ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
				WHERE t.holder = excluded.holder OR t.expires_at <= {now}`, name, holder, lease.Microseconds())
			return n == 1, err
		})
	}
	asked := time.Now()
	taken, err := take(ctx)
	if err == nil && !taken {
		return false, nil
	}
	defer func() { // also after an error, which may hide a commit
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = Do(detached, s, pg.Write, func(tx *Tx) error { // or else it expires
			_, err := tx.Exec(`DELETE FROM {s}.process_turn WHERE name = $1 AND holder = $2`, name, holder)
			return err
		})
	}()
	if err != nil {
		return false, err
	}

	held, lose := context.WithCancelCause(ctx)
	expiry := time.AfterFunc(lease-time.Since(asked), func() { lose(ErrLeaseLost) })
	var renewal sync.WaitGroup
	defer func() {
		lose(nil)
		renewal.Wait()
		expiry.Stop()
	}()
	renewal.Go(func() {
		for pg.Pause(held, lease/4) {
			asked := time.Now()
			// Soon enough that a stalled connection can be replaced within the lease.
			bounded, cancel := context.WithTimeout(held, max(lease/3, time.Second))
			taken, err := take(bounded)
			cancel()
			if err == nil && taken {
				expiry.Reset(lease - time.Since(asked))
			} else if err == nil {
				lose(ErrLeaseLost)
			}
		}
	})
	if err = work(held); err != nil && errors.Is(context.Cause(held), ErrLeaseLost) {
		err = ErrLeaseLost
	}
	return true, err
}
