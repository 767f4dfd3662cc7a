package steps

import (
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/sealed"
)

// Signal is a kind of message that carries a T. Declare it once, and use it
// both to wait and to send.
type Signal[T any] struct{ name string }

// NewSignal returns the signal with this name. Use struct{} for one with no
// body, and json.RawMessage for one whose type you do not know.
func NewSignal[T any](name string) Signal[T] { return Signal[T]{name: name} }

// Name returns the signal's name.
func (s Signal[T]) Name() string { return s.name }

type message = sealed.Box[handler.Message]

// Message is a signal with its body, ready to send.
type Message struct{ message }

// With returns a message to send. Messages of one signal with the same id reach
// a business key once, however often they are sent; use the id of the event that
// you are passing on. An empty id is never a duplicate.
func (s Signal[T]) With(id string, body T) Message {
	data, err := payload.Encode(body)
	return Message{sealed.New(handler.Message{Signal: s.name, ID: id, Body: data, Err: err})}
}
