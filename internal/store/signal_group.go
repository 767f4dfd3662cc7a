package store

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
)

// signalSQL stores each signal whose instance is live and has room, unless it is a duplicate.
var signalSQL = `
WITH stored AS (` + storeSignalsSQL + `
)
SELECT * FROM stored`

var storeSignalsSQL = `
	INSERT INTO {s}.process_inbox (instance_id, kind, process, business_key, signal, message_id, actor, body, created_at)
	SELECT i.id, 'signal', s.process, s.key, s.name, s.id, s.actor, s.body, {now}
	FROM (SELECT {signals}) s, LATERAL (
		SELECT id, finished_at, state_format, state FROM {s}.process_instance WHERE business_key = s.key AND process = s.process ORDER BY generation DESC LIMIT 1) i
	WHERE (SELECT ` + limitLockWaitSQL("$1") + `) AND i.finished_at IS NULL AND NOT ` + crowdedSQL + `
	ON CONFLICT (business_key, process, signal, message_id) WHERE kind = 'signal' DO NOTHING
	RETURNING instance_id, process, business_key, signal, message_id`

// crowdedSQL is whether a row named i has as many unconsumed signals as it may.
var crowdedSQL = `(SELECT count(*) >= ` + strconv.Itoa(MaxUnconsumed) + ` FROM {s}.process_inbox
		WHERE instance_id = ANY(` + MailboxesSQL + `) AND kind = 'signal' AND consumed_at IS NULL)`

var signalOne, signalMany = signalRoutine("process_signal_one_v2", true), signalRoutine("process_signal_many_v2", false)

func signalRoutine(name string, oneRow bool) *pg.Routine {
	return &pg.Routine{
		Name: name, Returns: "instance_id uuid, process text, business_key text, signal text, message_id text",
		Statement: strings.Replace(signalSQL, "{signals}", signalColumns.Source(2, oneRow), 1),
	}
}

var signalColumns = pg.Table[Signal]{
	pg.TextColumn("process", "text", func(s Signal) string { return s.Process }),
	pg.TextColumn("key", "text", func(s Signal) string { return s.Key }),
	pg.TextColumn("name", "text", func(s Signal) string { return s.Name }),
	pg.TextColumn("id", "text", func(s Signal) string { return s.ID }),
	pg.OptionalText("actor", func(s Signal) string { return s.Actor }),
	pg.JSONColumn("body", "jsonb", func(s Signal) []byte { return s.Body }),
}

// storeSignals returns, for each signal, the instance that it was stored for, or "".
func (tx *Tx) storeSignals(lockTimeout string, signals ...Signal) ([]string, error) {
	if err := tx.CheckKeys(); err != nil {
		return nil, err
	}
	type identity struct{ process, key, name, id string }
	stored, routine := map[identity]string{}, signalMany
	if len(signals) == 1 {
		routine = signalOne
	}
	secret := slices.Clone(signals)
	for i := range secret {
		secret[i].Body = tx.SecretBytes(secret[i].Body)
	}
	template, args, err := tx.signalStatement(routine, lockTimeout, secret)
	if err != nil {
		return nil, err
	}
	err = tx.Query(template, args, func(rows *sql.Rows) error {
		for rows.Next() {
			var s identity
			var instance string
			if err := rows.Scan(&instance, &s.process, &s.key, &s.name, &s.id); err != nil {
				return err
			}
			stored[s], tx.event.Mail = instance, true
		}
		return nil
	})
	instances := make([]string, len(signals))
	for i, s := range signals {
		instances[i] = stored[identity{s.Process, s.Key, s.Name, s.ID}]
	}
	return instances, err
}

func (tx *Tx) signalStatement(routine *pg.Routine, lockTimeout string, signals []Signal) (string, []any, error) {
	if !tx.OnCitus() {
		return tx.Quickest(routine), signalColumns.AppendArgs([]any{lockTimeout}, signals), nil
	}
	tx.LimitLockWait(lockTimeout)
	ids, err := tx.NextIDs("process_inbox", len(signals))
	return citusSignalSQL[len(signals) == 1], signalColumns.AppendArgs([]any{ids}, signals), err
}

func (s *Store) newSignalGroup() *group[Signal, string] {
	return &group[Signal, string]{
		store: func(ctx context.Context, batch []Signal) ([]string, error) {
			return InTx(ctx, s, pg.Request, func(tx *Tx) ([]string, error) { return tx.storeSignals(groupLockTimeout, batch...) })
		},
		together: func(Signal, Signal) bool { return true },
		size:     func(s Signal) int { return len(s.Body) },
	}
}

// SignalOne is Tx.Signal, committed together with the signals of other callers.
func (s *Store) SignalOne(ctx context.Context, signal Signal) (string, error) {
	// A group runs under no caller's context.
	if tenant.ScopeOf(ctx).Check(signal.Process, signal.Key) != nil {
		return "", instanceNotFound(signal.Process, signal.Key)
	}
	if instance, _ := s.signals.do(ctx, signal); instance != "" {
		return instance, nil
	}
	return InTx(ctx, s, pg.Idempotent, func(tx *Tx) (string, error) { return tx.Signal(signal) })
}
