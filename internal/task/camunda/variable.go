package camunda

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Variable is a typed value.
type Variable struct {
	Type      string          `json:"type,omitempty"`
	Value     json.RawMessage `json:"value"`
	ValueInfo ValueInfo       `json:"valueInfo"`
}

// ValueInfo is what some types need besides a value.
type ValueInfo struct {
	Format         string `json:"serializationDataFormat,omitempty"`
	ObjectTypeName string `json:"objectTypeName,omitempty"`
	Filename       string `json:"filename,omitempty"`
	MimeType       string `json:"mimeType,omitempty"`
	Encoding       string `json:"encoding,omitempty"`
	Transient      bool   `json:"transient,omitempty"`
}

const jsonFormat = "application/json"

// Variables are typed values by name.
type Variables map[string]Variable

// Fields are plain JSON values by name.
type Fields = map[string]json.RawMessage

// Plain turns typed values into JSON.
func (vs Variables) Plain() (Fields, error) {
	fields := make(Fields, len(vs))
	for name, v := range vs {
		value, err := v.plain()
		if err != nil {
			return nil, fmt.Errorf("variable %.100q of type %.40q %w", name, v.Type, err)
		}
		fields[name] = value
	}
	return fields, nil
}

var integerBits = map[string]int{"short": 16, "integer": 32, "long": 64}

func (v Variable) plain() (json.RawMessage, error) {
	kind := strings.ToLower(v.Type)
	if len(v.Value) == 0 || string(v.Value) == "null" || kind == "null" {
		return json.RawMessage("null"), nil
	}
	// The protocol lets any simple value be written as a string.
	var text string
	if json.Unmarshal(v.Value, &text) != nil {
		text = string(v.Value)
	}
	switch kind {
	case "":
		return v.Value, nil
	case "string", "xml", "bytes":
		return json.Marshal(text)
	case "file":
		if _, err := base64.StdEncoding.DecodeString(text); err != nil || v.ValueInfo.Filename == "" {
			return nil, errors.New("needs its content in base64, and a filename in valueInfo")
		}
		return json.Marshal(text)
	case "boolean":
		return checked(text, text == "true" || text == "false", "is neither true nor false")
	case "short", "integer", "long":
		n, err := strconv.ParseInt(text, 10, integerBits[kind])
		return checked(strconv.FormatInt(n, 10), err == nil, "is not a whole number in the type's range")
	case "double":
		_, err := strconv.ParseFloat(text, 64)
		return checked(text, err == nil && json.Valid([]byte(text)), "is not a finite number")
	case "date":
		for _, layout := range []string{DateLayout, time.RFC3339} {
			if at, err := time.Parse(layout, text); err == nil {
				return json.Marshal(at)
			}
		}
		return nil, errors.New("is not a date such as 2030-01-31T09:00:00.000+0000")
	case "object", "json":
		if kind == "object" && v.ValueInfo.Format == "" {
			return nil, errors.New("needs a serializationDataFormat in valueInfo, such as application/json")
		}
		if kind == "object" && v.ValueInfo.Format != jsonFormat {
			return json.Marshal(text) // only workers can read it
		}
		return checked(text, json.Valid([]byte(text)), "does not hold valid JSON")
	}
	return nil, errors.New("is not supported; use String, Boolean, Short, Integer, Long, Double, Date, Json, Object, Xml, Bytes, File or Null")
}

func checked(value string, ok bool, problem string) (json.RawMessage, error) {
	if !ok {
		return nil, errors.New(problem)
	}
	return json.RawMessage(value), nil
}
