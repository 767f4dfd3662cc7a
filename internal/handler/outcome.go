package handler

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"
)

// Rejection is a business "no".
type Rejection struct{ Code string }

func (r *Rejection) Error() string { return r.Code }

// Parked asks for a person instead of a retry.
type Parked struct{ Err error }

func (p *Parked) Error() string { return p.Err.Error() }
func (p *Parked) Unwrap() error { return p.Err }

// Postponement asks to be called again later, which is no failure.
type Postponement struct{ Delay time.Duration }

func (p *Postponement) Error() string { return fmt.Sprintf("not yet; asking again in %v", p.Delay) }

// Retryable marks the error of a named handler that a file's condition or mapping
// called. Unlike a function of the payload alone, it is worth trying again.
type Retryable struct{ Err error }

func (r *Retryable) Error() string { return r.Err.Error() }
func (r *Retryable) Unwrap() error { return r.Err }

// Declined hands a hybrid step to a person.
type Declined struct{ Reason string }

func (r *Declined) Error() string { return r.Reason }

// Unfit says that stored JSON does not fit its Go type, so no user code ran.
type Unfit struct {
	What, Type string
	Err        error
}

func (u *Unfit) Error() string {
	return fmt.Sprintf("the stored %s does not fit %s: %v; deploy a type that fits or edit the payload, then retry", u.What, u.Type, u.Err)
}
func (u *Unfit) Unwrap() error { return u.Err }

// BadBody says that a signal's body does not fit its Go type, so no user code ran.
type BadBody struct {
	Type string
	Err  error
}

func (b *BadBody) Error() string { return fmt.Sprintf("its body does not fit %s: %v", b.Type, b.Err) }

// DecodeBody reads a signal's body into a T.
func DecodeBody[T any](data json.RawMessage) (*T, error) {
	value := new(T)
	if err := json.Unmarshal(data, value); err != nil {
		return nil, &BadBody{Type: typeName(value), Err: err}
	}
	return value, nil
}

// ErrCrash makes the worker drop the instance as if its process had died. The
// test kit returns it.
var ErrCrash = errors.New("simulated crash")

// Unstorable parks a step whose result cannot be stored.
func Unstorable(err error) error { return &Parked{Err: fmt.Errorf("%w: %w", ErrUnstorable, err)} }

// ErrUnstorable marks the error of code that itself succeeded.
var ErrUnstorable = errors.New("the step's result cannot be stored")

func typeName[T any](*T) string { return reflect.TypeFor[T]().String() }
