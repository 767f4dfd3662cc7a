package repair

import (
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/machine/migration"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// Migrate plans the move of a live instance to another version of its process.
func Migrate(l *store.Locked, by machine.By, to *store.Version, names map[string]string) (*store.Write, error) {
	if err := checkLive(l); err != nil {
		return nil, err
	}
	if l.Number == to.Number {
		return nil, fmt.Errorf("%w: it is already on version %d", machine.ErrRefused, to.Number)
	}
	state, err := migration.Migration{From: l.Graph, To: to.Graph, Names: names}.Translate(l.State, l.Tx.Store.Clock.Now())
	if err != nil {
		return nil, err
	}
	renamed := undoable(&state)
	for i, done := range undoable(&l.State) {
		if err := checkRenamedUndo(l, done, renamed[i].Node); err != nil {
			return nil, err
		}
	}
	moved := *l.Instance
	moved.VersionID, moved.Graph, moved.State = to.VersionID, to.Graph, state
	by.Reason = fmt.Sprintf("from version %d to %d: %s", l.Number, to.Number, by.Reason)
	if len(to.Graph.Labels) > 0 {
		moved.State.Labels = nil
	}
	relabel := !slices.Equal(l.State.LabelsOn(l.Graph), moved.State.LabelsOn(to.Graph))
	after := l.As(&moved)
	if relabel {
		if err := after.LoadPayload(); err != nil {
			return nil, err
		}
	}
	w, err := command(after, l.Instance, machine.Note{By: by, Outcome: machine.LogMigrated})
	if err == nil && relabel {
		w.Relabel()
	}
	return w, err
}

// undoable lists the work that is being undone or may be.
func undoable(s *machine.State) []machine.Done {
	all := slices.Clone(s.Undo)
	for _, t := range s.Tokens {
		if t.Undoing != nil {
			all = append(all, *t.Undoing)
		}
	}
	return all
}

// checkRenamedUndo refuses a new name under which an undo's view would find other later runs than under the old.
func checkRenamedUndo(l *store.Locked, done machine.Done, name string) error {
	if name == done.Node {
		return nil
	}
	misleading, err := pg.Value[bool](l.Tx, `
		SELECT EXISTS (SELECT FROM {s}.process_step_log
			WHERE instance_id = $1 AND seq > $2 AND outcome = 'OK' AND change IS NOT NULL AND step IN ($3, $4))`, l.ID, done.Seq, done.Node, name)
	if err == nil && misleading {
		return fmt.Errorf("%w: step %q may have to be undone, and it or %q has run since, so its undo would see the wrong payload; keep the step's name", machine.ErrRefused, done.Node, name)
	}
	return err
}
