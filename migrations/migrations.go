// Package migrations installs and upgrades steptable's tables.
//
// Call [Up] when your service starts, or give the text of [SQL] to the
// migration tool that you already use. Use one or the other on a database.
package migrations

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/shards"
)

const (
	defaultSchema = "steptable"
	header        = "-- +goose Up\n"
	// versionTable is not goose's default, which may be the host's own in a shared schema.
	versionTable = ".process_migration"
)

//go:embed sql/*.sql
var embedded embed.FS

// Config says where the tables go. The zero value is ready for use.
type Config struct {
	// Schema is the PostgreSQL schema, "steptable" unless set.
	Schema string
	// Shards, if set, installs several schemas, whose names begin with Schema.
	Shards shards.Layout
}

// File is one migration, as plain SQL under a goose comment.
type File struct {
	// Name begins with the migration's number.
	Name string
	SQL  string
}

// SQL returns every migration in order, for another tool to run once each, in
// a transaction. The first one creates the schema if it is missing. To upgrade
// large tables without blocking writers, see [File.Beforehand].
func SQL(config Config) ([]File, error) {
	schemas, err := config.Shards.Schemas(config.Schema)
	if err != nil {
		return nil, err
	}
	var all []File
	for _, schema := range schemas {
		files, err := filesFor(schema, len(schemas) > 1)
		if err != nil {
			return nil, err
		}
		for i := range all {
			files[i].SQL = all[i].SQL + "\n" + strings.TrimPrefix(files[i].SQL, header)
		}
		all = files
	}
	return all, nil
}

func filesFor(schema string, sharded bool) ([]File, error) {
	entries, err := fs.ReadDir(embedded, "sql")
	if err != nil {
		return nil, err
	}
	files := make([]File, len(entries))
	for i, entry := range entries {
		content, err := fs.ReadFile(embedded, "sql/"+entry.Name())
		if err != nil {
			return nil, err
		}
		if sharded {
			content = bytes.ReplaceAll(content, []byte("-- Only with shards: "), nil)
		}
		files[i] = File{Name: entry.Name(), SQL: lockPolitely(guardIndexes(strings.ReplaceAll(string(content), defaultSchema+".", schema+".")))}
		if i > 0 {
			// So that the engine can tell an old schema, whichever tool installed it.
			files[i].SQL += fmt.Sprintf("\nINSERT INTO %s.process_schema VALUES (%d);\n", schema, number(files[i]))
		}
	}
	files[0].SQL = header + createSchema(schema) + "\n\n" + strings.TrimPrefix(files[0].SQL, header)
	return files, nil
}

// createSchema is one line, as goose needs. IF NOT EXISTS would demand the right
// to create schemas even where an administrator has made this one.
func createSchema(schema string) string {
	return fmt.Sprintf(`DO $$ BEGIN IF to_regnamespace('%s') IS NULL THEN CREATE SCHEMA %[1]s; END IF; END $$;`, schema)
}

// Up brings the schema up to date, and does nothing if it is. Replicas may call
// it at the same time. It keeps its own version table inside the schema, and
// needs two connections from db.
//
// It builds new indexes without blocking writers, which waits for the
// database's older transactions to end. If it is interrupted, call it again.
func Up(ctx context.Context, db *sql.DB, config Config) error {
	config.Schema = cmp.Or(config.Schema, defaultSchema)
	schemas, err := config.Shards.Schemas(config.Schema)
	if err != nil {
		return err
	}
	if db == nil || db.Stats().MaxOpenConnections == 1 {
		return text.Invalid("migrations.Up needs a *sql.DB that allows two connections")
	}
	if len(schemas) > 1 {
		return upShards(ctx, db, config, schemas)
	}
	return upSchema(ctx, db, config.Schema, false)
}

func upSchema(ctx context.Context, db *sql.DB, schema string, sharded bool) error {
	files, err := filesFor(schema, sharded)
	if err != nil {
		return err
	}
	err = up(ctx, db, schema, files)
	for errors.Is(err, errBuildUnderWay) && pause(ctx) == nil {
		err = up(ctx, db, schema, files)
	}
	if err != nil {
		return fmt.Errorf("migrate schema %s: %w", schema, errors.Join(ctx.Err(), err))
	}
	return nil
}

func up(ctx context.Context, db *sql.DB, schema string, files []File) error {
	lock, err := takeLock(ctx, db, schema)
	if err != nil {
		return err
	}
	defer lock.Rollback()

	var installed, byGoose bool
	err = lock.QueryRowContext(ctx, `SELECT to_regclass($1) IS NOT NULL, to_regclass($2) IS NOT NULL`,
		schema+".process_schema", schema+versionTable).Scan(&installed, &byGoose)
	if err != nil {
		return err
	}
	if installed && !byGoose {
		return errors.New("another tool installed it; keep giving migrations.SQL to that tool instead of calling Up")
	}
	if !installed {
		if err := checkLayout(ctx, lock, Config{Schema: schema}); err != nil {
			return err
		}
	}
	var applied int
	if installed {
		// Up to date needs no more than the right to read. The lock's transaction must not do the
		// reading: on Citus it would keep a snapshot on the schema's node, for which an index build waits.
		if err := db.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM `+schema+versionTable).Scan(&applied); err != nil || applied >= number(files[len(files)-1]) {
			return err
		}
	}
	// The last query's portal may still hold a snapshot, for which an index build
	// would wait for ever. A statement without parameters replaces that portal.
	if _, err := lock.ExecContext(ctx, `SELECT 1`); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, createSchema(schema)); err != nil {
		return err
	}
	source, err := newSource(files)
	if err != nil {
		return err
	}
	// The provider is not closed: that would close the host's database.
	provider, err := goose.NewProvider(goose.DialectPostgres, db, source,
		goose.WithDisableGlobalRegistry(true), goose.WithTableName(schema+versionTable))
	if err != nil {
		return err
	}
	for _, file := range files {
		if number(file) <= applied {
			continue
		}
		// New tables are empty, so their indexes need not wait for other transactions.
		if installed {
			for _, i := range file.indexes() {
				if err := i.build(ctx, db); err != nil {
					return err
				}
			}
		}
		if _, err := provider.UpTo(ctx, int64(number(file))); err != nil {
			return err
		}
	}
	return nil
}

func number(file File) int {
	n, _ := goose.NumericComponent(file.Name) // the names are ours
	return int(n)
}

// takeLock returns a transaction that holds the schema's migration lock. It
// polls, so that a waiting replica holds neither a connection nor a snapshot.
func takeLock(ctx context.Context, db *sql.DB, schema string) (*sql.Tx, error) {
	for {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if err != nil {
			return nil, err
		}
		var locked bool
		err = tx.QueryRowContext(ctx, `SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))
			FROM set_config('idle_in_transaction_session_timeout', '0', true)`, "steptable migrations "+schema).Scan(&locked)
		if locked {
			return tx, nil
		}
		if err := errors.Join(err, tx.Rollback()); err != nil {
			return nil, err
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}
