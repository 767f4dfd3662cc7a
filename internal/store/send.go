package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
)

// MaxUnconsumed is how many signals may wait for one instance.
const MaxUnconsumed = 1000

// Signal is a signal for the latest generation of a business key.
type Signal struct {
	Process, Key string
	Name, ID     string
	Actor        string
	Body         json.RawMessage
}

// Signal stores a signal without locking its instance, and returns that
// instance's id. A duplicate is accepted and dropped, even after the end.
func (tx *Tx) Signal(s Signal) (string, error) {
	if tx.Scope().Check(s.Process, s.Key) != nil {
		return "", instanceNotFound(s.Process, s.Key)
	}
	tx = tx.ForKey(s.Key)
	defer tx.Unconfine()()
	if instance, err := pg.First(tx.storeSignals("", s)); err != nil || instance != "" {
		return instance, err
	}
	row, err := pg.Get[struct {
		ID                       string
		Finished, Crowded, Known bool
	}](tx, `
		SELECT id, finished_at IS NOT NULL AS finished, `+crowdedSQL+` AS crowded, EXISTS (
			SELECT FROM {s}.process_inbox WHERE kind = 'signal' AND business_key = $2 AND process = $1 AND signal = $3 AND message_id = $4) AS known
		FROM {s}.process_instance i WHERE business_key = $2 AND process = $1 ORDER BY generation DESC LIMIT 1`, s.Process, s.Key, s.Name, s.ID)
	if errors.Is(err, pg.ErrNotFound) {
		return "", instanceNotFound(s.Process, s.Key)
	}
	if err == nil && row.Known && !row.Finished {
		var freed bool
		if freed, err = tx.freeMessageID(s, row.ID); freed {
			return tx.Signal(s)
		}
	}
	switch {
	case err != nil || row.Known:
		return row.ID, err
	case row.Finished:
		return row.ID, fmt.Errorf("signal %q for %s: %w", s.Name, tenant.Quote(s.Key), ErrFinished)
	case row.Crowded:
		return row.ID, fmt.Errorf("the backlog of %q is %w: %d signals are unconsumed; check that the process waits for %q",
			tenant.Plain(s.Key), payload.ErrTooLarge, MaxUnconsumed, s.Name)
	}
	return tx.Signal(s) // what kept it out has changed between the two statements
}

// freeMessageID takes a signal's id from an earlier copy that its instance ended
// without using, and reports whether there was one. That copy stays visible.
func (tx *Tx) freeMessageID(s Signal, target string) (bool, error) {
	n, err := tx.Exec(`
UPDATE {s}.process_inbox m SET message_id = NULL
WHERE kind = 'signal' AND business_key = $2 AND process = $1 AND signal = $3 AND message_id = $4 AND consumed_at IS NULL AND instance_id <> $5
  AND EXISTS (SELECT FROM {s}.process_instance WHERE id = m.instance_id AND finished_at IS NOT NULL AND successor_id IS NULL)`,
		s.Process, s.Key, s.Name, s.ID, target)
	return n > 0, err
}

// Cancel stores a request to cancel, and returns the instance's id. Its lock
// stops the instance from finishing unseen (see writeStatement) and nothing else.
// Cancelling what is already cancelled succeeds, so that it can be repeated.
func (tx *Tx) Cancel(process, key string, by machine.By) (string, error) {
	if err := tx.CheckKeys(); err != nil {
		return "", err
	}
	for {
		row, err := pg.Get[struct {
			ID, Status string
			Continued  bool
		}](tx, `
			SELECT id, status, successor_id IS NOT NULL AS continued FROM {s}.process_instance
			WHERE business_key = $2 AND process = $1 ORDER BY generation DESC LIMIT 1 FOR KEY SHARE`, process, key)
		switch status := machine.Status(row.Status); {
		case errors.Is(err, pg.ErrNotFound):
			return "", instanceNotFound(process, key)
		case err != nil || status == machine.StatusCancelled:
			return row.ID, err
		case !status.Final():
			return row.ID, tx.post(envelope{row.ID, kindCancel, machine.Cancel{By: by}})
		case row.Continued:
			// It may have handed over to its own next generation while we waited for the lock.
			if latest, err := tx.Latest(process, key); err != nil {
				return "", err
			} else if latest.ID != row.ID {
				continue
			}
		}
		return row.ID, fmt.Errorf("cancel %s: %w as %s", tenant.Quote(key), ErrFinished, row.Status)
	}
}

// SignalWithStart starts an instance unless the key has one, and signals it. A
// new instance of a graph that begins on this signal starts there, and uses it up.
func (tx *Tx) SignalWithStart(origin Origin, start Start, signal Signal) (Started, error) {
	tx = tx.ForKey(start.Key)
	if err := origin.resolve(tx); err != nil {
		return Started{}, err
	}
	for _, starter := range origin.Version.Graph.Starters {
		if starter.Signal == signal.Name {
			origin.Node = starter.Node
			origin.Detail = fmt.Sprintf("by signal %q", signal.Name)
		}
	}
	begins := origin.Node != ""
	if begins && bytes.HasPrefix(signal.Body, []byte("{")) {
		start.Payload = payload.Patch{{Value: signal.Body}}.Apply(start.Payload)
	}
	started, err := pg.First(tx.Start(origin, start))
	if err != nil {
		return started, err
	}
	if _, err = tx.Signal(signal); err == nil && begins && started.Created {
		_, err = tx.Exec(`
			UPDATE {s}.process_inbox SET delivered_at = {now}, consumed_at = {now}
			WHERE kind = 'signal' AND business_key = $2 AND process = $1 AND signal = $3 AND message_id = $4 AND consumed_at IS NULL`,
			signal.Process, signal.Key, signal.Name, signal.ID)
	}
	return started, err
}

// KnowsSignal reports whether a signal with this message id has been sent to the
// instance or, if that has ended, to any generation of its key.
func (l *Locked) KnowsSignal(name, id string) (bool, error) {
	return pg.Value[bool](l.Tx, `
		SELECT EXISTS (
			SELECT FROM {s}.process_inbox
			WHERE kind = 'signal' AND business_key = $1 AND process = $2 AND signal = $3 AND message_id = $4
			  AND ($5 OR instance_id = $6 OR consumed_at IS NOT NULL))`, l.Key, l.Process, name, id, l.Status.Final(), l.ID)
}
