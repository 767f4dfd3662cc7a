package search

import (
	"database/sql"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// Promise is how one of an instance's promises stands.
type Promise struct {
	Step, Name string
	Status     machine.PromiseStatus
	Due        time.Time    `db:"due_at"`
	Ended      sql.NullTime `db:"ended_at"`
}

// PromisesOf returns an instance's latest promises, in the order in which they were made.
func PromisesOf(tx *store.Tx, id string, limit int) ([]Promise, error) {
	return pg.Select[Promise](tx, `
		SELECT step, name, CASE WHEN `+store.PromiseMissedSQL+` THEN 'MISSED' ELSE status END AS status, due_at, ended_at
		FROM (SELECT * FROM {s}.process_promise WHERE instance_id = $1 ORDER BY run DESC, name DESC LIMIT $2) p
		ORDER BY run, name`, id, limit)
}
