package partition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

const (
	// spansAhead is how many partitions follow the present one.
	spansAhead = 3
	// maxParts keeps a query, which may lock every partition, within PostgreSQL's default room for locks.
	maxParts = 500
	// smallDefault is the largest default partition that is read while the log is locked.
	smallDefault = 1 << 20

	// boundCheck proves the range of a large default partition. Its name is what a start
	// would report if a crash left it there, and no sweeper came before its end.
	boundCheck = "unfinished_run_steptable_partition_log"
	// minMargin is the least time from adding boundCheck to its end. A larger table gets a second for each slowRead bytes.
	minMargin = 15 * time.Minute
	slowRead  = 5 << 20
	// maxSkew is how far in the future an id in a large default partition may be.
	maxSkew = 7 * 24 * time.Hour
)

// Extend makes the partitions that are missing, up to a few spans from now. It reports whether the log is partitioned.
func Extend(ctx context.Context, s *store.Store) (bool, error) {
	l, err := currentLayout(ctx, s)
	if err != nil || !l.partitioned || l.hasDefault && !l.bounded && len(l.missing(s.Clock.Now().Std())) == 0 {
		return l.partitioned, err
	}
	if l.distributed {
		return true, nil // the default partition takes the rows, as a plain log would
	}
	switch _, err = extend(ctx, s); {
	case errors.Is(err, errNotOwner) && l.bounded:
		err = fmt.Errorf("%w; run `steptable partition-log` as that role now: it was interrupted, and has left a check that will refuse starts", errNotOwner)
	case errors.Is(err, errNotOwner):
		err = fmt.Errorf("%w; run a sweeper as that role. Until then, new history is deleted row by row", errNotOwner)
	}
	return true, err
}

// extend reports false if another replica is at it.
func extend(ctx context.Context, s *store.Store) (bool, error) {
	return store.WithNamedLease(ctx, s, "add partitions", leaseTime, func(ctx context.Context) error {
		if err := unbound(ctx, s); err != nil {
			return err
		}
		if err := closeDefault(ctx, s); err != nil {
			// Even if the caller has gone: the check must not stay.
			detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
			defer cancel()
			return errors.Join(err, unbound(detached, s))
		}
		return alter(ctx, s, func(_ *store.Tx, next *script) error { return next.fill(s.Clock.Now().Std()) })
	})
}

// missing returns one partition for each gap in the past, and one for each span to come.
func (l layout) missing(now time.Time) (parts []part) {
	present := l.floor(now)
	for _, gap := range l.gaps(idAt(present.Add((1 + spansAhead) * l.span))) {
		for from := gap.From; from < gap.To; from = parts[len(parts)-1].To {
			if from < idAt(present) {
				parts = append(parts, newPart(idRange{from, min(gap.To, idAt(present))}, false))
			} else {
				parts = append(parts, newPart(idRange{from, min(gap.To, idAt(l.floor(timeOf(from)).Add(l.span)))}, true))
			}
		}
	}
	return parts
}

// fill adds the missing partitions, and shares the rows of a small default partition among them and a new one.
func (s *script) fill(now time.Time) error {
	parts := s.missing(now)
	switch {
	case len(parts) == 0 && s.hasDefault:
		return nil
	case len(s.parts) >= maxParts:
		return fmt.Errorf("%w: process_step_log has %d partitions, and gets no more until some are dropped; set a retention, or choose a longer span", machine.ErrRefused, len(s.parts))
	}
	const nextDefault = logTable + "_other"
	s.create(nextDefault)
	for _, p := range parts {
		if s.create(p.name); p.disposable {
			s.comment(p.name, disposableComment)
		}
	}
	if s.hasDefault {
		s.lock(defaultTable)
		rest := "true"
		for _, p := range parts {
			own := fmt.Sprintf("instance_id >= '%s' AND instance_id < '%s'", p.From, p.To)
			s.add("INSERT INTO %s SELECT * FROM %s WHERE %s", s.table(p.name), s.table(defaultTable), own)
			rest += " AND NOT (" + own + ")"
		}
		s.add("INSERT INTO %s SELECT * FROM %s WHERE %s", s.table(nextDefault), s.table(defaultTable), rest)
		s.add("DROP TABLE %s", s.table(defaultTable))
	} else {
		s.lock()
	}
	for _, p := range parts {
		s.attach(p.name, p.boundSQL())
	}
	s.rename(nextDefault, defaultTable)
	s.attach(defaultTable, "DEFAULT")
	return nil
}

