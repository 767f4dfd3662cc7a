package pg

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/machine"
)

// Citus keeps a distributed schema on one node, and its coordinator forwards each
// statement there. This file makes up for what does not follow the statement:
//
//   - Settings stay on the coordinator, so every statement runs in a transaction that first makes them on the node.
//   - A read would use the node's clock and a write the coordinator's, so {now} is a parameter.
//   - A move of the schema waits for writers but not for locks, so whoever locks first writes.
//   - A node's own sequences have other ranges than the coordinator's, so ids come from NextIDs.

// dialect is what a DB knows of its database.
type dialect = int32

const (
	undetected dialect = iota
	plain
	citus
)

// onCitus reports whether the database has the extension. A schema can be
// distributed at any moment, so it makes no difference whether this one is yet.
func (db *DB) onCitus(ctx context.Context, conn Conn) (bool, error) {
	if known := db.dialect.Load(); known != undetected {
		return known == citus, nil
	}
	// With no parameters this is one message, which a pooler cannot split.
	result, err := conn.ExecContext(ctx, `SELECT FROM pg_catalog.pg_extension WHERE extname = 'citus'`)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	if n == 1 {
		db.dialect.Store(citus)
	} else if err == nil {
		db.dialect.Store(plain)
	}
	return n == 1, err
}

// FoundCitus reports whether an earlier transaction found the extension.
func (db *DB) FoundCitus() bool { return db.dialect.Load() == citus }

// suspectCitus has the next transaction look again after an error with which
// Citus refuses a statement, since the extension may have been created meanwhile.
func (db *DB) suspectCitus(err error) {
	if state := SQLState(err); state == internalError || state == "0A000" || state == "42601" {
		db.dialect.CompareAndSwap(plain, undetected)
	}
}

// internalError is also Citus's code for a commit that a node did not confirm.
const internalError = "XX000"

// OnCitus reports whether statements may be forwarded to another node. There,
// an INSERT with a WITH needs every node, and one with a function that is not immutable may fail.
func (tx *Tx) OnCitus() bool { return tx.citus != nil }

// Distributed reports whether Citus has taken over a table of the schema.
func (tx *Tx) Distributed(table string) (bool, error) {
	if !tx.OnCitus() {
		return false, nil
	}
	return Value[bool](tx, `SELECT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = $1::text::regclass)`, tx.db.Schema+"."+table)
}

// forwarding is what one transaction has done for Citus.
type forwarding struct {
	// settings are all its SET LOCAL statements so far.
	settings string
	mayWrite bool
	schemas  map[*DB]*visit
}

// visit is what it has done for one schema.
type visit struct {
	// settings are those that the node has.
	settings string
	// pinned says that the schema cannot move, and clockRead that RealTime needs no statement.
	pinned, clockRead bool
}

func newForwarding(settings string, mayWrite bool) *forwarding {
	return &forwarding{settings, mayWrite, map[*DB]*visit{}}
}

func (tx *Tx) visit() *visit {
	if tx.citus.schemas[tx.db] == nil {
		tx.citus.schemas[tx.db] = new(visit)
	}
	return tx.citus.schemas[tx.db]
}

// OnNodeSQL is a condition that always holds, and has Citus run its statement on the schema's node.
const OnNodeSQL = `EXISTS (SELECT FROM {s}.process_schema)`

// pinSQL deletes nothing, but keeps the schema on its node until the transaction ends.
// A move locks this table before the engine's others, so it cannot deadlock with a transaction that begins here.
const pinSQL = `WITH pin AS (DELETE FROM {s}.process_decision WHERE ctid = '(0,0)') `

var setLocal = regexp.MustCompile(`SET LOCAL (\w+) = '?([\w.]+)'?;? ?`)

// asSelect turns SET LOCAL statements into one SELECT. Where citus.propagate_set_commands
// is on, Citus would repeat the whole message that holds a SET on the node, a COMMIT in it too.
func asSelect(settings string) string {
	return "SELECT " + strings.TrimSuffix(setLocal.ReplaceAllString(settings, "set_config('$1', '$2', true), "), ", ")
}

var entries sync.Map // entry → its template

// entry is what a transaction must do on the node before its next statement.
type entry struct {
	settings string
	pin      bool
}

func (e entry) template() string {
	known, ok := entries.Load(e)
	if !ok {
		template := asSelect(e.settings) + ` FROM {s}.process_schema LIMIT 1`
		if e.pin {
			template = pinSQL + template
		}
		known, _ = entries.LoadOrStore(e, template)
	}
	return known.(string)
}

