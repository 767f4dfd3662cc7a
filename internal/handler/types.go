package handler

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// Types are the Go types of what can be sent to a process.
type Types struct {
	Payload reflect.Type
	// Bodies has the types that the process decodes each signal or question into.
	// Different steps may use different ones.
	Bodies map[string][]reflect.Type
	// Answers has each question's type of answer.
	Answers map[string]reflect.Type
}

// AddBody records a type that a signal or question is decoded into.
func (t *Types) AddBody(name string, body reflect.Type) {
	if t.Bodies == nil {
		t.Bodies, t.Answers = map[string][]reflect.Type{}, map[string]reflect.Type{}
	}
	if !slices.Contains(t.Bodies[name], body) {
		t.Bodies[name] = append(t.Bodies[name], body)
	}
}

// CheckPayload says why data does not decode as the payload. It passes anything if the type is not known.
func (t *Types) CheckPayload(data json.RawMessage) error { return fits(t.Payload, data) }

// CheckBody says why data decodes as none of a signal's or question's types. It passes anything if none is known.
func (t *Types) CheckBody(name string, data json.RawMessage) (err error) {
	for _, body := range t.Bodies[name] {
		if err = fits(body, data); err == nil {
			break
		}
	}
	return err
}

func fits(t reflect.Type, data json.RawMessage) error {
	if t == nil {
		return nil
	}
	if err := json.Unmarshal(data, reflect.New(t).Interface()); err != nil {
		return fmt.Errorf("does not fit %s: %w", t, err)
	}
	return nil
}
