package store

import (
	"cmp"
	"errors"
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
)

// A start only adds a row to its queue, and posts itself a message, so that a
// host's transaction holds no lock on the queue. Turns are given by the engine's
// own transactions, under the queue's advisory lock: by the one that delivers
// that message, and by the one that finishes a member. Whichever comes second sees the other.
const (
	kindJoined = "joined queue"
	kindTurn   = "turn"
)

// enqueue holds back those of the new instances, given by their ids, that have a queue.
func (tx *Tx) enqueue(origin Origin, ids []string, starts []Start) error {
	var (
		members, queues, states []string
		notices                 []envelope
		seen                    = map[string]bool{}
	)
	for i, start := range starts {
		if start.Queue == "" {
			continue
		}
		state := machine.NewQueued(cmp.Or(origin.Node, origin.Version.Graph.Start), start.At, start.Queue)
		queue := tenant.Key(tenant.Of(start.Key), start.Queue)
		members, queues, states = append(members, ids[i]), append(queues, queue), append(states, tx.secretState(&state))
		if !seen[queue] {
			seen[queue], notices = true, append(notices, envelope{ids[i], kindJoined, machine.Joined{}})
		}
	}
	if len(members) == 0 {
		return nil
	}
	if _, err := tx.Exec(`
		UPDATE {s}.process_instance i SET state = n.state::json, state_format = greatest(i.state_format, 2), status = 'WAITING', next_attempt_at = NULL
		FROM unnest($1::uuid[], $2::text[]) AS n(id, state) WHERE i.id = n.id`, pg.Strings(members), pg.Strings(states)); err != nil {
		return err
	}
	_, err := tx.Exec(`
		INSERT INTO {s}.process_queue_member (instance_id, queue, joined_at)
		SELECT id, queue, {now} FROM unnest($1::uuid[], $2::text[]) WITH ORDINALITY AS m(id, queue, n) ORDER BY n`,
		pg.Strings(members), pg.Strings(queues))
	if err != nil {
		return err
	}
	return tx.post(notices...)
}

// leavesQueue reports whether the write ends a member of a queue. A state that cannot be read may be one's.
func (w *Write) leavesQueue() bool {
	return (w.After.State.Queue != "" || w.blank) && w.Status.Final() && !w.Before.Status.Final()
}

// storeQueues passes on the turns of the members that have ended, and gives one to those that have joined an idle queue.
func (tx *Tx) storeQueues(writes []*Write) error {
	var left, handedOver, queues []string
	for _, w := range writes {
		switch {
		case w.leavesQueue() && slices.ContainsFunc(w.Family, func(o machine.FamilyOrder) bool { return o.Action == machine.StartSuccessor }):
			handedOver = append(handedOver, w.After.ID)
		case w.leavesQueue():
			left = append(left, w.After.ID)
		case slices.ContainsFunc(w.mail, func(m message) bool { return m.kind == kindJoined }):
			queues = append(queues, tenant.Key(tenant.Of(w.After.Key), w.After.State.Queue))
		}
	}
	if len(handedOver) > 0 {
		if _, err := tx.Exec(`
			UPDATE {s}.process_queue_member m SET instance_id = (SELECT successor_id FROM {s}.process_instance WHERE id = m.instance_id)
			WHERE instance_id = ANY($1::uuid[])`, pg.Strings(handedOver)); err != nil {
			return err
		}
	}
	return tx.AdvanceQueues(queues, left)
}

// AdvanceQueues removes members, and then admits the first of their queues, and of the others, where nobody has the turn.
func (tx *Tx) AdvanceQueues(queues, leaving []string) error {
	if len(queues)+len(leaving) == 0 {
		return nil
	}
	defer tx.Unconfine()() // a queue may have members of any process
	// The locks are taken in one order, and before any member's row.
	queues, err := pg.Column[string](tx, `
		SELECT queue FROM (
			SELECT queue, pg_advisory_xact_lock(lock) FROM (
				SELECT queue, hashtextextended('{s} queue ' || queue, 0) AS lock FROM (
					SELECT unnest($1::text[]) COLLATE "C" AS queue UNION SELECT queue FROM {s}.process_queue_member WHERE instance_id = ANY($2::uuid[])
				) named ORDER BY lock OFFSET 0
			) sorted OFFSET 0
		) locked`, pg.Strings(queues), pg.Strings(leaving))
	if err != nil || len(queues) == 0 {
		return err
	}
	if len(leaving) > 0 {
		if _, err := tx.Exec(`DELETE FROM {s}.process_queue_member WHERE instance_id = ANY($1::uuid[])`, pg.Strings(leaving)); err != nil {
			return err
		}
	}
	admitted, err := pg.Column[string](tx, `
		UPDATE {s}.process_queue_member SET admitted_at = {now} WHERE instance_id = ANY(ARRAY(
			SELECT first.instance_id FROM unnest($1::text[]) AS q(queue), LATERAL (
				SELECT instance_id FROM {s}.process_queue_member WHERE queue = q.queue AND admitted_at IS NULL ORDER BY id LIMIT 1) first
			WHERE NOT EXISTS (SELECT FROM {s}.process_queue_member WHERE queue = q.queue AND admitted_at IS NOT NULL OFFSET 0)))
		RETURNING instance_id`, pg.Strings(queues))
	if err != nil {
		return err
	}
	return tx.PostTurns(admitted)
}

// PostTurns tells admitted members that they may begin. Telling one twice does no harm.
func (tx *Tx) PostTurns(ids []string) error {
	turns := make([]envelope, len(ids))
	for i, id := range ids {
		turns[i] = envelope{id, kindTurn, machine.Admit{}}
	}
	return tx.post(turns...)
}

// Neighbours are the members that one waits behind. Each is "" if there is none.
type Neighbours struct {
	// Head has the turn, and Ahead is the last to run before this one.
	Head, Ahead string
}

// Neighbours returns whom an instance waits behind.
func (tx *Tx) Neighbours(id string) (Neighbours, error) {
	n, err := pg.Get[Neighbours](tx, `
		SELECT coalesce((SELECT instance_id::text FROM {s}.process_queue_member h WHERE h.queue = m.queue AND h.admitted_at IS NOT NULL), '') AS head,
			coalesce((SELECT instance_id::text FROM {s}.process_queue_member a WHERE a.queue = m.queue AND a.admitted_at IS NULL AND a.id < m.id
				ORDER BY a.id DESC LIMIT 1), '') AS ahead
		FROM {s}.process_queue_member m WHERE m.instance_id = $1 AND m.admitted_at IS NULL`, id)
	if errors.Is(err, pg.ErrNotFound) {
		return Neighbours{}, nil
	}
	n.Ahead = cmp.Or(n.Ahead, n.Head)
	return n, err
}
