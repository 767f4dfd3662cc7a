package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// A migration adds an index to an existing table by writing CREATE INDEX
// CONCURRENTLY. That cannot run in a transaction, so SQL replaces it with
// index.guarded, and Up builds the index before it runs the file. The table and
// its columns must therefore come from an earlier migration.
var concurrentIndex = regexp.MustCompile(`(?m)^CREATE INDEX CONCURRENTLY (\w+) ON (\w+)\.([^;]+);`)

// beforehandMark begins each comment that holds a statement of [File.Beforehand].
const beforehandMark = "--   "

type index struct {
	schema, name string
	// on is the table and all that follows it, on one line.
	on string
}

// indexOf reads a statement that matches concurrentIndex.
func indexOf(statement string) index {
	parts := concurrentIndex.FindStringSubmatch(statement)
	return index{schema: parts[2], name: parts[1], on: parts[2] + "." + strings.Join(strings.Fields(parts[3]), " ")}
}

func (i index) fullName() string { return i.schema + "." + i.name }

func (i index) drop() string { return "DROP INDEX CONCURRENTLY IF EXISTS " + i.fullName() + ";" }

func (i index) create() string { return "CREATE INDEX CONCURRENTLY " + i.name + " ON " + i.on + ";" }

// guarded builds the index unless a valid one exists. CREATE INDEX IF NOT EXISTS
// would lock the table first, and accept an invalid one. The block is one line, as goose needs.
func (i index) guarded() string {
	return "-- This blocks writes to the table while it builds the index. On a large table, first\n" +
		"-- run these one at a time, outside a transaction. It then has nothing to build.\n" +
		beforehandMark + i.drop() + "\n" + beforehandMark + i.create() + "\n" +
		fmt.Sprintf(`DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass('%s') AND indisvalid) `+
			`THEN DROP INDEX IF EXISTS %[1]s; CREATE INDEX %s ON %s; END IF; END $$;`, i.fullName(), i.name, i.on)
}

func guardIndexes(script string) string {
	return concurrentIndex.ReplaceAllStringFunc(script, func(statement string) string { return indexOf(statement).guarded() })
}

// Beforehand returns the statements that build the file's indexes without
// blocking writers. On a large table, run them one at a time, outside a
// transaction, after the earlier files and before this one. If one fails, begin
// again with the first. They are optional, and are also comments in the file.
func (f File) Beforehand() []string {
	var statements []string
	for _, i := range f.indexes() {
		statements = append(statements, i.drop(), i.create())
	}
	return statements
}

func (f File) indexes() []index {
	var all []index
	for line := range strings.Lines(f.SQL) {
		if statement, marked := strings.CutPrefix(line, beforehandMark); marked && concurrentIndex.MatchString(statement) {
			all = append(all, indexOf(statement))
		}
	}
	return all
}

// errBuildUnderWay says that the server goes on with the build of a replica that was
// killed. That build may wait for any open transaction, such as the one with the migration
// lock, or a DROP that queued behind it. So it must be waited for with none open.
var errBuildUnderWay = errors.New("another session is building the index")

// build makes the index valid without blocking writers. Its statements have no
// parameters and set nothing, so they are safe through PgBouncer.
func (i index) build(ctx context.Context, db *sql.DB) error {
	// On the pool itself, lib/pq may run a statement twice.
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	switch valid, building, err := i.state(ctx, conn); {
	case err != nil || valid:
		return err
	case building:
		return errBuildUnderWay
	}
	for _, statement := range []string{i.drop(), i.create()} {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("build index %s: %w; try again or, if a timeout of the database ended it, run these in a session without one: %s %s",
				i.name, err, i.drop(), i.create())
		}
	}
	return nil
}

func (i index) state(ctx context.Context, conn *sql.Conn) (valid, building bool, _ error) {
	tx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return false, false, err
	}
	err = tx.QueryRowContext(ctx, `
		SELECT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass($1) AND indisvalid),
			EXISTS (SELECT FROM pg_stat_progress_create_index WHERE datname = current_database() AND index_relid = to_regclass($1))`,
		i.fullName()).Scan(&valid, &building)
	return valid, building, errors.Join(err, tx.Rollback())
}

// pause waits between two polls.
func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(50 * time.Millisecond):
		return nil
	}
}
