package devpg

import (
	"context"
	"database/sql"
	"fmt"
)

// HasCitus reports whether the database has the extension.
func HasCitus(ctx context.Context, db *sql.DB) (has bool, _ error) {
	err := db.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')`).Scan(&has)
	return has, err
}

// Distribute hands migrated schemas to Citus, if the database has it.
func Distribute(ctx context.Context, db *sql.DB, schemas ...string) error {
	if has, err := HasCitus(ctx, db); err != nil || !has {
		return err
	}
	for _, schema := range schemas {
		if _, err := db.ExecContext(ctx, `SELECT citus_schema_distribute('`+schema+`')`); err != nil {
			return fmt.Errorf("distribute schema %s: %w", schema, err)
		}
	}
	return nil
}
