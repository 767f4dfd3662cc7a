package payload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// ValuesAt returns the strings, numbers and booleans at a path of keys joined by
// dots. A list stands for each of its elements, and "*" for each member of an
// object. A key that is missing is tried in other letter cases, as decoding does.
func ValuesAt(doc json.RawMessage, path string) []string {
	return appendValues(nil, strings.TrimSpace(view(doc)), strings.Split(path, "."), 0)
}

// maxLists bounds the lists within lists that are looked into, each of which is scanned again.
const maxLists = 16

func appendValues(values []string, value string, path []string, lists int) []string {
	switch {
	case value == "" || value == "null":
	case value[0] == '[':
		for at := 1; at < len(value)-1 && lists < maxLists; at++ {
			if value[at] > ' ' && value[at] != ',' {
				end := valueEnd(value, at)
				values, at = appendValues(values, value[at:end], path, lists+1), end
			}
		}
	case len(path) > 0:
		found := ""
		for s := scan(value); s.next(); {
			if path[0] == "*" {
				values = appendValues(values, s.value, path[1:], lists)
			} else if s.key == path[0] {
				found = s.value
				break
			} else if strings.EqualFold(s.key, path[0]) {
				found = s.value
			}
		}
		return appendValues(values, found, path[1:], lists)
	case value[0] == '"':
		return append(values, unquote(value))
	case value[0] != '{':
		return append(values, strings.Clone(value))
	}
	return values
}

// CheckPath says why ValuesAt would never find anything in the JSON of a t. It
// passes whatever lies inside a type that codes itself.
func CheckPath(t reflect.Type, path string) error {
	keys := strings.Split(path, ".")
	for depth := 0; depth < 100 && t.Kind() != reflect.Interface && !codesItself(t); depth++ {
		switch kind := t.Kind(); {
		case kind == reflect.Pointer || kind == reflect.Array || kind == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
			t = t.Elem()
		case len(keys) == 0 && (kind == reflect.Struct || kind == reflect.Map):
			return fmt.Errorf("it ends at %s, which is an object; add one of its keys, or * for all", t)
		case len(keys) == 0 || kind == reflect.Struct && keys[0] == "*":
			return nil
		case kind == reflect.Map:
			t, keys = t.Elem(), keys[1:]
		case kind != reflect.Struct:
			return fmt.Errorf("%s has no key %q", t, keys[0])
		default:
			fields := storedFields(t, map[string]reflect.StructField{}, 0)
			if fields[keys[0]].Type == nil {
				return fmt.Errorf("%s has no key %q; its keys in JSON are %s", t, keys[0], strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
			}
			t, keys = fields[keys[0]].Type, keys[1:]
		}
	}
	return nil
}

// storedFields adds a struct's fields to those that are not hidden by an outer one, by their keys in JSON.
func storedFields(t reflect.Type, fields map[string]reflect.StructField, depth int) map[string]reflect.StructField {
	var embedded []reflect.Type
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case isLeftOut(field) || isUnstored(field):
		case field.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			embedded = append(embedded, inner)
		case fields[cmp.Or(name, field.Name)].Type == nil:
			fields[cmp.Or(name, field.Name)] = field
		}
	}
	for _, inner := range embedded {
		if depth < 10 {
			storedFields(inner, fields, depth+1)
		}
	}
	return fields
}
