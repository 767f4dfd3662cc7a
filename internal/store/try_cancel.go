package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/tenant"
)

// TryCancel cancels an instance if all of its family's work can still be undone.
// Otherwise it logs why not and returns that, so that the caller can commit.
//
// It locks the instance, its live descendants and their handed-out points of no
// return, in that order, and stops them all in this transaction. So none can begin
// or pass such a point between the check and the stop.
func (tx *Tx) TryCancel(process, key string, by machine.By) (*machine.PastNoReturn, error) {
	if tx.Scope().Check(process, key) != nil {
		return nil, instanceNotFound(process, key)
	}
	defer tx.Unconfine()() // its children may be of other processes
	family, err := tx.lockFamily(process, key)
	if err != nil {
		return nil, err
	}
	root := family[0]
	if root.Status.Final() && root.Status != machine.StatusCancelled {
		return nil, fmt.Errorf("cancel %s: %w as %s", tenant.Quote(key), ErrFinished, root.Status)
	}
	writes, err := tx.planFamilyCancel(family, by)
	past, tooLate := errors.AsType[*machine.PastNoReturn](err)
	switch {
	case err != nil && !tooLate:
		return nil, err
	case root.Status.Final():
		return past, nil
	case tooLate:
		by.Reason = past.Error()
		w, err := root.Plan(machine.Note{By: by, Outcome: machine.LogTooLate})
		if err != nil {
			return nil, err
		}
		writes = []*Write{w}
	}
	_, err = tx.Write(writes...)
	return past, err
}

func (tx *Tx) planFamilyCancel(family []*Locked, by machine.By) (writes []*Write, _ error) {
	for n, l := range family {
		if n > 0 {
			by = machine.By{Reason: "its parent no longer needs it"}
		}
		w, err := l.Plan(machine.TryCancel{By: by})
		if err != nil {
			return nil, err
		}
		if err := tx.checkHandedOut(w); err != nil {
			return nil, err
		}
		writes = append(writes, w)
	}
	return writes, tx.checkFamilyLog(family[0].ID)
}

// lockFamily returns the latest instance of a key and then its live descendants, all locked.
func (tx *Tx) lockFamily(process, key string) ([]*Locked, error) {
	var ids []string
	// Until an instance is locked, it can hand over or start children. So look until nothing new is found.
	for locked := map[string]bool{}; ; {
		var err error
		ids, err = pg.Column[string](tx, `
			WITH RECURSIVE family AS (
				(SELECT 0 AS depth, id FROM {s}.process_instance WHERE business_key = $2 AND process = $1 ORDER BY generation DESC LIMIT 1)
				UNION ALL
				SELECT f.depth + 1, c.id FROM family f, LATERAL (SELECT id FROM {s}.process_instance WHERE parent_id = f.id AND finished_at IS NULL OFFSET 0) c
			)
			SELECT id FROM family ORDER BY depth, id`, process, key)
		if err != nil {
			return nil, err
		}
		if len(ids) == 0 {
			return nil, instanceNotFound(process, key)
		}
		fresh := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return locked[id] })
		if len(fresh) == 0 {
			break
		}
		if _, err := tx.Exec(`
			SELECT FROM unnest($1::uuid[]) AS f(id), LATERAL (SELECT FROM {s}.process_instance WHERE id = f.id FOR NO KEY UPDATE) i`, pg.Strings(fresh)); err != nil {
			return nil, err
		}
		for _, id := range fresh {
			locked[id] = true
		}
	}
	family, err := tx.lock(ids, false)
	if err != nil {
		return nil, err
	}
	root := slices.IndexFunc(family, func(l *Locked) bool { return l.ID == ids[0] })
	family[0], family[root] = family[root], family[0]
	return family, nil
}

// checkHandedOut locks the tasks and outside work that are points of no return,
// and makes sure that the planned cancel will close them unanswered.
func (tx *Tx) checkHandedOut(w *Write) error {
	for _, t := range w.After.State.Tokens {
		n := w.After.Graph.Node(t.Node)
		if !n.NoReturn || t.Phase != machine.Offered {
			continue
		}
		open, err := tx.lockHandedOut(n, task.ID{InstanceID: w.After.ID, Run: t.Run}, w.Now)
		switch {
		case err != nil:
			return err
		case !open || slices.ContainsFunc(w.Work, func(o machine.WorkOrder) bool { return o.Run == t.Run && o.Action == machine.Revoke }):
		case w.After.State.Paused:
			return fmt.Errorf("%w: %q is paused, so %q, a point of no return, cannot be called back; resume it first", machine.ErrRefused, tenant.Plain(w.After.Key), n.Title())
		default:
			return fmt.Errorf("%q is being called back: %w", n.Title(), pg.ErrBusy)
		}
	}
	return nil
}

// lockHandedOut reports whether a point of no return is still open to somebody. Its error says if somebody has acted, or may have.
func (tx *Tx) lockHandedOut(n *graph.Node, id task.ID, now machine.Time) (open bool, _ error) {
	if n.Kind == graph.External {
		x, err := task.LockExternal(tx, id)
		switch {
		case err != nil:
			return false, err
		case x.Status == string(machine.WorkDone):
			return false, &machine.PastNoReturn{Step: n.Title()}
		case x.IsOpen() && x.LockedUntil != 0 || x.Losses > 0 || x.Status == string(machine.WorkFailed):
			return false, &machine.PastNoReturn{Step: n.Title(), UnderWay: true}
		}
		return x.IsOpen(), nil
	}
	t, err := task.Lock(tx, id)
	if err != nil {
		return false, err
	}
	if t.Verdict == nil {
		t.Advance(now) // a delayed answer may have come due
	}
	if t.Verdict != nil && t.Verdict.Kind == machine.WorkDone {
		return false, &machine.PastNoReturn{Step: n.Title()}
	}
	return t.Verdict == nil, nil
}

// wholeFamilySQL lists the instance $1 and all its descendants, finished ones too.
const wholeFamilySQL = `
WITH RECURSIVE family AS (
	SELECT id, process, process_version FROM {s}.process_instance WHERE id = $1
	UNION ALL
	SELECT c.* FROM family f, LATERAL (SELECT id, process, process_version FROM {s}.process_instance WHERE parent_id = f.id OFFSET 0) c
)`

// checkFamilyLog finds a point of no return that was passed under the first release, whose states do not record it.
func (tx *Tx) checkFamilyLog(id string) error {
	versions, err := pg.Select[VersionID](tx, wholeFamilySQL+` SELECT DISTINCT process, process_version AS version FROM family`, id)
	if err != nil {
		return err
	}
	for _, versionID := range versions {
		version, err := tx.Version(versionID)
		if err != nil {
			return err
		}
		var points []string
		for _, n := range version.Graph.Nodes {
			if n.NoReturn {
				points = append(points, n.ID)
			}
		}
		if len(points) == 0 {
			continue
		}
		passed, err := pg.Column[string](tx, wholeFamilySQL+`
			SELECT l.step FROM family f, LATERAL (
				SELECT step FROM {s}.process_step_log WHERE instance_id = f.id AND step = ANY($4::text[]) AND outcome IN ('OK', 'PASSED') LIMIT 1) l
			WHERE f.process = $2 AND f.process_version = $3 LIMIT 1`, id, versionID.Process, versionID.Number, pg.Strings(points))
		if err != nil {
			return err
		}
		if len(passed) > 0 {
			return &machine.PastNoReturn{Step: version.Graph.Node(passed[0]).Title()}
		}
	}
	return nil
}
