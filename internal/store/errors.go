package store

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrNotFound says that no such instance, process or version exists.
	ErrNotFound = errors.New("not found")
	// ErrFinished says that the instance has ended.
	ErrFinished = errors.New("instance has finished")
	// ErrSchema says that the tables are missing or out of date.
	ErrSchema = errors.New("steptable's tables are missing or out of date")
	// ErrBusy says that another transaction is in the way, and trying again will help.
	ErrBusy = errors.New("another transaction is using the instance; try again")
	// ErrDamaged marks a row that the machine cannot read.
	ErrDamaged = errors.New("the stored state is damaged")
	// errUnstorable marks a write that would fail however often it was tried.
	errUnstorable = errors.New("cannot be stored")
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
	return errors.Is(err, errUnstorable) || strings.HasPrefix(state, "22") || strings.HasPrefix(state, "54")
}

// IsTransient reports whether err may go away by itself, as an outage does.
func IsTransient(err error) bool {
	if errors.Is(err, ErrSchema) || Unreadable(err) || Unstorable(err) {
		return false
	}
	// database/sql has no sentinel for a closed pool.
	return SQLState(err) != "42501" && !strings.Contains(err.Error(), "sql: database is closed")
}

// explain gives a statement's error the sentinel that says what to do about it.
func (s *Store) explain(err error) error {
	switch SQLState(err) {
	case "42P01", "3F000", "42703": // no such table, schema or column
		return s.schemaError(err)
	case "55P03", "40P01", "40001": // lock timeout, deadlock, serialisation failure
		return fmt.Errorf("%w: %w", ErrBusy, err)
	case "23505": // unique violation
		return s.explainSequence(err)
	}
	return err
}

func (s *Store) schemaError(cause error) error {
	return fmt.Errorf("%w in schema %s; call migrations.Up, run `steptable migrate`, or apply migrations.SQL with your own tool: %w", ErrSchema, s.Schema, cause)
}
