package pg

import (
	"bytes"
	"fmt"
	"strings"
)

// Table passes rows to a statement, a parameter for each column: lists for many
// rows, and plain values for one, which PostgreSQL plans and starts much faster.
type Table[T any] []column[T]

type column[T any] struct {
	name string
	// oneSQL and manySQL read the column from parameter %d.
	oneSQL, manySQL string
	one             func(T) any
	many            func([]T) string
}

// Source is the select list that yields the rows, with parameters numbered from first.
// unnest there, unlike in FROM, does not copy each array to a tuple store.
func (t Table[T]) Source(first int, oneRow bool) string {
	columns := make([]string, len(t))
	for i, c := range t {
		format := c.manySQL
		if oneRow {
			format = c.oneSQL
		}
		columns[i] = fmt.Sprintf(format, first+i) + " AS " + c.name
	}
	return strings.Join(columns, ", ")
}

// AppendArgs adds the parameters that Source reads.
func (t Table[T]) AppendArgs(args []any, rows []T) []any {
	for _, c := range t {
		if len(rows) == 1 {
			args = append(args, c.one(rows[0]))
		} else {
			args = append(args, c.many(rows))
		}
	}
	return args
}

func arrayColumn[T any](name, sqlType string, one func(T) any, many func([]T) string) column[T] {
	return column[T]{name, "$%d::" + sqlType, "unnest($%d::" + sqlType + "[])", one, many}
}

// TextColumn is a column of any type that is written as text.
func TextColumn[T any, S ~string](name, sqlType string, field func(T) S) column[T] {
	return arrayColumn(name, sqlType, func(row T) any { return string(field(row)) }, func(rows []T) string { return Texts(rows, field) })
}

// IntColumn is a column of whole numbers.
func IntColumn[T any, N ~int | ~int64](name, sqlType string, field func(T) N) column[T] {
	return arrayColumn(name, sqlType, func(row T) any { return int64(field(row)) }, func(rows []T) string { return Ints(rows, field) })
}

// BoolColumn is a column of booleans.
func BoolColumn[T any](name string, field func(T) bool) column[T] {
	return arrayColumn(name, "bool", func(row T) any { return field(row) }, func(rows []T) string { return Bools(rows, field) })
}

// OptionalText is NULL for "".
func OptionalText[T any](name string, field func(T) string) column[T] {
	return optional(name, "text", field, appendText)
}

// OptionalInt is NULL for 0.
func OptionalInt[T any, N ~int | ~int64](name, sqlType string, field func(T) N) column[T] {
	return optional(name, sqlType, func(row T) int64 { return int64(field(row)) }, appendInt)
}

// optional leaves out the NULLs at the end of its array, and so nearly all of a
// rare column: unnest fills them in again beside a longer one.
func optional[T any, V comparable](name, sqlType string, field func(T) V, element func([]byte, V) []byte) column[T] {
	var zero V
	one := func(row T) any {
		if value := field(row); value != zero {
			return value
		}
		return nil
	}
	return arrayColumn(name, sqlType, one, func(rows []T) string {
		for len(rows) > 0 && field(rows[len(rows)-1]) == zero {
			rows = rows[:len(rows)-1]
		}
		return array(rows, func(out []byte, row T) []byte {
			if value := field(row); value != zero {
				return element(out, value)
			}
			return append(out, "NULL"...)
		})
	})
}

// jsonSeparator, like any control character but white space, is never part of JSON text.
const jsonSeparator = 31

// JSONColumn is NULL for no bytes. Its list is joined by jsonSeparator, because
// escaping JSON's many quotes for an array costs both sides more than reading it.
func JSONColumn[T any](name, sqlType string, field func(T) []byte) column[T] {
	return column[T]{
		name: name, oneSQL: "$%d::" + sqlType, manySQL: fmt.Sprintf("unnest(string_to_array($%%d, chr(%d), ''))::%s", jsonSeparator, sqlType),
		one: func(row T) any {
			if doc := field(row); len(doc) > 0 {
				return string(doc)
			}
			return nil
		},
		many: func(rows []T) string { return joinJSON(rows, field) },
	}
}

func joinJSON[T any](rows []T, field func(T) []byte) string {
	size := len(rows)
	for _, row := range rows {
		size += len(field(row))
	}
	var list strings.Builder
	list.Grow(size)
	for i, row := range rows {
		if i > 0 {
			list.WriteByte(jsonSeparator)
		}
		if doc := field(row); bytes.IndexByte(doc, jsonSeparator) < 0 {
			list.Write(doc)
		} else {
			list.WriteString("invalid") // refused all the same, and shifts no other row's document
		}
	}
	return list.String()
}