// closeDefault gives a large default partition a range of its own, which ends a
// little in the future. Its rows are checked against that while others use them.
func closeDefault(ctx context.Context, s *store.Store) error {
	closed, err := store.InTx(ctx, s, pg.Write, func(tx *store.Tx) (*idRange, error) { return rangeOfDefault(tx, s.Clock.Now().Std()) })
	if err != nil || closed == nil {
		return err
	}
	err = alter(ctx, s, func(_ *store.Tx, next *script) error {
		next.lock(defaultTable)
		next.add("ALTER TABLE %s ADD CONSTRAINT %s %s NOT VALID", next.table(defaultTable), boundCheck, closed.checkSQL())
		return nil
	})
	if err == nil {
		err = validate(ctx, s, max(timeOf(closed.To).Sub(s.Clock.Now().Std()), minMargin)/2)
	}
	if err != nil {
		return err
	}
	return alter(ctx, s, func(_ *store.Tx, next *script) error {
		const nextDefault = logTable + "_other"
		p := newPart(*closed, false)
		next.create(nextDefault)
		next.lock(defaultTable)
		// This fails at once if another replica has removed the check.
		next.add("ALTER TABLE %s VALIDATE CONSTRAINT %s", next.table(defaultTable), boundCheck)
		next.add("ALTER TABLE %s DETACH PARTITION %s", next.table(logTable), next.table(defaultTable))
		next.rename(defaultTable, p.name)
		next.attach(p.name, p.boundSQL())
		next.add("ALTER TABLE %s DROP CONSTRAINT %s", next.table(p.name), boundCheck)
		next.rename(nextDefault, defaultTable)
		next.attach(defaultTable, "DEFAULT")
		return nil
	})
}

// rangeOfDefault returns a range that holds all rows of the default partition, or nil if that is small.
func rangeOfDefault(tx *store.Tx, now time.Time) (*idRange, error) {
	l, err := readLayout(tx)
	if err != nil || l.defaultBytes <= smallDefault || len(l.parts) >= maxParts {
		return nil, err
	}
	if err := becomeOwner(tx); err != nil {
		return nil, err
	}
	held, err := pg.Get[struct{ First, Last string }](tx, `
		SELECT coalesce((SELECT instance_id FROM {s}.process_step_log_default ORDER BY 1 LIMIT 1), $1) AS first,
			coalesce((SELECT instance_id FROM {s}.process_step_log_default ORDER BY 1 DESC LIMIT 1), $1) AS last`, l.gaps(lastID)[0].From)
	if err == nil {
		err = checkSkew(held.Last, now)
	}
	if err != nil {
		return nil, err
	}
	end := now.Add(max(l.span, minMargin, time.Duration(l.defaultBytes/slowRead)*time.Second))
	if last := timeOf(held.Last); last.After(end) {
		end = last
	}
	for _, gap := range l.gaps(idAt(l.floor(end).Add(l.span))) {
		if gap.has(held.First) && gap.has(held.Last) {
			return &gap, nil
		}
	}
	return nil, fmt.Errorf("%w: %s has rows of several missing ranges; no partitions can be added until retention has deleted the earlier ones",
		machine.ErrRefused, defaultTable)
}

// checkSkew refuses an id that would stretch one partition far into the future.
func checkSkew(id string, now time.Time) error {
	if timeOf(id).After(now.Add(maxSkew)) {
		return fmt.Errorf("%w: the id of instance %s is from %s, as when a host's clock is wrong; no partitions can be added until retention has deleted it",
			machine.ErrRefused, id, timeOf(id).Format(time.DateOnly))
	}
	return nil
}

// validate reads the whole default partition, under a lock that holds up no query.
func validate(ctx context.Context, s *store.Store, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(pg.AllowLong(ctx), limit+time.Minute)
	defer cancel()
	return store.Do(ctx, s, pg.Idempotent, func(tx *store.Tx) error {
		if err := becomeOwner(tx); err != nil {
			return err
		}
		return tx.ExecScript(fmt.Sprintf("SET LOCAL statement_timeout = %d; ALTER TABLE %s.%s VALIDATE CONSTRAINT %s",
			min(limit, 24*time.Hour).Milliseconds(), s.Schema, defaultTable, boundCheck))
	})
}

// unbound removes the check that an interrupted closeDefault has left. The server may still be validating it.
func unbound(ctx context.Context, s *store.Store) error {
	err := store.Do(ctx, s, pg.Write, func(tx *store.Tx) error {
		_, err := tx.Exec(`
			SELECT pg_cancel_backend(pid) FROM pg_stat_activity
			WHERE datname = current_database() AND usename = session_user AND state = 'active' AND query LIKE 'SET LOCAL%' AND strpos(query, $1) > 0`,
			fmt.Sprintf(" %s.%s VALIDATE CONSTRAINT %s", s.Schema, defaultTable, boundCheck))
		return err
	})
	if err != nil {
		return err
	}
	return alter(ctx, s, func(_ *store.Tx, next *script) error {
		if next.bounded {
			next.lock(defaultTable)
			next.add("ALTER TABLE %s DROP CONSTRAINT %s", next.table(defaultTable), boundCheck)
		}
		return nil
	})
}
