package orchestratortest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
	"github.com/steptable/steptable/orchestrator"
)

// maxExplored is how many live instances Explore looks at for their waits.
const maxExplored = 1000

// interruption is a cancel, or a deadline that passes, while an instance is at a step.
type interruption struct {
	process, step string
	// deadline is the step and name of a timer, or "" for a cancel.
	deadline string
}

// interrupter notes the interruptions that a run allows, and makes the one that is planned.
type interrupter struct {
	kit    *Kit
	cancel func(context.Context) error

	mu       sync.Mutex
	planned  interruption
	happened bool
	possible []interruption
}

// at is called when an instance is at a step, and reports whether it interrupted it.
func (in *interrupter) at(ctx context.Context, instanceID, step string) (bool, error) {
	process, deadlines, err := in.deadlines(ctx, instanceID, step)
	if err != nil {
		return false, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, d := range append([]deadline{{}}, deadlines...) {
		here := interruption{process, step, d.name}
		if !slices.Contains(in.possible, here) {
			in.possible = append(in.possible, here)
		}
		if here != in.planned || in.happened {
			continue
		}
		if in.happened = true; d.name != "" {
			in.kit.setClock(max(d.due+1, in.kit.clock.Now()))
		} else if err := in.cancel(ctx); !errors.Is(err, orchestrator.ErrFinished) {
			return true, err
		}
		return true, nil
	}
	return false, nil
}

// atWaits calls at for every step at which an instance waits.
func (in *interrupter) atWaits(ctx context.Context) (bool, error) {
	live, err := store.InTx(ctx, in.kit.worker().Store, pg.Read, func(tx *store.Tx) ([]*store.Instance, error) { return sweep.LiveAfter(tx, nil, maxExplored) })
	for _, i := range live {
		for _, t := range i.State.Tokens {
			if t.Phase != machine.Waiting && t.Phase != machine.Offered || t.Undoing != nil {
				continue
			}
			if interrupted, err := in.at(ctx, i.ID, t.Node); interrupted || err != nil {
				return interrupted, err
			}
		}
	}
	return false, err
}

type deadline struct {
	name string
	due  machine.Time
}

// deadlines lists the step's own timeouts and the deadlines of the scopes around it, in its parents too.
func (in *interrupter) deadlines(ctx context.Context, id, step string) (process string, all []deadline, _ error) {
	chain, err := store.InTx(ctx, in.kit.worker().Store, pg.Read, func(tx *store.Tx) (chain []*store.Instance, _ error) {
		for next := id; next != ""; next = chain[len(chain)-1].Parent.ID {
			i, err := tx.Load(next)
			if err != nil {
				return nil, err
			}
			chain = append(chain, i)
		}
		return chain, nil
	})
	if err != nil {
		return "", nil, err
	}
	for n, i := range chain {
		if n > 0 {
			spawner := i.State.Token(chain[n-1].Parent.Run)
			if spawner == nil {
				break
			}
			step = spawner.Node
		}
		for _, t := range i.State.Tokens {
			node := i.Graph.Node(t.Node)
			for _, timer := range t.Timers {
				trigger := node.Trigger(timer.Name)
				limits := node.Kind != graph.Wait || strings.HasPrefix(timer.Name, "timeout")
				if limits && !trigger.NonInterrupting && i.Graph.Within(step, t.Node) && i.State.Listens(t, trigger) {
					all = append(all, deadline{t.Node + ": " + timer.Name, timer.Due})
				}
			}
		}
	}
	return chain[0].Process, all, nil
}
