package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// A signal by label is always stored first, and then matched. The sender matches
// it, and so does whoever adds its label. If their transactions overlap, neither
// sees the other, so it is also looked at again, at growing intervals and once
// after it has expired. Nobody waits for a lock, which a host's transaction may hold.

// LabelSignal is a signal for the live instances of a process that have a label.
type LabelSignal struct {
	Process string
	// Label is the label's name, as tenant.Key makes it.
	Label, Value string
	Name, ID     string
	Actor        string
	Body         json.RawMessage
	KeepFor      time.Duration
}

// KeptSignal is a stored LabelSignal.
type KeptSignal struct {
	ID                            int64
	Process, Label, Value, Digest string
	Name                          string `db:"signal"`
	MessageID                     string `db:"message_id"`
	Actor                         string
	CreatedAt                     time.Time `db:"created_at"`
	ExpiresAt                     time.Time `db:"expires_at"`
}

// KeptColumns selects a KeptSignal.
const KeptColumns = `id, process, label, coalesce(value, '') AS value, digest, signal, message_id, coalesce(actor, '') AS actor, created_at, expires_at`

// keepSQL stores a signal, and returns no row if there is an earlier copy.
const keepSQL = `
INSERT INTO {s}.process_label_signal (created_at, expires_at, check_at, process, label, digest, signal, message_id, actor, value, body)
VALUES ({now}, {in $9::bigint}, {now}, $1, $2, $3, $4, $5, nullif($6, ''), $7, $8::text::jsonb)
ON CONFLICT (digest, message_id, signal, label, process) DO NOTHING
RETURNING ` + KeptColumns

// keepAgainSQL replaces an earlier copy that expired, did not fit or was never
// used by its recipient. Citus allows no subquery in ON CONFLICT.
const keepAgainSQL = `
UPDATE {s}.process_label_signal k SET created_at = {now}, expires_at = {in $9::bigint},
	check_at = {now}, delivered_at = NULL, instance_id = NULL, actor = nullif($6, ''), value = $7, body = $8::text::jsonb
WHERE ` + sameSignalSQL + ` AND CASE WHEN k.delivered_at IS NULL THEN k.expires_at < {now} ELSE NOT EXISTS (
	SELECT FROM {s}.process_instance i, {s}.process_inbox m
	WHERE i.id = k.instance_id AND m.kind = 'signal' AND m.business_key = i.business_key AND m.process = i.process AND m.signal = k.signal AND m.message_id = k.message_id
	  AND (m.consumed_at IS NOT NULL OR i.finished_at IS NULL OR i.successor_id IS NOT NULL)) END
RETURNING ` + KeptColumns

const sameSignalSQL = `digest = $3 AND message_id = $5 AND signal = $4 AND label = $2 AND process = $1`

// SignalLabelled stores a signal, and reports whether it has reached an instance.
func (tx *Tx) SignalLabelled(s LabelSignal) (delivered bool, err error) {
	if err := cmp.Or(tx.Scope().Check(s.Process, s.Label), tx.checkLabel(s.Process, tenant.Plain(s.Label)), tx.CheckKeys()); err != nil {
		return false, err
	}
	defer tx.Unconfine()()
	d, err := tx.Digester()
	if err != nil {
		return false, err
	}
	digest := indexed(d, s.Value)[0]
	args := []any{s.Process, s.Label, digest, s.Name, s.ID, s.Actor, tx.SecretText(s.Value), tx.SecretJSON(s.Body), s.KeepFor.Microseconds()}
	var kept []KeptSignal
	for len(kept) == 0 {
		if kept, err = pg.Select[KeptSignal](tx, keepSQL, args...); err == nil && len(kept) == 0 {
			kept, err = pg.Select[KeptSignal](tx, keepAgainSQL, args...)
		}
		if err != nil {
			return false, err
		}
		if len(kept) == 0 {
			delivered, err := pg.Value[bool](tx, `SELECT delivered_at IS NOT NULL FROM {s}.process_label_signal WHERE `+sameSignalSQL, args[:5]...)
			if !errors.Is(err, pg.ErrNotFound) { // or else the earlier copy has just been deleted
				return delivered, err
			}
		}
	}
	holders, err := tx.holders(kept)
	if err != nil || len(holders[0]) == 0 {
		return false, err
	}
	matched, err := tx.matchSignals([]string{digest})
	return slices.Contains(matched, kept[0].ID), err
}

// checkLabel refuses a name that no version of the process has, since its signal could only expire.
func (tx *Tx) checkLabel(process, name string) error {
	has, err := tx.AnyVersion(process, func(g *graph.Graph) bool { return g.HasLabel(name) })
	if err == nil && !has {
		return text.Invalid("process %q has no label %q; add it to the definition with Label", process, name)
	}
	return err
}

