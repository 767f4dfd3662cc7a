// Package inspect answers "why is it stuck?" for one instance and "what needs
// attention?" for all of them. The console and the command line are built on it.
//
// It only reads, so it also works on an engine that was opened on a replica and
// never run. No answer grows with the tables: counts stop at a limit, and
// durations come from a sample. Its sentences are for people and may be reworded.
package inspect

import (
	"context"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/orchestrator"
)

// Inspector reads an engine's tables. It is safe for concurrent use.
type Inspector struct {
	engine *orchestrator.Engine
	store  *store.Store
}

// New returns an inspector of the engine's tables. The engine needs no handlers.
func New(engine *orchestrator.Engine) *Inspector {
	return &Inspector{engine: engine, store: sealed.Open(engine).Store}
}

// Count is a number of instances.
type Count struct {
	N int `json:"n"`
	// Capped says that counting stopped early, so there may be more than N.
	Capped bool `json:"capped,omitempty"`
}

// String is the count for people: "1,204", or "10,000+".
func (c Count) String() string {
	if c.Capped {
		return grouped(c.N) + "+"
	}
	return grouped(c.N)
}

// capped turns a count that was allowed to reach limit+1 into a Count.
func capped(n, limit int) Count { return Count{N: min(n, limit), Capped: n > limit} }

func (c Count) plus(other Count) Count { return Count{c.N + other.N, c.Capped || other.Capped} }

// Brief is an instance as a list shows it.
type Brief struct {
	ID          string              `json:"id"`
	Process     string              `json:"process"`
	BusinessKey string              `json:"business_key"`
	Tenant      string              `json:"tenant,omitempty"`
	Generation  int                 `json:"generation"`
	Status      orchestrator.Status `json:"status"`
	CurrentStep string              `json:"current_step,omitempty"`
	// Title is CurrentStep's name for people.
	Title     string `json:"title,omitempty"`
	LastError string `json:"last_error,omitempty"`
}

func briefsOf(tx *store.Tx, records ...store.Record) ([]Brief, error) {
	briefs := make([]Brief, len(records))
	for i, r := range records {
		g, err := graphOf(tx, store.VersionID{Process: r.Process, Number: r.Version})
		if err != nil {
			return nil, err
		}
		briefs[i] = Brief{
			ID: r.ID, Process: r.Process, BusinessKey: tenant.Plain(r.Key), Tenant: tenant.Of(r.Key), Generation: r.Generation, Status: orchestrator.Status(r.Status),
			CurrentStep: r.Step, Title: titleOf(g, r.Step), LastError: r.LastError,
		}
	}
	return briefs, nil
}

func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// graphOf returns a version's graph, or an empty one if it cannot be read: one bad version must not hide the others.
func graphOf(tx *store.Tx, id store.VersionID) (*graph.Graph, error) {
	v, err := tx.Any().Version(id)
	if store.Unreadable(err) {
		return new(graph.Graph), nil
	}
	if err != nil {
		return nil, err
	}
	return v.Graph, nil
}

// titleOf names a step for people, also one that g does not have.
func titleOf(g *graph.Graph, step string) string {
	if step == graph.ProcessScope {
		return "The process"
	}
	if g != nil && g.Node(step) != nil {
		return g.Node(step).Title()
	}
	return step
}

// Now returns the database's clock, which timers and due dates go by.
func (in *Inspector) Now(ctx context.Context) (time.Time, error) {
	now, err := store.InTx(ctx, in.store, pg.Read, (*store.Tx).Now)
	return now.Std(), err
}
