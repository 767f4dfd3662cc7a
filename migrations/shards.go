package migrations

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/shards"
)

// Layout returns the shards that are installed under a Config.Schema, or the zero Layout if there are none.
func Layout(ctx context.Context, db *sql.DB, schema string) (shards.Layout, error) {
	schema = cmp.Or(schema, defaultSchema)
	if err := text.CheckSchema(schema); err != nil {
		return shards.Layout{}, err
	}
	tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return shards.Layout{}, err
	}
	defer tx.Rollback()
	return findLayout(ctx, tx, schema)
}

func findLayout(ctx context.Context, tx *sql.Tx, schema string) (layout shards.Layout, _ error) {
	err := tx.QueryRowContext(ctx, `
		SELECT m[1], m[2]::int FROM pg_namespace, regexp_match(nspname, '^' || $1 || '_(key|tenant)_0_of_(\d{1,3})$') m WHERE m IS NOT NULL`,
		schema).Scan(&layout.By, &layout.Count)
	if errors.Is(err, sql.ErrNoRows) {
		return layout, nil
	}
	return layout, err
}

// checkLayout refuses to install a second layout beside the first, where every key would be new.
func checkLayout(ctx context.Context, tx *sql.Tx, config Config) error {
	found, err := findLayout(ctx, tx, config.Schema)
	if err != nil || found == config.Shards {
		return err
	}
	if found == (shards.Layout{}) {
		var single bool
		if err := tx.QueryRowContext(ctx, `SELECT to_regclass($1) IS NOT NULL`, config.Schema+".process_schema").Scan(&single); err != nil || !single {
			return err
		}
	}
	return text.Invalid("%s is installed as %v, and Config.Shards asks for %v, which would lose track of every key; set it back, or give the new layout another Schema as docs/shards.md describes",
		config.Schema, found, config.Shards)
}

func upShards(ctx context.Context, db *sql.DB, config Config, schemas []string) error {
	if upToDate(ctx, db, schemas) {
		return nil
	}
	lock, err := takeLock(ctx, db, config.Schema)
	if err != nil {
		return err
	}
	defer lock.Rollback()
	if err := checkLayout(ctx, lock, config); err != nil {
		return err
	}
	// The first schema's name is the record of the layout.
	if _, err := lock.ExecContext(ctx, createSchema(schemas[0])); err != nil {
		return fmt.Errorf("create schema %s: %w", schemas[0], err)
	}
	if err := lock.Commit(); err != nil {
		return err
	}
	for _, schema := range schemas {
		if err := upSchema(ctx, db, schema, true); err != nil {
			return err
		}
	}
	return nil
}

// upToDate passes over the schemas whose server does not answer, so that a service can start meanwhile.
func upToDate(ctx context.Context, db *sql.DB, schemas []string) (some bool) {
	files, err := filesFor(schemas[0], true)
	if err != nil {
		return false
	}
	for _, schema := range schemas {
		version, err := versionOf(ctx, db, schema)
		var coded interface{ SQLState() string }
		if errors.As(err, &coded) && (strings.HasPrefix(coded.SQLState(), "08") || strings.HasPrefix(coded.SQLState(), "57")) {
			continue
		}
		if some = err == nil && version >= number(files[len(files)-1]); !some {
			break
		}
	}
	return some
}

func versionOf(ctx context.Context, db *sql.DB, schema string) (version int, _ error) {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return 0, err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, `SET LOCAL statement_timeout = '2s'`); err != nil {
		return 0, err
	}
	err = tx.QueryRowContext(ctx, `SELECT max(version) FROM `+schema+`.process_schema`).Scan(&version)
	return version, err
}
