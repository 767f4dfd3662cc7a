package store

import (
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// tellParents reports to each parent that its child has ended, parked or resumed.
func (tx *Tx) tellParents(writes []*Write) error {
	var envelopes []envelope
	for _, w := range writes {
		parent := w.Before.Parent
		if parent.ID == "" {
			continue
		}
		for _, escalation := range w.Escalations {
			escalation.Run, escalation.Item = parent.Run, parent.Item
			envelopes = append(envelopes, envelope{parent.ID, kindEscalation, escalation})
		}
		update, changed := machine.UpdateForParent(w.Before.Graph, &w.Before.State, w.Before.Status, w.Status, w.Ending, w.Now)
		update.Run, update.Item = parent.Run, parent.Item
		switch {
		case update.Irreversible:
			envelopes = append(envelopes, envelope{parent.ID, kindIrreversible, update})
		case changed:
			envelopes = append(envelopes, envelope{parent.ID, kindChild, update})
		}
	}
	return tx.post(envelopes...)
}

func (tx *Tx) carryOut(w *Write, order machine.FamilyOrder) error {
	switch parent := w.After; order.Action {
	case machine.StoreItems:
		_, err := tx.Exec(`
			INSERT INTO {s}.process_item (instance_id, run, item, payload)
			SELECT $1, $2, n - 1, payload::jsonb FROM unnest($3::text[]) WITH ORDINALITY AS i(payload, n)`,
			parent.ID, order.Run, pg.Texts(order.Items, func(item json.RawMessage) []byte { return tx.SecretBytes(item) }))
		return err
	case machine.StartChildren:
		return tx.startChildren(parent, order)
	case machine.CancelChildren:
		return tx.stopChildren(parent, order.Run, kindCancel)
	case machine.DismissChildren:
		return tx.stopChildren(parent, order.Run, kindDismiss)
	case machine.TerminateChildren:
		return tx.stopChildren(parent, order.Run, kindTerminate)
	case machine.SendBroadcast:
		return tx.sendBroadcast(parent, order)
	case machine.UndoLastChild:
		return tx.undoLastChild(parent, order.Run)
	default:
		return tx.startSuccessor(parent, order)
	}
}

// childKey begins with the root's key, so that a search by prefix finds the
// family, and is unique by parent, run and item.
func childKey(parent *Instance, run, item int) string {
	root, _ := parent.RootKey()
	sum := sha256.Sum256([]byte(parent.ID))
	return tenant.Key(tenant.Of(parent.Key), fmt.Sprintf("%s~%x-%d-%d", text.Cut(root, rootInChildKey), sum[:8], run, item))
}

// rootInChildKey is how many bytes of the root's key a child's key begins with.
const rootInChildKey = 200

// RootKey returns the key of the family's root as far as i's own key has it, and whether that is surely all of it.
func (i *Instance) RootKey() (key string, whole bool) {
	// The root's own key may have a "~" too, but a suffix has only the one.
	key = tenant.Plain(i.Key)
	if at := strings.LastIndex(key, "~"); i.Parent.ID != "" && at >= 0 {
		return key[:at], at <= rootInChildKey-utf8.UTFMax
	}
	return key, true
}

// RootKey reads the key of the instance's furthest ancestor.
func (tx *Tx) RootKey(id string) (string, error) {
	return pg.Value[string](tx, `
		WITH RECURSIVE above AS (
			SELECT 0 AS depth, parent_id, business_key FROM {s}.process_instance WHERE id = $1
			UNION ALL
			SELECT a.depth + 1, p.parent_id, p.business_key FROM above a JOIN {s}.process_instance p ON p.id = a.parent_id
		)
		SELECT split_part(business_key, chr(31), 1) FROM above ORDER BY depth DESC LIMIT 1`, id)
}

// callee returns the version to start, or the current one if it has been pruned meanwhile.
func (tx *Tx) callee(order machine.FamilyOrder) (*Version, error) {
	id := VersionID{order.Process, order.Version}
	exists, err := pg.Value[bool](tx, `SELECT EXISTS (SELECT FROM {s}.process_definition WHERE process = $1 AND version = $2)`, id.Process, id.Number)
	if err != nil {
		return nil, err
	}
	if exists {
		return tx.Version(id)
	}
	return tx.Current(id.Process)
}

func (tx *Tx) startChildren(parent *Instance, order machine.FamilyOrder) error {
	version, err := tx.callee(order)
	if err != nil {
		return err
	}
	starts, err := pg.ScanAll(tx, `DELETE FROM {s}.process_item WHERE instance_id = $1 AND run = $2 AND item >= $3 AND item < $4 RETURNING item, payload`,
		[]any{parent.ID, order.Run, order.From, order.To}, func(rows *sql.Rows, s *Start) error {
			err := tx.Scan(rows, &s.item, (*[]byte)(&s.Payload))
			s.ID, s.Key, s.Priority = NewID(), childKey(parent, order.Run, s.item), parent.Priority
			return err
		})
	if err != nil {
		return err
	}
	started, err := tx.Start(Origin{
		Version: version, Metadata: parent.Metadata, Detail: fmt.Sprintf("child of %q", tenant.Plain(parent.Key)),
		parent: Parent{ID: parent.ID, Run: order.Run}, inheritance: order.Inheritance,
	}, starts...)
	if err == nil && (len(started) != order.To-order.From || slices.ContainsFunc(started, func(s Started) bool { return !s.Created })) {
		return fmt.Errorf("%w: the items of run %d are gone or their keys are taken", pg.ErrDamaged, order.Run)
	}
	return err
}

// stopChildren writes to the live children, and to one that is about to be reopened.
func (tx *Tx) stopChildren(parent *Instance, run int, kind string) error {
	tx.event.Mail = true
	if _, err := tx.Exec(`DELETE FROM {s}.process_item WHERE instance_id = $1 AND run = $2`, parent.ID, run); err != nil {
		return err
	}
	_, err := tx.Exec(`
		INSERT INTO {s}.process_inbox (instance_id, kind, body, created_at)
		SELECT id, $3, '{"reason": "its parent no longer needs it"}', {now} FROM {s}.process_instance c
		WHERE parent_id = $1 AND parent_run = $2 AND CASE
			WHEN finished_at IS NULL THEN true
			WHEN undoable THEN EXISTS (SELECT FROM {s}.process_inbox m WHERE m.instance_id = c.id AND m.delivered_at IS NULL OFFSET 0) END`, parent.ID, run, kind)
	return err
}

func (tx *Tx) undoLastChild(parent *Instance, run int) error {
	child, err := pg.Value[string](tx, `
		SELECT id FROM {s}.process_instance WHERE undoable AND parent_id = $1 AND parent_run = $2
		ORDER BY finished_at DESC, parent_item DESC LIMIT 1`, parent.ID, run)
	if errors.Is(err, pg.ErrNotFound) {
		return tx.post(envelope{parent.ID, kindChild, machine.ChildUpdate{Run: run, None: true}})
	}
	if err != nil {
		return err
	}
	return tx.post(envelope{child, kindCancel, machine.Cancel{By: machine.By{Reason: "its parent is undoing its work"}, Reopen: true}})
}

// startSuccessor starts the next instance under the same key, in the same
// family, and passes it the signals that are still unconsumed.
func (tx *Tx) startSuccessor(from *Instance, order machine.FamilyOrder) error {
	version, err := tx.callee(order)
	if err != nil {
		return err
	}
	latest, err := tx.Latest(order.Process, from.Key)
	if err != nil && !errors.Is(err, pg.ErrNotFound) {
		return err
	}
	if err == nil && !latest.Status.Final() {
		return fmt.Errorf("the hand-over %w: process %q already has a live instance %q; let it finish or cancel it, then retry", pg.ErrUnstorable, order.Process, tenant.Plain(from.Key))
	}
	inheritance := order.Inheritance
	if b := inheritance.Backlog; b != nil && b.Mailbox == "" {
		inheritance.Backlog = &machine.Backlog{Names: b.Names, Latest: b.Latest, Mailbox: NewID()}
	}
	next, err := pg.First(tx.Start(Origin{
		Version: version, After: latest.Generation, Metadata: from.Metadata, Detail: fmt.Sprintf("handed over by %q", from.Process),
		parent: from.Parent, inheritance: inheritance,
	}, Start{ID: NewID(), Key: from.Key, Payload: order.Items[0], Priority: from.Priority, item: from.Parent.Item}))
	if err != nil {
		return err
	}
	if !next.Created {
		return pg.ErrBusy
	}
	if _, err := tx.Exec(`UPDATE {s}.process_instance SET successor_id = $2 WHERE id = $1`, from.ID, next.ID); err != nil {
		return err
	}
	return tx.passSignals(from.ID, next.ID, inheritance.Backlog)
}

// Child is an ended child instance.
type Child struct {
	Item    int
	Key     string
	Status  machine.Status
	Reason  string
	Payload []byte
}

// Children returns a run's children for the items from from up to, but not including, to.
func (tx *Tx) Children(parentID string, run, from, to int) ([]Child, error) {
	return pg.Select[Child](tx, `
		SELECT parent_item AS item, split_part(business_key, chr(31), 1) AS key, status, coalesce(reason, '') AS reason, payload FROM {s}.process_instance
		WHERE parent_id = $1 AND parent_run = $2 AND parent_item >= $3 AND parent_item < $4 AND successor_id IS NULL
		ORDER BY parent_item`, parentID, run, from, to)
}
