package sweeper

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/internal/store/sweep"
	"github.com/steptable/steptable/internal/tenant"
)

const (
	// UnmatchedSignal counts the signals by label that expired in the last 24 hours with no recipient. They are only reported.
	UnmatchedSignal Kind = "unmatched_signal"
	// PrunedSignal is a deleted broadcast, or signal by label that had expired. These are counted but not listed.
	PrunedSignal Kind = "pruned_signal"
)

const (
	maxUnmatched = 10_000
	// signalBatch is small because each may have a body of a megabyte.
	signalBatch = 32
)

// ExpiredSignal is a signal by label that reached nobody, and is about to be deleted.
type ExpiredSignal struct {
	Process   string          `json:"process"`
	Tenant    string          `json:"tenant,omitempty"`
	Label     string          `json:"label"`
	Value     string          `json:"value"`
	Signal    string          `json:"signal"`
	MessageID string          `json:"message_id"`
	Body      json.RawMessage `json:"body"`
	SentAt    time.Time       `json:"sent_at"`
	ExpiredAt time.Time       `json:"expired_at"`
}

func (w *pass) examineSignals(ctx context.Context) error {
	if !w.dryRun {
		if err := store.RecheckSignals(ctx, w.store); err != nil {
			return err
		}
	}
	since := w.store.Clock.Now().Add(-24 * time.Hour)
	n, err := batch(ctx, w, func(tx *store.Tx) (int, error) { return search.ExpiredSignals(tx, since, maxUnmatched) })
	if n > 0 {
		w.found(Finding{Kind: UnmatchedSignal, Instances: n, Detail: fmt.Sprintf("%d signals by label expired in the last 24 hours with no recipient; list them with: steptable unmatched", n)})
	}
	return err
}

func (w *pass) pruneSignals(ctx context.Context) error {
	expiry, hook, size := w.store.Clock.Now().Add(-w.config.Retention), w.config.ArchiveSignals, w.config.BatchSize
	if hook != nil {
		size = signalBatch
	}
	for last := (sweep.OwnerlessSignal{}); ; {
		after := last
		page, err := batch(ctx, w, func(tx *store.Tx) ([]sweep.OwnerlessSignal, error) {
			return sweep.OwnerlessSignals(tx, expiry, after, hook != nil, size)
		})
		if err != nil {
			return err
		}
		var ids []int64
		var expired []ExpiredSignal
		for _, last = range page {
			// Whoever archives instances would not expect a signal to go unarchived.
			if last.Broadcast || hook != nil || w.config.Archive == nil {
				ids = append(ids, last.ID)
			}
			if !last.Broadcast && hook != nil {
				expired = append(expired, expiredSignal(last))
			}
		}
		if err := w.dropSignals(ctx, expiry, ids, expired); err != nil || len(page) < size {
			return err
		}
	}
}

func expiredSignal(s sweep.OwnerlessSignal) ExpiredSignal {
	return ExpiredSignal{
		Process: s.Process, Tenant: tenant.Of(s.Label), Label: tenant.Plain(s.Label), Value: s.Value,
		Signal: s.Name, MessageID: s.MessageID, Body: s.Body, SentAt: s.CreatedAt.UTC(), ExpiredAt: s.ExpiresAt.UTC(),
	}
}

func (w *pass) dropSignals(ctx context.Context, expiry machine.Time, ids []int64, expired []ExpiredSignal) error {
	if w.dryRun || len(ids) == 0 {
		w.report.count(PrunedSignal, len(ids))
		return nil
	}
	if len(expired) > 0 {
		if err := w.config.ArchiveSignals(ctx, expired); err != nil {
			return fmt.Errorf("the archive hook failed, so nothing more is deleted: %w", err)
		}
	}
	n, err := batch(ctx, w, func(tx *store.Tx) (int64, error) { return sweep.PruneSignals(tx, expiry, ids) })
	w.report.count(PrunedSignal, int(n))
	return err
}
