package worker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// Limits on what one attempt records; docs/decisions.md states them.
const (
	maxDecided      = 100
	maxDecidedBytes = 1 << 20
)

// decisions is what an attempt knows of those that its code has evaluated, perhaps from several goroutines.
type decisions struct {
	mu             sync.Mutex
	found          map[handler.DecisionRef]store.Decision
	now            time.Time
	recorded       []machine.Decided
	bytes, omitted int
}

func (a *attempt) FindDecision(ref handler.DecisionRef) (version int, file string, err error) {
	d := &a.decisions
	d.mu.Lock()
	found, known := d.found[ref]
	d.mu.Unlock()
	if known {
		return found.Version, found.File, nil
	}
	found, err = readDecision(a, func(tx *store.Tx) (store.Decision, error) { return tx.Decision(ref.Key, ref.Version, ref.Tag) })
	if errors.Is(err, pg.ErrNotFound) {
		return 0, "", notDeployed(ref)
	} else if err != nil {
		return 0, "", err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.found == nil {
		d.found = map[handler.DecisionRef]store.Decision{}
	}
	if _, known := d.found[ref]; !known {
		d.found[ref] = found
	}
	return d.found[ref].Version, d.found[ref].File, nil
}

// notDeployed does not park a step, which so goes on by itself once the file is deployed or a replica has the handler.
func notDeployed(ref handler.DecisionRef) error {
	which := ""
	if ref.Version != 0 {
		which = fmt.Sprintf(" in version %d", ref.Version)
	} else if ref.Tag != "" {
		which = fmt.Sprintf(" with the tag %q", ref.Tag)
	}
	return fmt.Errorf("the decision %q is not deployed%s; deploy its DMN file, or register a handler under that name", ref.Key, which)
}

func (a *attempt) DecisionSource(file string) ([]byte, error) {
	return readDecision(a, func(tx *store.Tx) ([]byte, error) { return tx.DecisionSource(file) })
}

// readDecision is lookUp for code that has begun. A step may have taken effect by then, so its attempt counts.
func readDecision[T any](a *attempt, f func(*store.Tx) (T, error)) (T, error) {
	value, err := lookUp(a, f)
	if transient, ok := errors.AsType[transientError](err); ok && a.Token.Phase == machine.Acting {
		err = fmt.Errorf("read the decision: %w", transient.error)
	}
	return value, err
}

func (a *attempt) StandIn(key string) handler.Func {
	c := a.runtime.catalog
	c.mu.RLock()
	resolvers := c.resolvers
	c.mu.RUnlock()
	for _, resolve := range resolvers {
		if f, err := resolve(graph.Ref{Role: handler.RoleDecision, Name: key}); err == nil {
			return f
		}
	}
	return nil
}

func (a *attempt) DecisionTime() time.Time {
	d := &a.decisions
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.now.IsZero() {
		d.now = a.runtime.store.Clock.Now().Std()
	}
	return d.now
}

// RecordDecision leaves out repeats, since each flow of a gateway asks again.
func (a *attempt) RecordDecision(summary string, facts json.RawMessage) {
	d := &a.decisions
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case slices.ContainsFunc(d.recorded, func(r machine.Decided) bool { return bytes.Equal(r.Facts, facts) }):
	case len(d.recorded) == maxDecided || d.bytes > maxDecidedBytes:
		d.omitted++
	default:
		d.recorded, d.bytes = append(d.recorded, machine.Decided{Summary: summary, Facts: facts}), d.bytes+len(facts)
	}
}

func (d *decisions) all() []machine.Decided {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := slices.Clone(d.recorded)
	if d.omitted > 0 {
		all = append(all, machine.Decided{Summary: fmt.Sprintf("%d more evaluations, which are not recorded", d.omitted)})
	}
	return all
}
