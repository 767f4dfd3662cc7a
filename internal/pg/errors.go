package pg

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrNotFound says that no such instance, process or version exists.
	ErrNotFound = errors.New("not found")
	// ErrSchema says that the tables are missing or out of date.
	ErrSchema = errors.New("steptable's tables are missing or out of date")
	// ErrBusy says that another transaction is in the way, and trying again will help.
	ErrBusy = errors.New("another transaction is using the instance; try again")
	// ErrDamaged marks a row that the machine cannot read.
	ErrDamaged = errors.New("the stored state is damaged")
	// ErrUnstorable marks a write that would fail however often it was tried.
	ErrUnstorable = errors.New("cannot be stored")
)

// SQLState returns PostgreSQL's error code, from lib/pq or pgx, or "".
func SQLState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

// Unstorable reports whether err is about the data, so that a retry cannot help.
func Unstorable(err error) bool {
	state := SQLState(err)
	return errors.Is(err, ErrUnstorable) || strings.HasPrefix(state, "22") || strings.HasPrefix(state, "54")
}

// explain gives a statement's error the sentinel that says what to do about it.
func (db *DB) explain(err error) error {
	switch SQLState(err) {
	case "42P01", "3F000", "42703", "42883": // no such table, schema, column or function
		return db.SchemaError(err)
	case "55P03", "40P01", "40001": // lock timeout, deadlock, serialisation failure
		return fmt.Errorf("%w: %w", ErrBusy, err)
	case "23505", internalError: // unique violation, which loses its code where Citus copies rows to a node
		return db.explainSequence(err)
	}
	return err
}

// SchemaError is ErrSchema with its fix.
func (db *DB) SchemaError(cause error) error {
	if db.health != nil {
		cause = fmt.Errorf("Config.Shards must also be as it was installed: %w", cause)
	}
	return fmt.Errorf("%w in schema %s; call migrations.Up, run `steptable migrate`, or apply migrations.SQL with your own tool: %w", ErrSchema, db.Schema, cause)
}
