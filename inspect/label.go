package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// Label is a path in the payload that an instance can be found by.
type Label struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// Values returns the label's first 50 values in a payload. Redact the payload first, and they are too.
func (l Label) Values(document json.RawMessage) []string {
	if !json.Valid(document) {
		return nil
	}
	var values []string
	for _, value := range payload.ValuesAt(document, l.Path) {
		if value = text.TrimPasted(value); value != "" && len(values) < maxListed && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

func labelsOf(i *store.Instance) []Label {
	if i.Unreadable != nil {
		return nil
	}
	return each(i.State.LabelsOn(i.Graph), func(l graph.Label) Label { return Label(l) })
}

// UnmatchedSignal is a signal that was sent to a label which no live instance has had since.
type UnmatchedSignal struct {
	Signal
	Process string `json:"process"`
	Tenant  string `json:"tenant,omitempty"`
	Label   string `json:"label"`
	Value   string `json:"value"`
	// Paths are where the process's current version has that label in its payload.
	Paths     []string  `json:"paths,omitempty"`
	ExpiresAt time.Time `json:"expires_at"`
	// Expired says that it will not be delivered, unless it is sent again.
	Expired bool `json:"expired"`
}

// UnmatchedPage is one part of the list of unmatched signals.
type UnmatchedPage struct {
	Signals []UnmatchedSignal `json:"signals"`
	// Earlier continues the list. It is 0 at the end.
	Earlier int64 `json:"earlier,omitempty"`
}

// UnmatchedSignals lists the signals by label that are being kept or have
// expired, the latest first. before is 0, or the Earlier of a page.
func (in *Inspector) UnmatchedSignals(ctx context.Context, before int64) (UnmatchedPage, error) {
	return store.InTx(ctx, in.store, pg.ReadByIndex, func(tx *store.Tx) (page UnmatchedPage, _ error) {
		now, err := tx.Now()
		if err != nil {
			return page, err
		}
		rows, err := search.UnmatchedSignals(tx, cmp.Or(before, math.MaxInt64), maxListed+1)
		if len(rows) > maxListed {
			page.Earlier = rows[maxListed-1].ID
		}
		page.Signals = each(firstListed(rows), func(s search.Unmatched) UnmatchedSignal {
			return UnmatchedSignal{
				Signal:  Signal{Name: s.Name, MessageID: s.MessageID, Actor: s.Actor, SentAt: s.CreatedAt.UTC(), Body: s.Body},
				Process: s.Process, Tenant: tenant.Of(s.Label), Label: tenant.Plain(s.Label), Value: s.Value,
				ExpiresAt: s.ExpiresAt.UTC(), Expired: s.ExpiresAt.Before(now.Std()),
			}
		})
		if err != nil {
			return page, err
		}
		return page, addPaths(tx, page.Signals)
	})
}

func addPaths(tx *store.Tx, signals []UnmatchedSignal) error {
	labels := map[string][]graph.Label{}
	for i, s := range signals {
		if _, known := labels[s.Process]; !known {
			if current, err := tx.Any().Current(s.Process); err == nil {
				labels[s.Process] = current.Graph.Labels
			} else if !store.Unreadable(err) {
				return err
			}
		}
		for _, l := range labels[s.Process] {
			if l.Name == s.Label {
				signals[i].Paths = append(signals[i].Paths, l.Path)
			}
		}
	}
	return nil
}
