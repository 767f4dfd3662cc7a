package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/steps"
)

const (
	defaultKeep = 24 * time.Hour
	maxKeep     = 366 * 24 * time.Hour
	// relabelBatch is how many instances are locked at once.
	relabelBatch = 200
)

// Label addresses a signal to the instances that have a value of a label.
// See [steps.Definition.Label].
type Label struct {
	// Value must match in letter case too. Spaces around it are ignored.
	Name, Value string
	// KeepFor is how long the signal waits if no live instance has the label. The
	// default is 24 hours, and the most is a year.
	KeepFor time.Duration
}

// SignalLabelled sends a message to every live instance of the process that has
// the label. If none has, the message is kept, and goes to the first that comes to
// have it; delivered is then false. One that expires is listed by inspect's UnmatchedSignals.
//
// A message with the same id is delivered once, however often it is sent. For a
// child's label, use a handle on the child's process.
func (p *Process[P]) SignalLabelled(ctx context.Context, to Label, message steps.Message) (delivered bool, _ error) {
	name, err := p.storedName(ctx, "the label's name", to.Name)
	if err = cmp.Or(err, p.engine.store.NeedsTenantTogether("a signal by label")); err != nil {
		return false, err
	}
	value := text.TrimPasted(to.Value)
	if err := checkLabelValue(value); err != nil {
		return false, err
	}
	if to.KeepFor < 0 || to.KeepFor > maxKeep {
		return false, text.Invalid("a signal cannot be kept for %v; give at most a year, or zero for the default", to.KeepFor)
	}
	m, err := p.engine.signalOf(p.name, p.actor, "", sealed.Open(message))
	if err != nil {
		return false, err
	}
	signal := store.LabelSignal{Process: p.name, Label: name, Value: value, Name: m.Name, ID: m.ID, Actor: m.Actor, Body: m.Body, KeepFor: cmp.Or(to.KeepFor, defaultKeep)}
	return submit(ctx, p.engine.store.ForKey(name), p.tx, func(tx *store.Tx) (bool, error) { return tx.SignalLabelled(signal) })
}

func checkLabelValue(value string) error {
	if value == "" || text.Clean(value) != value {
		return text.Invalid("a label's value must not be empty, and must be UTF-8 without NUL, of at most %d bytes", text.MaxDetail)
	}
	return nil
}

// Broadcast sends a message to every instance of the process that waits for its
// signal now, and returns how many. It is not kept for those that come to wait
// later. A repeat of the message's id reaches nobody, and returns 0.
func (p *Process[P]) Broadcast(ctx context.Context, message steps.Message) (int, error) {
	name, err := p.storedName(ctx, "the process name", p.name)
	if err != nil {
		return 0, err
	}
	return p.engine.broadcast(ctx, p.tx, p.name, p.actor, tenant.Of(name), message)
}

// Broadcast is [Process.Broadcast] for all processes. It reaches the instances
// with no tenant, or under [Confine] to one tenant, that tenant's.
func (e *Engine) Broadcast(ctx context.Context, message steps.Message) (int, error) {
	return e.broadcast(ctx, nil, "", "", tenant.Default(ctx, ""), message)
}

func (e *Engine) broadcast(ctx context.Context, host Tx, process, actor, owner string, message steps.Message) (int, error) {
	signal, err := e.signalOf(process, actor, "", sealed.Open(message))
	if err != nil {
		return 0, err
	}
	return submit(ctx, e.store, host, func(tx *store.Tx) (int, error) { return tx.BroadcastOnce(signal, owner) })
}

// Relabelled is what one call of [Engine.Relabel] did.
type Relabelled struct {
	Instances int `json:"instances"`
	// Unreadable are the ids of those that it could not label, because they are damaged or from a newer release.
	Unreadable []string `json:"unreadable,omitempty"`
	// Next goes on from there. It is empty at the end.
	Next string `json:"next,omitempty"`
}

// Relabel gives a batch of a process's instances, live or finished and newest
// first, the labels of its current version. Live ones stay on their versions, and
// keep those labels current from then on. Begin with after "", and call it again
// with each Next. It is safe to repeat, and to run beside workers.
func (e *Engine) Relabel(ctx context.Context, process, after string) (Relabelled, error) {
	if err := text.CheckName("the process name", process); err != nil {
		return Relabelled{}, err
	}
	current, err := store.FromAny(ctx, e.store, pg.Read, func(tx *store.Tx) (*store.Version, error) { return tx.Current(process) })
	if err != nil {
		return Relabelled{}, err
	}
	page, err := e.List(ctx, Filter{Process: process}, after, relabelBatch)
	if err != nil {
		return Relabelled{}, err
	}
	result := Relabelled{Next: page.Next}
	for shard, ids := range e.idsByShard(page.Instances) {
		for pause := time.Millisecond; len(ids) > 0; pause = min(2*pause, time.Second) {
			batch := ids
			done, err := store.InTx(ctx, shard, pg.Write, func(tx *store.Tx) (store.Relabelled, error) { return tx.Relabel(batch, current.Graph.Labels) })
			if err == nil {
				ids, result.Unreadable = done.Busy, append(result.Unreadable, done.Unreadable...)
			} else if !errors.Is(err, pg.ErrBusy) {
				return Relabelled{}, err
			}
			if len(ids) > 0 {
				pg.Pause(ctx, pause)
			}
		}
	}
	result.Instances = len(page.Instances) - len(result.Unreadable)
	return result, nil
}
