package sweeper

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/privacy"
	"github.com/steptable/steptable/internal/schedule/cronspec"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// A duty is one part of a sweep. It works through batch, notes what it finds
// with found, and changes nothing in a dry run. Its failure does not stop the others.
type duty struct {
	name string
	do   func(*pass, context.Context) error
}

var (
	patrolDuties = []duty{
		{"deliver messages", (*pass).deliverMail},
		{"examine live instances", (*pass).examineLive},
		{"examine tasks", (*pass).examineTasks},
		{"examine queues", (*pass).examineQueues},
		{"examine kept signals", (*pass).examineSignals},
		{"look for unserved versions", (*pass).reportUnserved},
		{"finish erasures", (*pass).finishErasures},
		{"add partitions", (*pass).addPartitions},
	}
	pruneDuties = []duty{
		{"prune instances", (*pass).pruneWithPartitions},
		{"prune signals", (*pass).pruneSignals},
		{"remove versions", (*pass).removeVersions},
	}
)

type job struct {
	name   Job
	slots  cronspec.Spec
	duties []duty
}

// pass is one run of a job.
type pass struct {
	*Sweeper
	dryRun bool
	report Report
	listed map[Kind]int
	// live counts the instances that examineLive saw.
	live map[store.VersionID]int
	// partitioned says that the log is. It is known only to a pruning.
	partitioned bool
}

// perform runs a job's duties. The report has no StartedAt if it could not begin.
func (s *Sweeper) perform(ctx context.Context, j job, dryRun bool) (Report, error) {
	if tenant.ScopeOf(ctx) != nil {
		return Report{}, fmt.Errorf("%w: a sweep covers all tenants and processes", tenant.ErrNotAllowed)
	}
	now, err := store.InTx(ctx, s.store, pg.Read, (*store.Tx).Now)
	if err == nil {
		err = s.store.CheckSchema(ctx)
	}
	if err != nil {
		return Report{}, err
	}
	w := &pass{Sweeper: s, dryRun: dryRun, listed: map[Kind]int{}, live: map[store.VersionID]int{}}
	w.report = Report{Job: j.name, DryRun: dryRun, StartedAt: now.Std()}
	if s.store.Sharded() {
		w.report.Schema = s.store.Schema
	}
	var errs []error
	for _, d := range j.duties {
		if err := w.guarded(ctx, d); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", d.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	if err = errors.Join(errs...); err != nil {
		w.report.Error = text.Clean(err.Error())
	}
	w.report.FinishedAt = s.now()
	return w.report, err
}

// guarded keeps a panic, as in the archive hook, from taking the host down.
func (w *pass) guarded(ctx context.Context, d duty) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return d.do(w, ctx)
}

func (w *pass) found(findings ...Finding) {
	for _, f := range findings {
		w.report.count(f.Kind, max(1, f.Instances))
		if w.listed[f.Kind]++; w.listed[f.Kind] <= maxFindings {
			f.Detail = text.Cut(text.Clean(f.Detail), 1000)
			f.BusinessKey, f.Tenant = tenant.Plain(f.BusinessKey), tenant.Of(f.BusinessKey)
			w.report.Findings = append(w.report.Findings, f)
		}
	}
}

// finishErasures completes those whose caller was interrupted.
func (w *pass) finishErasures(ctx context.Context) error {
	if w.dryRun {
		return nil
	}
	return privacy.Finish(ctx, w.store)
}

// batch runs one short transaction, and then leaves the connection to others
// for half as long. f must not share variables with its caller.
func batch[T any](ctx context.Context, w *pass, f func(*store.Tx) (T, error)) (T, error) {
	began := time.Now()
	value, err := store.InTx(ctx, w.store, pg.Write, f)
	if took := time.Since(began); took > 2*time.Millisecond {
		pg.Pause(ctx, min(took/2, time.Second))
	}
	return value, err
}

// graceEnded is the time before which workers have had their chance.
func (s *Sweeper) graceEnded() machine.Time { return s.store.Clock.Now().Add(-s.config.Grace) }
