package payload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/text"
)

// Shape describes the JSON that decodes into a Go type, for a binary that does not have the type.
// A nil Shape takes anything. Its JSON is stored.
type Shape struct {
	// Kind is one of scalars, or "list", "map" or "struct".
	Kind   string            `json:"kind"`
	Item   *Shape            `json:"item,omitempty"`
	Fields map[string]*Shape `json:"fields,omitempty"`
}

var scalars = func() map[string]reflect.Type {
	all := map[string]reflect.Type{"time": reflect.TypeFor[time.Time](), "bytes": reflect.TypeFor[[]byte]()}
	for _, v := range []any{false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0), float32(0), 0.0} {
		all[reflect.TypeOf(v).Kind().String()] = reflect.TypeOf(v)
	}
	return all
}()

// maxShapes bounds a description. What lies beyond, or inside a type that holds or codes itself, is not checked.
const maxShapes = 2000

// ShapeOf describes t.
func ShapeOf(t reflect.Type) *Shape {
	left := maxShapes
	return shapeOf(t, nil, &left)
}

func shapeOf(t reflect.Type, within []reflect.Type, left *int) *Shape {
	if t == scalars["time"] {
		return &Shape{Kind: "time"}
	}
	if *left--; *left < 0 || t == nil || codesItself(t) || t == reflect.TypeFor[json.Number]() || slices.Contains(within, t) {
		return nil
	}
	within = append(within, t)
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return shapeOf(t.Elem(), within, left)
	case kind == reflect.Slice && t.Elem() == scalars["uint8"]:
		return &Shape{Kind: "bytes"}
	case kind == reflect.Slice && t.Elem().Kind() != reflect.Uint8 || kind == reflect.Array:
		return &Shape{Kind: "list", Item: shapeOf(t.Elem(), within, left)}
	case kind == reflect.Map:
		return &Shape{Kind: "map", Item: shapeOf(t.Elem(), within, left)}
	case kind == reflect.Struct:
		s, fields := &Shape{Kind: "struct", Fields: map[string]*Shape{}}, storedFields(t, map[string]reflect.StructField{}, 0)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if s.Fields[key] = nil; !strings.Contains(fields[key].Tag.Get("json"), ",string") {
				s.Fields[key] = shapeOf(fields[key].Type, within, left)
			}
		}
		return s
	case scalars[kind.String()] != nil:
		return &Shape{Kind: kind.String()}
	}
	return nil
}

// Check says where data would not decode into the type.
func (s *Shape) Check(data json.RawMessage) error { return s.check(data, "") }

func (s *Shape) check(data json.RawMessage, path string) error {
	if s == nil {
		return nil
	}
	var (
		items   []json.RawMessage
		members map[string]json.RawMessage
		err     error
		wanted  = "an object"
	)
	switch {
	case s.Kind == "list":
		wanted, err = "a list", json.Unmarshal(data, &items)
	case s.Kind == "map" || s.Kind == "struct":
		err = json.Unmarshal(data, &members)
	case scalars[s.Kind] != nil:
		wanted, err = "of type "+s.Kind, json.Unmarshal(data, reflect.New(scalars[s.Kind]).Interface())
	}
	if err != nil {
		return fmt.Errorf("%s must be %s", cmp.Or(strings.TrimPrefix(path, "."), "it"), wanted)
	}
	for i, item := range items {
		if err := s.Item.check(item, path+"."+strconv.Itoa(i)); err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if err := s.member(key).check(members[key], path+"."+text.Cut(key, 64)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Shape) member(key string) *Shape {
	if field, exact := s.Fields[key]; exact {
		return field
	}
	for name, field := range s.Fields {
		if strings.EqualFold(name, key) {
			return field
		}
	}
	return s.Item
}