// holders returns, for each signal, the live instances that have its label and had it before the signal expired.
func (tx *Tx) holders(signals []KeptSignal) ([][]Recipient, error) {
	d, err := tx.Digester()
	if err != nil {
		return nil, err
	}
	type probe struct {
		n           int
		term, value string
	}
	var probes []probe
	for n, s := range signals {
		values := indexed(d, s.Value)
		for i, term := range terms(d, s.Value) {
			probes = append(probes, probe{n, term, values[i]})
		}
	}
	rows, err := pg.Select[struct {
		N int
		Recipient
	}](tx, `
		SELECT p.n, i.id, i.process, i.business_key AS key
		FROM unnest($1::int[], $2::text[], $3::text[], $4::text[], $5::text[], $6::bigint[]) AS p(n, term, value, name, process, expiry),
		LATERAL (SELECT instance_id FROM {s}.process_label WHERE term = p.term AND value = p.value AND name = p.name AND since <= {at p.expiry} OFFSET 0) l,
		LATERAL (SELECT id, process, business_key, finished_at FROM {s}.process_instance WHERE id = l.instance_id OFFSET 0) i
		WHERE i.process = p.process AND i.finished_at IS NULL ORDER BY i.id`,
		pg.Ints(probes, func(p probe) int { return p.n }), pg.Texts(probes, func(p probe) string { return p.term }), pg.Texts(probes, func(p probe) string { return p.value }),
		pg.Texts(probes, func(p probe) string { return tenant.Plain(signals[p.n].Label) }), pg.Texts(probes, func(p probe) string { return signals[p.n].Process }),
		pg.Ints(probes, func(p probe) machine.Time { return machine.TimeOf(signals[p.n].ExpiresAt) }))
	holders := make([][]Recipient, len(signals))
	for _, row := range rows {
		if tenant.Of(row.Key) == tenant.Of(signals[row.N].Label) {
			holders[row.N] = append(holders[row.N], row.Recipient)
		}
	}
	return holders, err
}

// matchSignals delivers what it can of the signals that wait for these values, and returns their ids.
// Those for one label go in the order that they were sent, so one that cannot go holds up the rest.
func (tx *Tx) matchSignals(digests []string) (delivered []int64, _ error) {
	if len(digests) == 0 {
		return nil, nil
	}
	const waiting = ` FROM {s}.process_label_signal WHERE digest = ANY($1::text[]) AND check_at IS NOT NULL`
	ours, err := pg.Column[int64](tx, `SELECT id`+waiting+` FOR NO KEY UPDATE SKIP LOCKED`, pg.Strings(digests))
	if err != nil || len(ours) == 0 {
		return nil, err
	}
	slices.Sort(ours)
	all, err := pg.Select[KeptSignal](tx, `SELECT `+KeptColumns+waiting+` ORDER BY created_at, id`, pg.Strings(digests))
	if err != nil {
		return nil, err
	}
	holders, err := tx.holders(all)
	if err != nil {
		return nil, err
	}
	heldUp := map[[3]string]bool{}
	for n, s := range all {
		address := [3]string{s.Process, s.Label, s.Digest}
		if heldUp[address] || len(holders[n]) == 0 {
			continue
		}
		_, sent := slices.BinarySearch(ours, s.ID)
		if sent {
			if sent, err = tx.deliverKept(s, holders[n]); err != nil {
				return nil, err
			}
		}
		if heldUp[address] = !sent; sent {
			delivered = append(delivered, s.ID)
		}
	}
	return delivered, nil
}

// deliverKept reports false if the signal must wait: its holders have just
// ended, or one's backlog is full. The inbox drops what the others get twice.
func (tx *Tx) deliverKept(s KeptSignal, holders []Recipient) (bool, error) {
	body, err := pg.Value[[]byte](tx, `SELECT body FROM {s}.process_label_signal WHERE id = $1`, s.ID)
	if err != nil {
		return false, err
	}
	first, crowded := "", false
	for _, to := range holders {
		switch id, err := tx.Signal(Signal{Process: to.Process, Key: to.Key, Name: s.Name, ID: s.MessageID, Actor: s.Actor, Body: body}); {
		case err == nil:
			first = cmp.Or(first, id)
		case errors.Is(err, payload.ErrTooLarge):
			crowded = true
		case !errors.Is(err, ErrFinished):
			return false, err
		}
	}
	if first == "" || crowded {
		return false, nil
	}
	_, err = tx.Exec(`UPDATE {s}.process_label_signal SET delivered_at = {now}, check_at = NULL, instance_id = $2, value = NULL, body = NULL WHERE id = $1`, s.ID, first)
	return true, err
}

// recheckBatch is how many kept signals one transaction looks at again.
const recheckBatch = 500

// RecheckSignals looks again at kept signals whose time has come, and reports whether there may be more.
func (tx *Tx) RecheckSignals() (more bool, _ error) {
	due, err := pg.Select[KeptSignal](tx, `
		SELECT `+KeptColumns+` FROM {s}.process_label_signal WHERE check_at <= {now} ORDER BY check_at LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED`, recheckBatch)
	if err != nil || len(due) == 0 {
		return false, err
	}
	holders, err := tx.holders(due)
	if err != nil {
		return false, err
	}
	var digests []string
	var held []int64
	for n, s := range due {
		if len(holders[n]) > 0 {
			digests, held = append(digests, s.Digest), append(held, s.ID)
		}
	}
	if _, err := tx.matchSignals(digests); err != nil {
		return false, err
	}
	// The extra minute is for a label that was added in time by a transaction that has yet to commit.
	_, err = tx.Exec(`
		UPDATE {s}.process_label_signal SET check_at = CASE WHEN expires_at > {in -60000000} OR id = ANY($2::bigint[])
			THEN {in least(greatest(extract(epoch FROM $3::timestamptz - created_at) * 1e6, 500000), 60000000)} END
		WHERE id = ANY($1::bigint[]) AND delivered_at IS NULL`,
		pg.Ints(due, func(s KeptSignal) int64 { return s.ID }), pg.Ints(held, func(id int64) int64 { return id }), tx.Store.Clock.Now().Std())
	return len(due) == recheckBatch, err
}

// RecheckSignals is Tx.RecheckSignals until nothing is due.
func RecheckSignals(ctx context.Context, source Source) (err error) {
	for more := true; more && err == nil; {
		more, err = InTx(ctx, source, pg.Write, (*Tx).RecheckSignals)
	}
	return err
}
