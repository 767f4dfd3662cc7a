// Package sweeper finds and mends instances that nothing else would move again,
// and deletes those that finished long ago.
//
// An engine runs a sweeper by default. [New] makes one that runs alone: it
// needs no handlers. Any number may share a schema.
package sweeper

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
	"github.com/steptable/steptable/internal/text"
)

// useStore is how an engine gives a new sweeper its own store, and so its clock and wake-ups.
type useStore = sealed.Box[func(*store.Store)]

// Sweeper looks after a service's tables. It is safe for concurrent use.
type Sweeper struct {
	useStore

	config Config
	store  *store.Store
	jobs   []job
	// lease is how long a dead replica's sweep waits for another.
	lease time.Duration
}

// New returns a sweeper on your own pool. It does not touch the database.
func New(db *sql.DB, config Config) (*Sweeper, error) {
	// The limit on payloads is the engines' to enforce, so this is the most that they allow.
	own, err := store.New(db, store.Options{Options: pg.Options{Schema: config.Schema, Cipher: crypt.New(config.Keys)}, MaxPayload: 64 << 20, Shards: config.Shards})
	if err != nil {
		return nil, err
	}
	config = config.withDefaults()
	jobs, err := config.jobs()
	if err != nil {
		return nil, err
	}
	s := &Sweeper{config: config, store: own, jobs: jobs, lease: time.Minute}
	s.useStore = sealed.New(func(shared *store.Store) { s.store = shared })
	return s, nil
}

// eachJob yields every job for every schema, with a sweeper for that one.
func (s *Sweeper) eachJob(yield func(*Sweeper, job) bool) {
	for _, j := range s.jobs {
		for _, shard := range s.store.Shards() {
			one := *s
			if one.store = shard; !yield(&one, j) {
				return
			}
		}
	}
}

// Sweep patrols now, and then prunes if there is a retention. It does not use
// up a scheduled slot. With an error, the report says what was done nonetheless.
func (s *Sweeper) Sweep(ctx context.Context) (Report, error) {
	var whole Report
	var errs []error
	for s, j := range s.eachJob {
		report, err := s.perform(ctx, j, false)
		if ctx.Err() == nil && !report.StartedAt.IsZero() {
			err = errors.Join(err, store.Do(ctx, s.store, pg.Write, report.record))
		}
		whole.merge(report)
		errs = append(errs, err)
	}
	return whole, errors.Join(errs...)
}

// DryRun reports what [Sweeper.Sweep] would do. It locks, changes, archives and records nothing.
func (s *Sweeper) DryRun(ctx context.Context) (Report, error) {
	var whole Report
	var errs []error
	for s, j := range s.eachJob {
		report, err := s.perform(ctx, j, true)
		whole.merge(report)
		errs = append(errs, err)
	}
	return whole, errors.Join(errs...)
}

// Recent returns up to limit reports of any replica's sweeps, newest first.
// The last 100 of each [Job] are kept.
func (s *Sweeper) Recent(ctx context.Context, limit int) ([]Report, error) {
	if limit < 1 {
		return nil, text.Invalid("the limit is %d; ask for at least one report", limit)
	}
	stored, err := store.InTx(ctx, s.store, pg.Read, func(tx *store.Tx) ([][]byte, error) {
		return store.Gather(tx, func(tx *store.Tx) ([][]byte, error) { return sweep.SweepReports(tx, limit) })
	})
	if err != nil {
		return nil, err
	}
	reports := make([]Report, len(stored))
	for i, data := range stored {
		if err := json.Unmarshal(data, &reports[i]); err != nil {
			return nil, fmt.Errorf("a report in process_sweep is damaged: %w", err)
		}
	}
	slices.SortStableFunc(reports, func(a, b Report) int { return b.FinishedAt.Compare(a.FinishedAt) })
	return reports[:min(len(reports), limit)], nil
}
