package worker

import (
	"errors"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// handOnFor is how long consecutive Tx steps keep one connection, which others may be waiting for.
const handOnFor = 100 * time.Millisecond

var errSuperseded = errors.New("the attempt is no longer open")

// beginTx waits for a slot and a connection, neither of which counts against the timeout.
func (a *attempt) beginTx() (*pg.StepTx, error) {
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
	tx, err := a.runtime.store.BeginStep(a.ctx, a.node.AttemptTimeout())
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

func (rt *runtime) rollBack(tx *pg.StepTx) {
	tx.Rollback()
	rt.txSlots.release(tx)
}

// commitStep writes a Tx step's result in the step's own transaction.
func (rn *runner) commitStep(in intent, r *report) error {
	s, base, lease, result := rn.runtime.store, rn.instance, rn.lease, r.Result
	write := func(tx *store.Tx) (*store.Write, error) {
		if w, err := in.optimistic(s, base, []machine.Event{result}); err == nil {
			if stored, err := tx.Write(w); err != nil || stored[0] {
				return w, err
			}
		}
		return tx.Change(base.ID, in.whileOpen(lease, result))
	}
	handOn := len(rn.running) == 0 && r.tx.Age() < handOnFor
	var written *store.Write // read only after a commit, when write has returned
	chained, err := s.CommitStep(rn.ctx, r.tx, func(tx *store.Tx) (_ time.Duration, err error) {
		if written, err = write(tx); err != nil || !handOn {
			return 0, err
		}
		if next := soleTxStep(written.After); next != nil && rn.runtime.batchOf(written.After, next) == nil {
			return next.AttemptTimeout(), nil
		}
		return 0, nil
	})
	if chained {
		rn.nextTx = r.tx
	} else {
		rn.runtime.txSlots.release(r.tx)
	}
	if err == nil {
		rn.adopt(written)
	} else if !pg.IsCommitRejected(err) && !errors.Is(err, errSuperseded) && !errors.Is(err, errLeaseLost) {
		rn.runtime.worker.logRetry(rn.ctx, "commit a Tx step", err) // no attempt is used, so the history will not show it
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
