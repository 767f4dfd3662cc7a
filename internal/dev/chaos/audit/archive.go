package audit

import (
	"encoding/json"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

// Archive keeps what retention deletes, apart from the database and its faults.
type Archive struct {
	// starting holds the keys whose start may still be repeated.
	starting sync.Map

	mu        sync.Mutex
	instances map[string]*Instance
	breaches  Findings
}

// NewArchive returns an empty archive.
func NewArchive() *Archive { return &Archive{instances: map[string]*Instance{}, breaches: Findings{}} }

// Hold refuses a key's instances until Release. Deleting one frees its key, and
// a fault can keep a caller repeating its start for longer than the retention.
func (a *Archive) Hold(key string) { a.starting.Store(key, true) }

// Release ends Hold.
func (a *Archive) Release(key string) { a.starting.Delete(key) }

// archived is the part of sweeper.Archived that the audit reads.
type archived struct {
	Instance *Instance
	History  []LogRow
	Signals  []struct {
		Signal     string
		ID         string     `json:"message_id"`
		ConsumedAt *time.Time `json:"consumed_at"`
	}
}

// ServeHTTP takes what the sweeper's hook was given.
func (a *Archive) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var batch []archived
	if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	for _, one := range batch {
		if _, held := a.starting.Load(one.Instance.key()); held {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		a.keep(one, time.Now())
	}
}

func (a *Archive) keep(one archived, now time.Time) {
	i := one.Instance
	i.Log = one.History
	for n, row := range i.Log {
		if string(row.Change) == "null" {
			i.Log[n].Change = nil
		}
	}
	for _, s := range one.Signals {
		if s.Signal == bank.Confirmed.Name() {
			i.signals = append(i.signals, Signal{s.ID, s.ConsumedAt != nil})
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	// The second is for a worker's estimate of the database's clock.
	if !i.final() || now.Sub(i.FinishedAt) < bank.Retention-time.Second {
		a.breaches.Add(Retention, "%s: instance %s was archived at %v, when it was %s since %v", i.Key, i.ID, now, i.Status, i.FinishedAt)
	}
	if first := a.instances[i.ID]; first == nil {
		a.instances[i.ID] = i
	} else if first.Status != i.Status || len(first.Log) != len(i.Log) || len(first.signals) != len(i.signals) {
		a.breaches.Add(Retention, "%s: instance %s was archived as %s with %d entries and %d signals, and again as %s with %d and %d",
			i.Key, i.ID, first.Status, len(first.Log), len(first.signals), i.Status, len(i.Log), len(i.signals))
	}
}

// Len counts the archived instances.
func (a *Archive) Len() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.instances)
}

func (a *Archive) contents() (map[string]*Instance, Findings) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.instances), maps.Clone(a.breaches)
}
