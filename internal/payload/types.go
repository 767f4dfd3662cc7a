package payload

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"time"
	"unicode/utf8"
)

// typeFacts is what matters about a payload's Go type.
type typeFacts struct {
	// custom says that some part of it encodes or decodes itself.
	custom bool
	// unstored names the fields that encoding/json passes over without a word.
	unstored []string
}

var knownTypes sync.Map // reflect.Type → *typeFacts

func typeOf[P any]() *typeFacts {
	t := reflect.TypeFor[P]()
	if facts, ok := knownTypes.Load(t); ok {
		return facts.(*typeFacts)
	}
	facts := new(typeFacts)
	facts.add(t, map[reflect.Type]bool{})
	knownTypes.Store(t, facts)
	return facts
}

func (f *typeFacts) add(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] || t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[json.RawMessage]() {
		return
	}
	seen[t] = true
	switch kind := t.Kind(); {
	case codesItself(t):
		f.custom = true
	case kind == reflect.Map:
		f.add(t.Key(), seen)
		f.add(t.Elem(), seen)
	case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Array:
		f.add(t.Elem(), seen)
	case kind == reflect.Struct:
		for field := range t.Fields() {
			if isUnstored(field) {
				f.unstored = append(f.unstored, t.String()+"."+field.Name)
			} else if !isLeftOut(field) {
				f.add(field.Type, seen)
			}
		}
	}
}

func codesItself(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler](),
		reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
	}, reflect.PointerTo(t).Implements)
}

// isLeftOut reports whether a field's author has said that it is not to be stored.
func isLeftOut(f reflect.StructField) bool { return f.Name == "_" || f.Tag.Get("json") == "-" }

func isUnstored(f reflect.StructField) bool {
	embedsStruct := f.Anonymous && (f.Type.Kind() == reflect.Struct || f.Type.Kind() == reflect.Pointer && f.Type.Elem().Kind() == reflect.Struct)
	return !f.IsExported() && !embedsStruct && !isLeftOut(f)
}

// Unstored names the unexported fields of P, which are never stored.
func Unstored[P any]() []string { return typeOf[P]().unstored }

// Dropped names an unexported field that is set in value and so will be lost, or returns "".
func Dropped[P any](value *P) (name string) {
	if len(Unstored[P]()) == 0 {
		return ""
	}
	walk(reflect.ValueOf(value), func(v reflect.Value) bool {
		if codesItself(v.Type()) {
			return false
		}
		for i := 0; v.Kind() == reflect.Struct && i < v.NumField(); i++ {
			if field := v.Type().Field(i); isUnstored(field) && !v.Field(i).IsZero() {
				name = v.Type().String() + "." + field.Name
			}
		}
		return name == ""
	})
	return name
}

// hasBadString reports whether any string in v is not UTF-8.
func hasBadString(v reflect.Value) (bad bool) {
	walk(v, func(v reflect.Value) bool {
		bad = bad || v.Kind() == reflect.String && !utf8.ValidString(v.String())
		return !bad && (v.Kind() != reflect.Slice || v.Type().Elem().Kind() != reflect.Uint8)
	})
	return bad
}

// walk visits v and, if visit says so, what is inside it.
func walk(v reflect.Value, visit func(reflect.Value) bool) {
	seen := map[uintptr]bool{}
	var inside func(v reflect.Value, depth int)
	inside = func(v reflect.Value, depth int) {
		if !v.IsValid() || depth > 10_000 || !visit(v) {
			return
		}
		switch v.Kind() {
		case reflect.Pointer:
			// Unexported fields may form a cycle, which encoding/json never saw.
			if address := v.Pointer(); !seen[address] {
				seen[address] = true
				inside(v.Elem(), depth+1)
			}
		case reflect.Interface:
			inside(v.Elem(), depth+1)
		case reflect.Slice, reflect.Array:
			for i := range v.Len() {
				inside(v.Index(i), depth+1)
			}
		case reflect.Map:
			for entries := v.MapRange(); entries.Next(); {
				inside(entries.Key(), depth+1)
				inside(entries.Value(), depth+1)
			}
		case reflect.Struct:
			for i := range v.NumField() {
				if !isLeftOut(v.Type().Field(i)) {
					inside(v.Field(i), depth+1)
				}
			}
		}
	}
	inside(v, 0)
}
