package flow

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/currency"
)

// Type is what a field or a value holds.
type Type string

// The types of field.
const (
	Text     Type = "text"
	LongText Type = "longtext"
	Number   Type = "number"
	Money    Type = "money"
	Date     Type = "date"
	Choice   Type = "choice"
	YesNo    Type = "yesno"
	Someone  Type = "user"
	// Team is a group's id. Only a table's output has this type.
	Team Type = "group"
	File Type = "file"
	Rows Type = "rows"
)

const (
	maxText, maxLongText = 200, 4000
	maxRows              = 100
	// approve is the button of an approval, which is how a file tells it from a task.
	approve = "Approve"
)

// Field is one question of a form. Its answer becomes the variable Key.
type Field struct {
	Key      string   `json:"key"`
	Label    string   `json:"label"`
	Type     Type     `json:"type"`
	Required bool     `json:"required,omitempty"`
	Help     string   `json:"help,omitempty"`
	Currency string   `json:"currency,omitempty"`
	Choices  []string `json:"choices,omitempty"`
	Columns  []Field  `json:"columns,omitempty"`
}

// schema is the part of JSON Schema that forms use.
type schema struct {
	Type        string          `json:"type"`
	Title       string          `json:"title,omitempty"`
	Description string          `json:"description,omitempty"`
	Format      string          `json:"format,omitempty"`
	Enum        []string        `json:"enum,omitempty"`
	MinLength   int             `json:"minLength,omitempty"`
	MaxLength   int             `json:"maxLength,omitempty"`
	Minimum     *int            `json:"minimum,omitempty"`
	MultipleOf  json.Number     `json:"multipleOf,omitempty"`
	Currency    string          `json:"x-currency,omitempty"`
	Button      string          `json:"x-button,omitempty"`
	MinItems    int             `json:"minItems,omitempty"`
	MaxItems    int             `json:"maxItems,omitempty"`
	Items       *schema         `json:"items,omitempty"`
	Properties  json.RawMessage `json:"properties,omitempty"`
	Required    []string        `json:"required,omitempty"`
	Others      *bool           `json:"additionalProperties,omitempty"`
}

// Schema returns a form as JSON Schema, with its fields in order.
func Schema(fields []Field, approval bool) json.RawMessage {
	s := objectOf(fields)
	if approval {
		s.Button = approve
	}
	return encode(s)
}

func encode[T any](value T) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // the model holds only text, numbers and booleans
	return bytes.TrimSpace(out.Bytes())
}

func objectOf(fields []Field) *schema {
	s := &schema{Type: "object", Others: new(false)}
	members := make([]string, len(fields))
	for i, f := range fields {
		members[i] = string(encode(f.Key)) + ":" + string(encode(f.schema()))
		if f.Required {
			s.Required = append(s.Required, f.Key)
		}
	}
	s.Properties = json.RawMessage("{" + strings.Join(members, ",") + "}")
	return s
}

func (f Field) schema() *schema {
	s, least := &schema{Type: "string", Title: f.Label, Description: f.Help}, 0
	if f.Required {
		least = 1
	}
	switch f.Type {
	case Text:
		s.MinLength, s.MaxLength = least, maxText
	case LongText:
		s.MinLength, s.MaxLength = least, maxLongText
	case Number:
		s.Type = "number"
	case Money:
		s.Type, s.Minimum, s.Currency, s.MultipleOf = "number", new(0), f.Currency, smallestCoin(f.Currency)
	case Date:
		s.Format = "date"
	case Choice:
		s.Enum = f.Choices
	case YesNo:
		s.Type = "boolean"
	case Someone:
		s.Format, s.MinLength = "user", least
	case File:
		s.Type, s.Format = "object", "file"
	case Rows:
		s.Type, s.Items, s.MinItems, s.MaxItems = "array", objectOf(f.Columns), least, maxRows
	}
	return s
}

func smallestCoin(code string) json.Number {
	unit, err := currency.ParseISO(code)
	if err != nil {
		return "0.01"
	}
	places, _ := currency.Standard.Rounding(unit)
	if places == 0 {
		return "1"
	}
	return json.Number("0." + strings.Repeat("0", places-1) + "1")
}

// FieldsOf is the inverse of Schema. It reports false for a schema that Schema could not have written.
func FieldsOf(form []byte) (fields []Field, approval, ok bool) {
	var compact bytes.Buffer
	if json.Compact(&compact, form) != nil {
		return nil, false, false
	}
	root := gjson.ParseBytes(form)
	fields, approval = fieldsOf(root, true), root.Get("x-button").Str == approve
	if !bytes.Equal(Schema(fields, approval), compact.Bytes()) {
		return nil, false, false
	}
	return fields, approval, true
}

func fieldsOf(object gjson.Result, top bool) (fields []Field) {
	required := object.Get("required").Array()
	object.Get("properties").ForEach(func(key, s gjson.Result) bool {
		f := Field{Key: key.Str, Label: s.Get("title").Str, Help: s.Get("description").Str, Currency: s.Get("x-currency").Str, Type: Text}
		f.Required = slices.ContainsFunc(required, func(r gjson.Result) bool { return r.Str == key.Str })
		for _, choice := range s.Get("enum").Array() {
			f.Choices = append(f.Choices, choice.Str)
		}
		switch kind := s.Get("type").Str; {
		case kind == "array" && top:
			f.Type, f.Columns = Rows, fieldsOf(s.Get("items"), false)
		case f.Currency != "":
			f.Type = Money
		case kind == "number":
			f.Type = Number
		case kind == "boolean":
			f.Type = YesNo
		case f.Choices != nil:
			f.Type = Choice
		case s.Get("format").Exists():
			f.Type = Type(s.Get("format").Str)
		case s.Get("maxLength").Int() > maxText:
			f.Type = LongText
		}
		fields = append(fields, f)
		return len(fields) <= MaxFields
	})
	return fields
}
