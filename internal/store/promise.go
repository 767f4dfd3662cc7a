package store

import (
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// PromiseMissedSQL says whether the promise in a row named p has been missed.
const PromiseMissedSQL = `(p.status = 'MISSED' OR p.status = 'OPEN' AND p.due_at < {now})`

func (tx *Tx) storePromises(writes []*Write) error {
	type row struct {
		*Instance
		machine.PromiseUpdate
	}
	var rows []row
	for _, w := range writes {
		// One statement cannot write a row twice, and the last update says all.
		for n, update := range w.Promises {
			if !slices.ContainsFunc(w.Promises[n+1:], func(later machine.PromiseUpdate) bool { return later.Run == update.Run && later.Name == update.Name }) {
				rows = append(rows, row{w.After, update})
			}
		}
	}
	if len(rows) == 0 {
		return nil
	}
	_, err := tx.Exec(`
		INSERT INTO {s}.process_promise (instance_id, process, process_version, run, step, name, status, started_at, due_at, ended_at)
		SELECT id, process, version, run, step, name, status, {at started}, {at due}, {at nullif(ended, 0)}
		FROM unnest($1::uuid[], $2::text[], $3::int[], $4::int[], $5::text[], $6::text[], $7::text[], $8::bigint[], $9::bigint[], $10::bigint[])
			AS p(id, process, version, run, step, name, status, started, due, ended)
		ON CONFLICT (instance_id, run, name) DO UPDATE SET status = excluded.status, ended_at = excluded.ended_at`,
		pg.Texts(rows, func(r row) string { return r.ID }),
		pg.Texts(rows, func(r row) string { return r.Process }),
		pg.Ints(rows, func(r row) int { return r.Number }),
		pg.Ints(rows, func(r row) int { return r.Run }),
		pg.Texts(rows, func(r row) string { return r.Step }),
		pg.Texts(rows, func(r row) string { return r.Name }),
		pg.Texts(rows, func(r row) machine.PromiseStatus { return r.PromiseUpdate.Status }),
		pg.Ints(rows, func(r row) machine.Time { return r.Started }),
		pg.Ints(rows, func(r row) machine.Time { return r.Due }),
		pg.Ints(rows, func(r row) machine.Time { return r.Ended }))
	return err
}
