package sweeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
	"github.com/steptable/steptable/internal/task"
)

// What a sweep finds among tasks and the work of outside workers.
const (
	// UntouchedTask is a task that those it waits for have left alone for
	// Config.UntouchedAfter. It is reported by every sweep, and logged once.
	UntouchedTask Kind = "untouched_task"
	// ExpiredTask is an untouched task whose process asks for it to be rejected. It is.
	ExpiredTask Kind = "expired_task"
	// StrayTask is a task or a piece of external work whose instance has moved on. It is closed.
	StrayTask Kind = "stray_task"
)

// taskExam is the checking of open work. It passes over rows that are locked.
type taskExam struct {
	store    *store.Store
	dryRun   bool
	patience time.Duration
}

func (w *pass) examineTasks(ctx context.Context) error {
	return errors.Join(w.examineOpenWork(ctx, false), w.examineOpenWork(ctx, true), w.dropWaitingFiles(ctx))
}

// dropWaitingFiles deletes the uploads of forms that started no instance within a day.
func (w *pass) dropWaitingFiles(ctx context.Context) error {
	const size = 20 // files are large
	for !w.dryRun {
		before := w.store.Clock.Now().Add(-24 * time.Hour)
		if n, err := batch(ctx, w, func(tx *store.Tx) (int64, error) { return task.DropWaitingFiles(tx, before, size) }); err != nil || n < size {
			return err
		}
	}
	return nil
}

func (w *pass) examineOpenWork(ctx context.Context, external bool) error {
	e, size := taskExam{w.store, w.dryRun, w.config.UntouchedAfter}, w.config.BatchSize
	var idleSince machine.Time
	if e.patience > 0 {
		idleSince = w.store.Clock.Now().Add(-e.patience)
	}
	for last := (task.ID{InstanceID: store.FirstID}); ; {
		after := last
		page, err := batch(ctx, w, func(tx *store.Tx) ([]sweep.OpenWork, error) {
			return sweep.OpenWorkAfter(tx, external, after, idleSince, size)
		})
		if err != nil || len(page) == 0 {
			return err
		}
		last = page[len(page)-1].ID
		// Few at a time, as people wait for the rows that a batch has locked.
		for suspects := range slices.Chunk(slices.DeleteFunc(page, func(o sweep.OpenWork) bool { return !o.Stray && !o.Idle }), 20) {
			findings, err := batch(ctx, w, func(tx *store.Tx) ([]Finding, error) { return e.examine(tx, suspects) })
			if err != nil {
				return err
			}
			w.found(findings...)
		}
	}
}

func (e taskExam) examine(tx *store.Tx, suspects []sweep.OpenWork) (findings []Finding, err error) {
	for _, o := range suspects {
		check := e.task
		if o.External {
			check = e.external
		}
		f, err := check(tx, o.ID)
		if err != nil && !errors.Is(err, pg.ErrNotFound) && !store.Unreadable(err) {
			return nil, err
		}
		if err == nil && f.Kind != "" {
			findings = append(findings, f)
		}
	}
	return findings, nil
}

// readInstance comes after the row's lock, so that it is at least as new as the row.
func readInstance(tx *store.Tx, id task.ID, step string, since time.Time) (*store.Instance, Finding, error) {
	i, err := tx.Load(id.InstanceID)
	if err != nil {
		return nil, Finding{}, err
	}
	f := Finding{InstanceID: i.ID, BusinessKey: i.Key, Process: i.Process, ProcessVersion: i.Number, Step: step, Since: since.UTC()}
	if !i.Awaits(id.Run) {
		f.Kind, f.Detail = StrayTask, "its instance no longer waits for it, so it is closed"
	}
	return i, f, i.Unreadable
}

func (e taskExam) task(tx *store.Tx, id task.ID) (Finding, error) {
	read := task.TryLock
	if e.dryRun {
		read = task.Read
	}
	t, err := read(tx, id)
	if err != nil || t.Verdict != nil {
		return Finding{}, err
	}
	i, f, err := readInstance(tx, id, t.Step, t.Opened.Std())
	now := e.store.Clock.Now()
	switch {
	case err != nil || f.Kind == StrayTask && e.dryRun:
		return f, err
	case f.Kind == StrayTask:
		return f, tx.AbandonTask(t, now)
	case e.patience < 0 || i.State.Paused || !t.Neglected(e.patience, now):
		return f, nil
	}
	logged := t.Untouched
	f.Kind, f.Detail = UntouchedTask, t.ReportNeglect(now)
	if t.Verdict != nil {
		f.Kind, f.Detail = ExpiredTask, fmt.Sprintf("%s, so it is rejected", f.Detail)
	}
	if e.dryRun || logged && t.Verdict == nil {
		return f, nil
	}
	return f, tx.SaveTask(t)
}

func (e taskExam) external(tx *store.Tx, id task.ID) (Finding, error) {
	read := task.TryLockExternal
	if e.dryRun {
		read = task.ReadExternal
	}
	x, err := read(tx, id)
	if err != nil || !x.IsOpen() {
		return Finding{}, err
	}
	_, f, err := readInstance(tx, id, x.Step, x.Opened)
	if err != nil || f.Kind != StrayTask || e.dryRun {
		return f, err
	}
	return f, task.AbandonExternal(tx, x)
}
