package sweeper

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/store"
)

const (
	archiveBatch = 100
	historyPage  = 1000
)

// Archived is an instance that is about to be deleted.
type Archived struct {
	ID       string `json:"id"`
	Revision int64  `json:"revision"`
	// RootID is the top of its tree, which is ID unless it is a child. Parents are archived before their children.
	RootID      string    `json:"root_id"`
	Process     string    `json:"process"`
	BusinessKey string    `json:"business_key"`
	FinishedAt  time.Time `json:"finished_at"`
	// Instance is its row of process_instance, and History its rows of
	// process_step_log in order, as JSON objects keyed by column.
	Instance json.RawMessage   `json:"instance"`
	History  []json.RawMessage `json:"history"`
}

// archive calls the hook with no transaction open.
func (w *sweep) archive(ctx context.Context, doomed forest) error {
	if w.config.Archive == nil {
		return nil
	}
	for some := range slices.Chunk(slices.Concat(doomed...), archiveBatch) {
		instances, err := w.copies(ctx, some)
		if err != nil {
			return err
		}
		if len(instances) == 0 {
			continue
		}
		if err := w.config.Archive(ctx, instances); err != nil {
			return fmt.Errorf("the archive hook failed, so nothing more is deleted: %w", err)
		}
	}
	return nil
}

// copies reads the history first and the rows last, so an instance that
// another sweeper has deleted meanwhile is left out instead of cut short.
func (w *sweep) copies(ctx context.Context, doomed []store.Doomed) ([]Archived, error) {
	ids := make([]string, len(doomed))
	for i, d := range doomed {
		ids[i] = d.ID
	}
	histories := map[string][]json.RawMessage{}
	for last, more := (store.LogCopy{}), true; more; {
		after := last
		page, err := batch(ctx, w, func(tx *store.Tx) ([]store.LogCopy, error) { return tx.LogCopies(ids, after, historyPage) })
		if err != nil {
			return nil, err
		}
		for _, last = range page {
			histories[last.InstanceID] = append(histories[last.InstanceID], last.Row)
		}
		more = len(page) == historyPage
	}
	rows, err := batch(ctx, w, func(tx *store.Tx) ([]store.Copy, error) { return tx.Copies(ids) })
	if err != nil {
		return nil, err
	}
	var instances []Archived
	for _, d := range doomed {
		if at := slices.IndexFunc(rows, func(c store.Copy) bool { return c.ID == d.ID && c.Revision == d.Revision }); at >= 0 {
			c := rows[at]
			instances = append(instances, Archived{
				ID: c.ID, Revision: c.Revision, RootID: d.Root, Process: c.Process, BusinessKey: c.Key,
				FinishedAt: c.FinishedAt.Time.UTC(), Instance: c.Row, History: histories[c.ID],
			})
		}
	}
	return instances, nil
}
