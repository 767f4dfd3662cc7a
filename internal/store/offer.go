package store

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/google/uuid"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/text"
)

const kindWork = "offer"

// WorkID names a task or a piece of external work.
type WorkID struct {
	InstanceID string `db:"instance_id"`
	Run        int    `db:"run"`
}

func (id WorkID) String() string { return fmt.Sprintf("%s-%d", id.InstanceID, id.Run) }

// ParseWorkID reads what WorkID.String wrote. Anything else names nothing, and so is ErrNotFound.
func ParseWorkID(s string) (WorkID, error) {
	const uuidLength = 36
	if len(s) > uuidLength && s[uuidLength] == '-' && uuid.Validate(s[:uuidLength]) == nil {
		if run, err := strconv.ParseUint(s[uuidLength+1:], 10, 31); err == nil {
			return WorkID{s[:uuidLength], int(run)}, nil
		}
	}
	return WorkID{}, fmt.Errorf("task %q: %w", text.Cut(s, 64), ErrNotFound)
}

// workEvent reads a message from a person or an outside worker.
func workEvent(m message) (machine.Event, error) {
	if m.kind != kindWork {
		return nil, fmt.Errorf("a message of kind %q was %w", m.kind, graph.ErrNewerFormat)
	}
	news, err := decodeEvent[machine.WorkUpdate](m)
	news.At = cmp.Or(news.At, m.at)
	return news, err
}

// storeWork hands out and calls back tasks and external work. It never waits
// for a row, which a host's transaction may hold for long: the machine asks again.
func (tx *Tx) storeWork(writes []*Write) error {
	for _, w := range writes {
		for _, order := range w.Work {
			carryOut := tx.orderTask
			if w.After.Graph.Node(order.Node).Kind == graph.External {
				carryOut = tx.orderExternal
			}
			if err := carryOut(w, order); err != nil {
				return err
			}
		}
	}
	return nil
}

// answerIfGone tells the machine that a row which it could not lock does not
// exist, as after a deletion by hand, so that it does not ask for ever.
func (tx *Tx) answerIfGone(table string, id WorkID, order machine.WorkOrder) error {
	exists, err := Value[bool](tx, `SELECT EXISTS (SELECT FROM {s}.`+table+` WHERE instance_id = $1 AND run = $2)`, id.InstanceID, id.Run)
	if err != nil || exists || order.Action == machine.Drop {
		return err
	}
	return tx.post(envelope{id.InstanceID, kindWork, machine.WorkUpdate{Run: id.Run, Doubt: true, Verdict: &machine.Verdict{Kind: machine.WorkCancelled}}})
}

// Awaits reports whether the instance still waits for the work of this run.
func (i *Instance) Awaits(run int) bool {
	t := i.State.Token(run)
	return t != nil && t.Phase == machine.Offered
}