// Lock takes an advisory lock until the transaction ends. On Citus it is on the
// schema's node, where it lasts exactly as long as the writes that it guards are in doubt.
func (tx *Tx) Lock(name string) error {
	defer tx.Unconfine()()
	template := `SELECT pg_advisory_xact_lock(hashtextextended($1::text, 0))`
	if tx.OnCitus() {
		template += ` WHERE ` + OnNodeSQL
	}
	_, err := tx.Exec(template, name)
	return err
}

// NextIDs draws n ascending values for a table's identity column, as an array parameter. It is for Citus only.
func (tx *Tx) NextIDs(table string, n int) (string, error) {
	defer tx.Unconfine()()
	sent := time.Now()
	row, err := Get[struct {
		IDs string
		Now time.Time
	}](tx, `SELECT ARRAY(SELECT nextval('{s}.`+table+`_id_seq') FROM generate_series(1, $1::int))::text AS ids, statement_timestamp() AS now`, n)
	if err == nil {
		tx.observe(row.Now, sent)
	} else if SQLState(err) == "42501" {
		err = fmt.Errorf("on Citus the engine's role also needs GRANT USAGE ON ALL SEQUENCES IN SCHEMA %s: %w", tx.db.Schema, err)
	}
	return row.IDs, err
}

func (tx *Tx) observe(reading, sent time.Time) {
	tx.db.Clock.Observe(reading, sent)
	tx.visit().clockRead = true
}

// RealTime is the coordinator's clock, even if the engine's is frozen. Each
// transaction reads it once, so that its times follow all that committed before it.
func (tx *Tx) RealTime() (machine.Time, error) {
	if !tx.visit().clockRead {
		sent := time.Now()
		now, err := Value[time.Time](tx, `SELECT statement_timestamp()`)
		if err != nil {
			return 0, err
		}
		tx.observe(now, sent)
	}
	return tx.db.Clock.real(), nil
}

// LimitLockWait sets lock_timeout on the schema's node for the rest of the transaction, at no cost of its own. It is for Citus only.
func (tx *Tx) LimitLockWait(timeout string) {
	if timeout != "" {
		tx.citus.settings += "; SET LOCAL lock_timeout = " + timeout
	}
}

func (tx *Tx) enter(e entry) error {
	query := tx.db.SQL(e.template())
	statement, err := tx.prepared(query) //nolint:sqlclosecheck // it lasts as long as its connection
	if statement != nil {
		_, err = statement.ExecContext(tx.ctx)
	} else if err == nil {
		_, err = tx.q.ExecContext(tx.ctx, query)
	}
	return err
}

// forwarded is a template as Citus needs it.
type forwarded struct {
	template string
	// timed says that the time is one more parameter.
	timed bool
	// onNode says that it names a table, and holds that it locks or writes rows.
	onNode, holds bool
}

type templateKey struct {
	template   string
	parameters int
}

var (
	forwardedTemplates sync.Map // templateKey → forwarded
	holding            = regexp.MustCompile(`FOR (NO KEY UPDATE|UPDATE|KEY SHARE|SHARE)|pg_advisory_xact_lock|(INSERT\s+INTO|UPDATE|DELETE\s+FROM)\s+\{s\}`)
	namingTable        = regexp.MustCompile(`[^']\{s\}\.`)
)

func (k templateKey) forward() forwarded {
	now := fmt.Sprintf("$%d::bigint", k.parameters+1)
	template := inPlaceholder.ReplaceAllString(k.template, "{at $$$$ + ($1)}")
	template = strings.NewReplacer("{now}", "{at "+now+"}", "{at $$", "{at "+now).Replace(template)
	return forwarded{template, template != k.template, namingTable.MatchString(template), holding.MatchString(template)}
}

// forward returns a statement as Citus needs it, after running what must precede it.
func (tx *Tx) forward(template string, args []any) (string, []any, error) {
	if strings.HasPrefix(template, "SET LOCAL ") {
		tx.citus.settings += "; " + template
		return asSelect(template), args, nil
	}
	key := templateKey{template, len(args)}
	known, ok := forwardedTemplates.Load(key)
	if !ok {
		known, _ = forwardedTemplates.LoadOrStore(key, key.forward())
	}
	f := known.(forwarded)
	// Reads do not hold up a move. In the engine's own writes, one statement pins and sets.
	v := tx.visit()
	e := entry{strings.TrimPrefix(tx.citus.settings[len(v.settings):], "; "), !v.pinned && (f.holds || tx.citus.mayWrite)}
	if f.onNode && e != (entry{}) {
		if err := tx.enter(e); err != nil {
			return "", nil, tx.fail(err)
		}
		v.settings, v.pinned = tx.citus.settings, v.pinned || e.pin
	}
	if !f.timed {
		return template, args, nil
	}
	if _, err := tx.RealTime(); err != nil {
		return "", nil, err
	}
	return f.template, append(slices.Clip(args), int64(tx.db.Clock.Now())), nil
}
