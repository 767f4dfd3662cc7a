package sweeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/internal/schedule/cronspec"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/shards"
)

// Config is a sweeper's settings. The zero value is fit for production, and deletes nothing.
type Config struct {
	// Schema holds the tables. The default is the engine's, or "steptable".
	Schema string
	// Shards is the engines' layout, for a sweeper that runs alone.
	Shards shards.Layout
	// Logger gets a line for each scheduled sweep that finds something. The
	// default is the engine's, or slog.Default().
	Logger *slog.Logger
	// Keys are the engines' encryption keys, for a sweeper that runs alone.
	Keys encryption.Keys

	// Schedule is the cron expression for the patrol, which reads every live
	// instance. The default is every five minutes.
	Schedule string
	// PruneSchedule is the cron expression for pruning. The default is "@hourly".
	PruneSchedule string
	// TimeZone is the IANA zone of both expressions. The default is UTC.
	TimeZone string

	// Grace is how long workers have to deal with an expired lease, a message or
	// an ended parent before the sweeper does. The default is one minute.
	Grace time.Duration
	// StuckAfter is how long an automatic step may go on retrying, in a process
	// that sets no limit of its own. The default is 72 hours; negative is for ever.
	StuckAfter time.Duration
	// UntouchedAfter is how long a task may be left alone before it is reported.
	// The default is 24 hours; negative is for ever.
	UntouchedAfter time.Duration

	// Retention is how long finished instances are kept; zero is for ever.
	// Deleting an instance frees its business key, so make it longer than any
	// caller may take to repeat a start or a signal.
	Retention time.Duration
	// Archive, if set, is given expired instances, up to 100 at a time. No part
	// of a tree is deleted until Archive has returned nil for all of it. After an
	// interruption it may be given the same copy of an ID and Revision again.
	Archive func(ctx context.Context, instances []Archived) error
	// ArchiveSignals is the same for signals by label that expired with no
	// recipient. If only Archive is set, those are never deleted.
	ArchiveSignals func(ctx context.Context, signals []ExpiredSignal) error

	// BatchSize is how many instances one transaction touches. The default is 500.
	BatchSize int
}

func (c Config) withDefaults() Config {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Schedule, c.PruneSchedule = cmp.Or(c.Schedule, "*/5 * * * *"), cmp.Or(c.PruneSchedule, "@hourly")
	c.Grace, c.StuckAfter, c.BatchSize = cmp.Or(c.Grace, time.Minute), cmp.Or(c.StuckAfter, 72*time.Hour), cmp.Or(c.BatchSize, 500)
	c.UntouchedAfter = cmp.Or(c.UntouchedAfter, 24*time.Hour)
	return c
}

// jobs checks the settings and returns the jobs that they call for.
func (c Config) jobs() ([]job, error) {
	var errs []error
	require := func(ok bool, rule string) {
		if !ok {
			errs = append(errs, text.Invalid("sweeper.Config.%s", rule))
		}
	}
	parse := func(field, expression string) cronspec.Spec {
		spec, err := cronspec.Parse(expression, c.TimeZone)
		if err != nil {
			errs = append(errs, fmt.Errorf("sweeper.Config.%s: %w", field, err))
		}
		return spec
	}
	require(c.Grace > 0, "Grace must be positive, or zero for the default")
	require(c.Retention >= 0, "Retention must be positive, or zero to keep everything")
	require(c.Archive == nil && c.ArchiveSignals == nil || c.Retention != 0, "Archive would never be called; set Retention too")
	require(c.BatchSize > 0 && c.BatchSize <= 10_000, "BatchSize must be from 1 to 10,000, or zero for the default")
	jobs := []job{{Patrol, parse("Schedule", c.Schedule), patrolDuties}}
	if spec := parse("PruneSchedule", c.PruneSchedule); c.Retention > 0 {
		jobs = append(jobs, job{Prune, spec, pruneDuties})
	}
	return jobs, errors.Join(errs...)
}
