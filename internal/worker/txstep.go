package worker

import (
	"errors"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
)

// handOnFor is how long consecutive Tx steps keep one connection, which others may be waiting for.
const handOnFor = 100 * time.Millisecond

var errSuperseded = errors.New("the attempt is no longer open")

// beginTx waits for a slot and a connection, neither of which counts against the timeout.
func (a *attempt) beginTx() (*store.StepTx, error) {
	a.mu.Lock()
	inherited := a.tx
	a.mu.Unlock()
	if inherited != nil {
		return inherited, nil
	}
	slots, process := a.runtime.txSlots, a.instance.Process
	// A step that a limit has admitted would lose its turn there.
	displaceable := a.runner.poller != nil && len(a.node.Limits) == 0
	if err := slots.acquire(a.ctx, process, a.instance.Priority, displaceable); err != nil {
		return nil, err
	}
	tx, err := a.runtime.Store.BeginStep(a.ctx, a.node.AttemptTimeout())
	if err != nil {
		slots.releaseUnused(process)
		return nil, err
	}
	slots.assign(tx, process)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tx = tx
	return tx, nil
}

func (c *runtime) rollBack(tx *store.StepTx) {
	tx.Rollback()
	c.txSlots.release(tx)
}

// commitStep writes a Tx step's result in the step's own transaction.
func (h *runner) commitStep(in intent, r report) error {
	s, base, lease, events := h.runtime.Store, h.instance, h.lease, []machine.Event{r.Result}
	write := func(tx *store.Tx) (*store.Write, error) {
		if w, err := in.optimistic(s, base, events); err == nil {
			if stored, err := tx.Write(w); err != nil || stored[0] {
				return w, err
			}
		}
		return tx.Change(base.ID, func(l *store.Locked) (*store.Write, error) {
			if t := l.State.Token(r.Run); t == nil || !t.Open || t.Try != r.Try {
				return nil, errSuperseded
			}
			return in.underLock(lease, events)(l)
		})
	}
	handOn := len(h.running) == 0 && r.tx.Age() < handOnFor
	committed, err := r.tx.Commit(h.ctx, write, func(w *store.Write) time.Duration {
		if !handOn {
			return 0
		}
		if next := soleTxStep(w.After); next != nil {
			return next.AttemptTimeout()
		}
		return 0
	})
	if h.nextTx = committed.Next; h.nextTx == nil {
		h.runtime.txSlots.release(r.tx)
	}
	if err == nil {
		h.adopt(committed.Write)
	} else if !store.IsCommitRejected(err) && !errors.Is(err, errSuperseded) && !errors.Is(err, errLeaseLost) {
		h.runtime.logRetry(h.ctx, "commit a Tx step", err) // no attempt is used, so the history will not show it
	}
	return err
}

// soleTxStep returns the step of the only open attempt, if that needs a
// transaction and has nothing else to wait for.
func soleTxStep(i *store.Instance) *graph.Node {
	open := i.State.OpenAttempts()
	if len(open) != 1 || open[0].Token.Phase != machine.Acting || open[0].Token.Undoing != nil || i.Payload == nil {
		return nil
	}
	if node := i.Graph.Node(open[0].Token.Node); node.Kind == graph.Tx && len(node.Limits) == 0 {
		return node
	}
	return nil
}
