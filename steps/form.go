package steps

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/graph"
)

// schema is the part of JSON Schema that a result type can express. It is
// stored in the graph, so what a type turns into must never change.
type schema struct {
	Type        string            `json:"type,omitempty"`
	Title       string            `json:"title,omitempty"`
	Description string            `json:"description,omitempty"`
	Format      string            `json:"format,omitempty"`
	Enum        []json.RawMessage `json:"enum,omitempty"`
	Minimum     json.Number       `json:"minimum,omitempty"`
	Maximum     json.Number       `json:"maximum,omitempty"`
	MinLength   json.Number       `json:"minLength,omitempty"`
	MaxLength   json.Number       `json:"maxLength,omitempty"`
	MinItems    json.Number       `json:"minItems,omitempty"`
	MaxItems    json.Number       `json:"maxItems,omitempty"`
	Items       *schema           `json:"items,omitempty"`
	Properties  properties        `json:"properties,omitempty"`
	Required    []string          `json:"required,omitempty"`
	MaxBytes    json.Number       `json:"x-max-bytes,omitempty"`
	Accept      string            `json:"x-accept,omitempty"`
	// Others is false, or the schema of a map's values.
	Others json.RawMessage `json:"additionalProperties,omitempty"`
}

// properties keep the order of the struct's fields, which is the order of the form.
type properties []property

type property struct {
	name string
	*schema
}

func (ps properties) MarshalJSON() ([]byte, error) {
	pairs := make([]string, len(ps))
	for i, p := range ps {
		pair, err := json.Marshal(map[string]*schema{p.name: p.schema})
		if err != nil {
			return nil, err
		}
		pairs[i] = string(pair[1 : len(pair)-1])
	}
	return []byte("{" + strings.Join(pairs, ",") + "}"), nil
}

// maxFormDepth ends the walk through a type that contains itself.
const maxFormDepth = 8

func formOf(t reflect.Type) (json.RawMessage, error) {
	s, err := schemaOf(t, 0)
	if err != nil {
		return nil, err
	}
	if s.Type != "object" || s.Format == "file" {
		return nil, fmt.Errorf("%s is not a struct; wrap it in one", t)
	}
	return json.Marshal(s)
}

func schemaOf(t reflect.Type, depth int) (*schema, error) {
	switch pointer := reflect.PointerTo(t); {
	case depth > maxFormDepth:
		return nil, fmt.Errorf("%s is nested more than %d deep, or contains itself", t, maxFormDepth)
	case t == reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}, nil
	case t == reflect.TypeFor[File]():
		return &schema{Type: "object", Format: "file"}, nil
	case t == reflect.TypeFor[User]():
		return &schema{Type: "string", Format: "user"}, nil
	case t == reflect.TypeFor[Group]():
		return &schema{Type: "string", Format: "group"}, nil
	case t == reflect.TypeFor[json.Number]():
		return &schema{Type: "number"}, nil
	case pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		return &schema{}, nil
	case pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return &schema{Type: "string"}, nil
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem(), depth+1)
	case t.Kind() == reflect.Bool:
		return &schema{Type: "boolean"}, nil
	case t.Kind() == reflect.String:
		return &schema{Type: "string"}, nil
	case zero.CanInt():
		return &schema{Type: "integer", Format: "int" + strconv.Itoa(portableBits(t))}, nil
	case zero.CanUint():
		return &schema{Type: "integer", Format: "uint" + strconv.Itoa(portableBits(t)), Minimum: "0"}, nil
	case zero.CanFloat():
		return &schema{Type: "number", Format: "float" + strconv.Itoa(t.Bits())}, nil
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &schema{Type: "string", Format: "byte"}, nil
	case t.Kind() == reflect.Slice:
		items, err := schemaOf(t.Elem(), depth+1)
		return &schema{Type: "array", Items: items}, err
	case t.Kind() == reflect.Map && t.Key().Kind() == reflect.String:
		values, err := schemaOf(t.Elem(), depth+1)
		if err != nil {
			return nil, err
		}
		others, err := json.Marshal(values)
		return &schema{Type: "object", Others: others}, err
	case t.Kind() == reflect.Struct:
		s := &schema{Type: "object", Others: json.RawMessage("false")}
		return s, s.addFields(t, depth)
	}
	return nil, fmt.Errorf("nobody can enter a %s; use strings, numbers, booleans, times, slices, maps and structs", t)
}

