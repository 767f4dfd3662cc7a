package sweeper

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
	"github.com/steptable/steptable/internal/tenant"
)

const (
	archiveBatch = 100
	// archiveBytes ends a batch early. One instance is never split.
	archiveBytes = 32 << 20
	partPage     = 1000
)

// Archived is an instance that is about to be deleted.
type Archived struct {
	ID       string `json:"id"`
	Revision int64  `json:"revision"`
	// RootID is the top of its tree, which is ID unless it is a child. Parents are archived before their children.
	RootID      string    `json:"root_id"`
	Process     string    `json:"process"`
	BusinessKey string    `json:"business_key"`
	Tenant      string    `json:"tenant,omitempty"`
	FinishedAt  time.Time `json:"finished_at"`
	// Instance is its row of process_instance, and History its rows of
	// process_step_log in order, as JSON objects keyed by column. None is encrypted.
	Instance json.RawMessage   `json:"instance"`
	History  []json.RawMessage `json:"history"`
	// Signals, Tasks and OutsideWork are likewise its rows of process_inbox,
	// process_task and process_external_task. A task's state has its answers and comments.
	Signals     []json.RawMessage `json:"signals,omitempty"`
	Tasks       []json.RawMessage `json:"tasks,omitempty"`
	OutsideWork []json.RawMessage `json:"outside_work,omitempty"`
	// Files are its rows of process_task_file, each with its content in base64.
	Files []json.RawMessage `json:"files,omitempty"`
}

// archive calls the hook with no transaction open.
func (w *pass) archive(ctx context.Context, doomed forest) error {
	if w.config.Archive == nil {
		return nil
	}
	for some := range slices.Chunk(slices.Concat(doomed...), archiveBatch) {
		sizes, err := batch(ctx, w, func(tx *store.Tx) ([]int64, error) { return sweep.CopySizes(tx, idsOf(some)) })
		if err != nil {
			return err
		}
		from, total := 0, int64(0)
		for i, size := range sizes {
			total += size
			if i < len(sizes)-1 && total+sizes[i+1] <= archiveBytes {
				continue
			}
			if err := w.archiveBatch(ctx, some[from:i+1]); err != nil {
				return err
			}
			from, total = i+1, 0
		}
	}
	return nil
}

func (w *pass) archiveBatch(ctx context.Context, doomed []sweep.PruneTarget) error {
	instances, err := w.copies(ctx, doomed)
	if err != nil || len(instances) == 0 {
		return err
	}
	if err := w.config.Archive(ctx, instances); err != nil {
		return fmt.Errorf("the archive hook failed, so nothing more is deleted: %w", err)
	}
	return nil
}

func idsOf(doomed []sweep.PruneTarget) []string {
	ids := make([]string, len(doomed))
	for i, d := range doomed {
		ids[i] = d.ID
	}
	return ids
}

// partCopies returns the rows of one part, by instance.
func (w *pass) partCopies(ctx context.Context, part sweep.Part, ids []string) (map[string][]json.RawMessage, error) {
	rows := map[string][]json.RawMessage{}
	for last, more := (sweep.PartCopy{}), true; more; {
		after := last
		page, err := batch(ctx, w, func(tx *store.Tx) ([]sweep.PartCopy, error) { return sweep.PartCopies(tx, part, ids, after, partPage) })
		if err != nil {
			return nil, err
		}
		for _, last = range page {
			rows[last.InstanceID] = append(rows[last.InstanceID], last.Row)
		}
		more = len(page) == partPage
	}
	return rows, nil
}

// copies reads the parts first and the instances last, so an instance that
// another sweeper has deleted meanwhile is left out instead of cut short.
func (w *pass) copies(ctx context.Context, doomed []sweep.PruneTarget) ([]Archived, error) {
	ids, parts := idsOf(doomed), map[sweep.Part]map[string][]json.RawMessage{}
	for _, part := range []sweep.Part{sweep.PartHistory, sweep.PartSignals, sweep.PartTasks, sweep.PartFiles, sweep.PartOutsideWork} {
		var err error
		if parts[part], err = w.partCopies(ctx, part, ids); err != nil {
			return nil, err
		}
	}
	rows, err := batch(ctx, w, func(tx *store.Tx) ([]sweep.Copy, error) { return sweep.Copies(tx, ids) })
	if err != nil {
		return nil, err
	}
	var instances []Archived
	for _, d := range doomed {
		if at := slices.IndexFunc(rows, func(c sweep.Copy) bool { return c.ID == d.ID && c.Revision == d.Revision }); at >= 0 {
			c := rows[at]
			instances = append(instances, Archived{
				ID: c.ID, Revision: c.Revision, RootID: d.Root, Process: c.Process, BusinessKey: tenant.Plain(c.Key), Tenant: tenant.Of(c.Key),
				FinishedAt: c.FinishedAt.Time.UTC(), Instance: c.Row,
				History: parts[sweep.PartHistory][c.ID], Signals: parts[sweep.PartSignals][c.ID],
				Tasks: parts[sweep.PartTasks][c.ID], Files: parts[sweep.PartFiles][c.ID], OutsideWork: parts[sweep.PartOutsideWork][c.ID],
			})
		}
	}
	return instances, nil
}
