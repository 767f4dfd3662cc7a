package property

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"pgregory.net/rapid"
)

// secret is never encoded the same way twice, like an encrypted value.
type secret string

func (s secret) MarshalText() ([]byte, error) { return []byte(rand.Text() + " " + string(s)), nil }

func (s *secret) UnmarshalText(text []byte) error {
	_, plain, _ := strings.Cut(string(text), " ")
	*s = secret(plain)
	return nil
}

// cents is a number in quotes, as decimal types write it.
type cents int

func (c cents) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, `"%.2f"`, float64(c)/100), nil }

func (c *cents) UnmarshalJSON(data []byte) error {
	_, err := fmt.Sscanf(strings.NewReplacer(`"`, "", ".", "").Replace(string(data)), "%d", (*int)(c))
	return err
}

// set is a list in an order of chance.
type set map[string]bool

func (s set) MarshalJSON() ([]byte, error) {
	return json.Marshal(slices.AppendSeq([]string{}, maps.Keys(s)))
}

func (s *set) UnmarshalJSON(data []byte) error {
	var list []string
	err := json.Unmarshal(data, &list)
	*s = set{}
	for _, item := range list {
		(*s)[item] = true
	}
	return err
}

// payer is read from an id or from an object, and written as an object.
type payer struct{ ID, Email string }

func (p *payer) UnmarshalJSON(data []byte) error {
	type plain payer
	if json.Unmarshal(data, &p.ID) == nil {
		return nil
	}
	return json.Unmarshal(data, (*plain)(p))
}

// renamed still reads, and prefers, a key that it no longer writes.
type renamed struct{ Name string }

func (r *renamed) UnmarshalJSON(data []byte) error {
	var stored struct{ Name, Former string }
	err := json.Unmarshal(data, &stored)
	if r.Name = stored.Name; stored.Former != "" {
		r.Name = stored.Former
	}
	return err
}

// line is stored with a field, Tax, that this type does not know.
type line struct {
	Item  string
	Count int
}

// Base is embedded.
type Base struct {
	Fee  int    `json:"fee,omitempty"`
	Memo string `json:"a/b~c"`
}

// plainPayload has no encoder of its own anywhere.
type plainPayload struct {
	Base
	Total   int
	Status  string
	Tags    []string `json:",omitempty"`
	Lines   []line
	Marks   map[string]string
	Raw     json.RawMessage `json:",omitempty"`
	Address *struct {
		City, Street string
		Floors       int
	}
}

// randomPayload is a struct whose type is drawn for each case.
type randomPayload struct{ value any }

var randomType reflect.Type

func (p randomPayload) MarshalJSON() ([]byte, error) { return json.Marshal(p.value) }

func (p *randomPayload) UnmarshalJSON(data []byte) error {
	p.value = reflect.New(randomType).Interface()
	return json.Unmarshal(data, p.value)
}

var leafTypes = []reflect.Type{
	reflect.TypeFor[int](), reflect.TypeFor[string](), reflect.TypeFor[[]string](), reflect.TypeFor[secret](), reflect.TypeFor[cents](),
	reflect.TypeFor[[]line](), reflect.TypeFor[set](), reflect.TypeFor[payer](), reflect.TypeFor[[]secret](), reflect.TypeFor[renamed](),
	reflect.TypeFor[map[string]string](), reflect.TypeFor[json.RawMessage](),
}

func drawType(s *shaper, depth int) reflect.Type {
	return reflect.StructOf(several(s, 1, 4, func() reflect.StructField {
		s.nodes++
		field := reflect.StructField{Name: fmt.Sprint("Field", s.nodes), Type: leafTypes[s.pick(len(leafTypes))]}
		name := []string{"", "", "a/b~", "ключ ", "$x."}[s.pick(5)]
		if name != "" {
			name += field.Name
		}
		if depth > 0 && s.oneIn(3) {
			field.Type = drawType(s, depth-1)
			if field.Anonymous = name == "" && s.oneIn(2); !field.Anonymous && s.oneIn(2) {
				field.Type = reflect.PointerTo(field.Type)
			}
		}
		if s.oneIn(2) || field.Type == reflect.TypeFor[json.RawMessage]() {
			name += ",omitempty"
		}
		field.Tag = reflect.StructTag(fmt.Sprintf("json:%q", name))
		return field
	}))
}

