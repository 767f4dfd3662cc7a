package inspect

import (
	"context"
	"encoding/json"
	"math"
	"strings"

	"github.com/google/uuid"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
)

const (
	maxReplayed = 10_000
	auditWindow = 20_000
)

// Entry is a line of history with its step's name for people.
type Entry struct {
	orchestrator.Entry
	Title string `json:"title,omitempty"`
	// FromTitle and ToTitle name the steps of its Transition.
	FromTitle string `json:"from_title,omitempty"`
	ToTitle   string `json:"to_title,omitempty"`
}

// History is a page of up to 50 of an instance's entries, the newest first.
type History struct {
	Entries []Entry `json:"entries"`
	// Earlier is the value of before that gives the next page, or 0 on the last.
	Earlier int `json:"earlier,omitempty"`
}

// History returns the entries that precede entry number before, or for 0 the latest.
func (in *Inspector) History(ctx context.Context, id string, before int) (History, error) {
	if err := checkID(id); err != nil {
		return History{}, err
	}
	return store.InTx(ctx, in.store.ForID(id), pg.ReadByIndex, func(tx *store.Tx) (History, error) {
		i, err := tx.Load(id)
		if err != nil {
			return History{}, err
		}
		return in.historyOf(tx, i.Graph, id, before)
	})
}

func (in *Inspector) historyOf(tx *store.Tx, g *graph.Graph, id string, before int) (History, error) {
	if before <= 0 {
		before = math.MaxInt32
	}
	rows, err := search.HistoryBefore(tx, id, before, maxListed+1)
	history := History{Entries: each(firstListed(rows), func(row store.LogRow) Entry { return in.entryOf(g, row) })}
	if len(rows) > maxListed {
		history.Earlier = rows[maxListed-1].Seq
	}
	return history, err
}

func (in *Inspector) entryOf(g *graph.Graph, row store.LogRow) Entry {
	plain, err := sealed.Open(in.engine).EntryOf(row)
	entry := Entry{Entry: plain, Title: titleOf(g, row.Step)}
	if err != nil {
		entry.Changes, entry.Detail = nil, strings.TrimSpace(entry.Detail+" (its change to the payload cannot be read)")
	}
	if t := entry.Transition; t != nil {
		entry.FromTitle, entry.ToTitle = titleOf(g, t.FromStep), titleOf(g, t.ToStep)
	}
	return entry
}

// PayloadAfter returns the payload as it was after history entry number seq. If
// more than 10,000 changes lead up to that entry, it returns [orchestrator.ErrTooLarge].
func (in *Inspector) PayloadAfter(ctx context.Context, id string, seq int) (json.RawMessage, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	return store.InTx(ctx, in.store.ForID(id), pg.ReadByIndex, func(tx *store.Tx) (json.RawMessage, error) { return search.PayloadAfter(tx, id, seq, maxReplayed) })
}

func checkID(id string) error {
	if len(id) != 36 || uuid.Validate(id) != nil {
		return text.Invalid("%q is not an instance id, which is a UUID", text.Cut(id, 64))
	}
	return nil
}

// AuditEntry is something that a person or a tool did to an instance.
type AuditEntry struct {
	Entry
	InstanceID  string `json:"instance_id"`
	Process     string `json:"process"`
	BusinessKey string `json:"business_key"`
	Tenant      string `json:"tenant,omitempty"`
}

// Audit is a page of up to 50 entries of the audit trail, the newest first.
type Audit struct {
	Entries []AuditEntry `json:"entries"`
	// Earlier is the value of before that gives the next page, or 0 on the last.
	// A page may be short or empty and still have a next.
	Earlier int64 `json:"earlier,omitempty"`
}

// Audit returns the entries of all instances that have an actor, or with actor
// set only that one's, in any letter case. For before 0 it returns the latest.
func (in *Inspector) Audit(ctx context.Context, actor string, before int64) (Audit, error) {
	if actor = strings.TrimSpace(actor); actor != "" {
		if err := text.CheckName("the actor", actor); err != nil {
			return Audit{}, err
		}
	}
	if before <= 0 {
		before = math.MaxInt64
	}
	return store.InTx(ctx, in.store, pg.ReadByIndex, func(tx *store.Tx) (Audit, error) {
		rows, earlier, err := search.Audit(tx, before, actor, auditWindow, maxListed)
		audit := Audit{Entries: []AuditEntry{}, Earlier: earlier}
		if err != nil {
			return audit, err
		}
		for _, row := range rows {
			g, err := graphOf(tx, store.VersionID{Process: row.Process, Number: row.Version})
			if err != nil {
				return audit, err
			}
			audit.Entries = append(audit.Entries, AuditEntry{Entry: in.entryOf(g, row.LogRow), InstanceID: row.InstanceID, Process: row.Process, BusinessKey: tenant.Plain(row.Key), Tenant: tenant.Of(row.Key)})
		}
		return audit, nil
	})
}