// portableBits is the same on every platform, as a fingerprint must be.
func portableBits(t reflect.Type) int {
	if t.Kind() == reflect.Int || t.Kind() == reflect.Uint {
		return 64
	}
	return t.Bits()
}

func (s *schema) addFields(t reflect.Type, depth int) error {
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		embedded := f.Anonymous && name == ""
		if f.Tag.Get("json") == "-" || !f.IsExported() && (!embedded || f.Type.Kind() != reflect.Struct) {
			continue
		}
		field, err := schemaOf(f.Type, depth+1)
		if err != nil {
			return fmt.Errorf("field %s: %w", f.Name, err)
		}
		if embedded && field.Type == "object" && field.Format == "" {
			s.Properties, s.Required = append(s.Properties, field.Properties...), append(s.Required, field.Required...)
			continue
		}
		has := func(option string) bool { return slices.Contains(strings.Split(options, ","), option) }
		if has("string") {
			return fmt.Errorf("field %s has the JSON option \"string\"; remove it", f.Name)
		}
		kind := f.Type.Kind()
		required := !has("omitempty") && !has("omitzero") && !slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Bool, reflect.Slice, reflect.Map}, kind)
		name = cmp.Or(name, f.Name)
		if required {
			s.Required = append(s.Required, name)
		}
		if required && kind == reflect.String && field.Type == "string" {
			field.MinLength = "1"
		}
		if err := field.readTags(f.Tag); err != nil {
			return fmt.Errorf("field %s: %w", f.Name, err)
		}
		s.Properties = append(s.Properties, property{name, field})
	}
	return nil
}

func (s *schema) readTags(tag reflect.StructTag) error {
	s.Title, s.Description = tag.Get("title"), tag.Get("help")
	if file := cmp.Or(s.Items, s); file.Format == "file" {
		return file.readFileTags(tag)
	}
	bounds := map[string][2]*json.Number{
		"integer": {&s.Minimum, &s.Maximum}, "number": {&s.Minimum, &s.Maximum},
		"string": {&s.MinLength, &s.MaxLength}, "array": {&s.MinItems, &s.MaxItems},
	}[s.Type]
	numeric := s.Type == "integer" || s.Type == "number"
	for i, name := range []string{"min", "max"} {
		value, ok := tag.Lookup(name)
		if !ok {
			continue
		}
		if _, notCount := strconv.ParseUint(value, 10, 31); bounds[i] == nil || !isNumber(value) || !numeric && notCount != nil {
			return fmt.Errorf("the tag %s:%q must be a number on a number, or a length on a string or slice", name, value)
		}
		*bounds[i] = json.Number(value)
	}
	choices, ok := tag.Lookup("enum")
	if !ok {
		return nil
	}
	for choice := range strings.SplitSeq(choices, ",") {
		choice = strings.TrimSpace(choice)
		value, _ := json.Marshal(choice) // a string always encodes
		if numeric && isNumber(choice) {
			value = []byte(choice)
		} else if s.Type != "string" {
			return fmt.Errorf("the tag enum:%q must list strings on a string, or numbers on a number", choices)
		}
		s.Enum = append(s.Enum, value)
	}
	return nil
}

func (s *schema) readFileTags(tag reflect.StructTag) error {
	s.Accept = tag.Get("accept")
	for ending := range strings.SplitSeq(s.Accept, ",") {
		if s.Accept != "" && !strings.HasPrefix(strings.TrimSpace(ending), ".") {
			return fmt.Errorf(`the tag accept:%q must list endings, such as ".pdf,.png"`, s.Accept)
		}
	}
	if limit, ok := tag.Lookup("max"); ok {
		n, err := strconv.Atoi(limit)
		if err != nil || n < 1 || n > graph.MaxFileBytes {
			return fmt.Errorf("the tag max:%q on a file must be a number of bytes, up to %d", limit, graph.MaxFileBytes)
		}
		s.MaxBytes = json.Number(strconv.Itoa(n))
	}
	return nil
}

func isNumber(s string) bool {
	_, err := strconv.ParseFloat(s, 64)
	return err == nil && json.Valid([]byte(s))
}