// slot is one field that writers can change.
type slot struct {
	typ   reflect.Type
	index []int
	// keys is its path in JSON.
	keys []string
}

func slotsOf(t reflect.Type, outer slot) (all []slot) {
	for i := range t.NumField() {
		field := t.Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		s := slot{field.Type, append(slices.Clip(outer.index), i), outer.keys}
		if name == "" {
			name = field.Name
		}
		if !field.Anonymous {
			s.keys = append(slices.Clip(outer.keys), name)
		}
		switch {
		case slices.Contains(leafTypes, field.Type):
			all = append(all, s)
		case field.Type.Kind() == reflect.Pointer:
			all = append(all, slotsOf(field.Type.Elem(), s)...)
		default:
			all = append(all, slotsOf(field.Type, s)...)
		}
	}
	return all
}

// in returns a pointer to the field, making the structs on the way.
func (s slot) in(v reflect.Value) any {
	for _, i := range s.index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v.Addr().Interface()
}

func (s slot) is(types ...reflect.Type) bool { return slices.Contains(types, s.typ) }

func (s slot) isText() bool {
	return s.is(reflect.TypeFor[string](), reflect.TypeFor[secret](), reflect.TypeFor[payer](), reflect.TypeFor[renamed](), reflect.TypeFor[json.RawMessage]())
}

// seed is what is stored at the start, or nil for nothing.
func (s slot) seed(t *rapid.T) any {
	switch {
	case s.is(reflect.TypeFor[[]line]()):
		return []any{map[string]any{"Item": "a", "Tax": "kept"}, map[string]any{"item": "b", "Count": 1, "Tax": "kept"}}
	case s.is(reflect.TypeFor[payer]()):
		return "p42"
	case s.is(reflect.TypeFor[renamed]()):
		return map[string]any{"Former": "old", "Extra": "kept"}
	case s.is(reflect.TypeFor[set](), reflect.TypeFor[[]string]()) && rapid.Bool().Draw(t, "seeded"):
		return []any{"x", "y", "z"}
	case s.is(reflect.TypeFor[[]secret]()):
		return []any{"nonce x", "nonce y"}
	case s.is(reflect.TypeFor[int]()) && rapid.Bool().Draw(t, "seeded"):
		return 7
	}
	return nil
}

// write is one writer's change to a slot. word is unique, and n is positive.
type write struct {
	slot int
	word string
	n    int
}

// apply makes the change, or with undo takes it back.
func (w write) apply(field any, undo bool) {
	n, text := w.n, w.word
	if undo {
		n, text = -n, "not "+text
	}
	switch f := field.(type) {
	case *int:
		*f += n
	case *cents:
		*f += cents(n)
	case *string:
		*f = text
	case *secret:
		*f = secret(text)
	case *payer:
		f.Email = text
	case *renamed:
		f.Name = text
	case *json.RawMessage:
		*f = fmt.Appendf(nil, `"%s \ufffd"`, text)
	case *[]string:
		*f = toggle(*f, w.word, undo)
	case *[]secret:
		*f = toggle(*f, secret(w.word), undo)
	case *[]line:
		if w.n%3 < 2 {
			(*f)[w.n%3].Count += n
		} else {
			*f = toggle(*f, line{Item: w.word}, undo)
		}
	case *set:
		put((*map[string]bool)(f), w.word, true, undo)
	case *map[string]string:
		// Keys that differ only in case are different keys of a map.
		put(f, w.word+"/~", "lower", undo)
		put(f, strings.ToUpper(w.word)+"/~", "upper", undo)
	}
}

func toggle[T comparable](list []T, item T, remove bool) []T {
	if remove {
		return slices.DeleteFunc(list, func(other T) bool { return other == item })
	}
	return append(list, item)
}

func put[V any](m *map[string]V, key string, value V, remove bool) {
	if *m == nil {
		*m = map[string]V{}
	}
	if (*m)[key] = value; remove {
		delete(*m, key)
	}
}

// show prints a field so that equal values print alike.
func show(field any) string {
	if raw, ok := field.(*json.RawMessage); ok {
		return strings.ReplaceAll(string(*raw), `\ufffd`, "\uFFFD")
	}
	return fmt.Sprint(reflect.ValueOf(field).Elem())
}
