package store

import (
	"fmt"
	"strings"
)

// table passes rows to a statement, a parameter for each column: arrays for
// many rows, and plain values for one, which PostgreSQL plans much faster.
type table[T any] []column[T]

type column[T any] struct {
	name, sqlType string
	one           func(T) any
	many          func([]T) string
}

// source is the SELECT that yields the rows, with parameters numbered from first.
// unnest in the select list, unlike in FROM, does not copy each array to a tuple store.
func (t table[T]) source(first int, oneRow bool) string {
	format := "unnest($%d::%s[]) AS %s"
	if oneRow {
		format = "$%d::%s AS %s"
	}
	columns := make([]string, len(t))
	for i, c := range t {
		columns[i] = fmt.Sprintf(format, first+i, c.sqlType, c.name)
	}
	return "SELECT " + strings.Join(columns, ", ")
}

func (t table[T]) appendArgs(args []any, rows []T) []any {
	for _, c := range t {
		if len(rows) == 1 {
			args = append(args, c.one(rows[0]))
		} else {
			args = append(args, c.many(rows))
		}
	}
	return args
}

func textColumn[T any, S ~string | ~[]byte](name, sqlType string, field func(T) S) column[T] {
	return column[T]{name, sqlType, func(row T) any { return string(field(row)) }, func(rows []T) string { return texts(rows, field) }}
}

func intColumn[T any, N ~int | ~int64](name, sqlType string, field func(T) N) column[T] {
	return column[T]{name, sqlType, func(row T) any { return int64(field(row)) }, func(rows []T) string { return ints(rows, field) }}
}

func boolColumn[T any](name string, field func(T) bool) column[T] {
	return column[T]{name, "bool", func(row T) any { return field(row) }, func(rows []T) string { return bools(rows, field) }}
}
