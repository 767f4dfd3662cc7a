// Package sealed lets a public type carry a value that only this module can
// reach, so that packages can cooperate without exporting anything to users.
package sealed

// Box holds a value. Embed it under an unexported alias.
type Box[T any] struct{ value T }

// New boxes v.
func New[T any](v T) Box[T] { return Box[T]{value: v} }

func (b Box[T]) open() T { return b.value }

// Open returns the value inside anything that embeds a Box.
func Open[T any](holder interface{ open() T }) T { return holder.open() }
