package pg

import (
	"strconv"
	"sync"
)

// Strings returns an array parameter. Like those below, it is the literal as a
// string, which lib/pq and pgx both pass on untouched.
func Strings(values []string) string { return Texts(values, func(s string) string { return s }) }

// Texts returns an array parameter made of one field of each row.
func Texts[T any, S ~string | ~[]byte](rows []T, field func(T) S) string {
	return array(rows, func(out []byte, row T) []byte { return appendText(out, field(row)) })
}

func appendText[S ~string | ~[]byte](out []byte, value S) []byte {
	out = append(out, '"')
	plain := 0
	for i := range len(value) {
		if value[i] == '"' || value[i] == '\\' {
			out, plain = append(append(out, value[plain:i]...), '\\'), i
		}
	}
	return append(append(out, value[plain:]...), '"')
}

// Ints is Texts for numbers.
func Ints[T any, N ~int | ~int64](rows []T, field func(T) N) string {
	return array(rows, func(out []byte, row T) []byte { return appendInt(out, int64(field(row))) })
}

func appendInt(out []byte, value int64) []byte { return strconv.AppendInt(out, value, 10) }

// Bools is Texts for booleans.
func Bools[T any](rows []T, field func(T) bool) string {
	return array(rows, func(out []byte, row T) []byte {
		if field(row) {
			return append(out, 't')
		}
		return append(out, 'f')
	})
}

func array[T any](rows []T, element func([]byte, T) []byte) string {
	buffer := buffers.Get().(*[]byte)
	out := append((*buffer)[:0], '{')
	for i, row := range rows {
		if i > 0 {
			out = append(out, ',')
		}
		out = element(out, row)
	}
	*buffer = append(out, '}')
	defer buffers.Put(buffer)
	return string(*buffer)
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}
