package camunda

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Type is a variable without its value.
type Type struct {
	Name string    `json:"name"`
	Info ValueInfo `json:"info,omitzero"`
}

// Types are those that workers gave to variables, by name.
type Types map[string]Type

// TypeToRemember returns v's type, and whether its JSON alone would give another.
func (v Variable) TypeToRemember() (_ Type, needed bool) {
	value, err := v.plain()
	if err != nil || v.Type == "" {
		return Type{}, false
	}
	t := Type{strings.ToUpper(v.Type[:1]) + strings.ToLower(v.Type[1:]), v.ValueInfo}
	t.Info.Transient = false
	return t, t.Name != typeOf(string(value))
}

// Typed gives each field its remembered type if its value still fits that, and
// otherwise the type that its JSON implies. With deserialize, lists and objects
// are given as they are, and not as JSON in a string.
func Typed(fields Fields, remembered Types, deserialize bool) Variables {
	variables := make(Variables, len(fields))
	for name, value := range fields {
		v, fits := remembered[name].of(value)
		if !fits {
			v = Variable{Type: typeOf(string(value)), Value: value}
		}
		switch isJSON := v.Type == "Json" || v.Type == "Object" && v.ValueInfo.Format == jsonFormat; {
		case !isJSON || string(value) == "null":
		case !deserialize:
			compact, _ := json.Marshal(value) // it was read as JSON, and a string always encodes
			v.Value, _ = json.Marshal(string(compact))
		case !fits:
			// This is what Camunda makes of a list or map that was sent with no type.
			v.Type, v.ValueInfo = "Object", ValueInfo{Format: jsonFormat, ObjectTypeName: "java.util.LinkedHashMap"}
			if value[0] == '[' {
				v.ValueInfo.ObjectTypeName = "java.util.ArrayList"
			}
		}
		variables[name] = v
	}
	return variables
}

// of gives a stored value the type, unless a step has since written one of another kind.
func (t Type) of(value json.RawMessage) (_ Variable, fits bool) {
	v, implied := Variable{Type: t.Name, Value: value, ValueInfo: t.Info}, typeOf(string(value))
	if t.Name == "" || implied == "Null" {
		return v, t.Name != ""
	}
	var text string
	_ = json.Unmarshal(value, &text) // empty unless it is a string
	switch t.Name {
	case "Short", "Long":
		_, err := strconv.ParseInt(string(value), 10, integerBits[strings.ToLower(t.Name)])
		return v, err == nil
	case "Double":
		if implied == "Integer" || implied == "Long" {
			v.Value = slices.Concat(value, []byte(".0")) // Java's client goes by the number's form
			return v, true
		}
	case "Date":
		at, err := time.Parse(time.RFC3339, text)
		v.Value, _ = json.Marshal(at.Format(DateLayout))
		return v, err == nil
	case "Bytes", "File":
		_, err := base64.StdEncoding.DecodeString(text)
		if t.Name == "File" {
			v.Value = json.RawMessage("null") // its content is fetched by a request of its own
		}
		return v, implied == "String" && err == nil
	case "Xml":
		return v, implied == "String"
	case "Object", "Json":
		return v, implied == "String" || t.Name == "Json" || t.Info.Format == jsonFormat
	}
	return v, false
}

func typeOf(value string) string {
	switch value[0] {
	case '"':
		return "String"
	case 't', 'f':
		return "Boolean"
	case 'n':
		return "Null"
	case '{', '[':
		return "Json"
	}
	if _, err := strconv.ParseInt(value, 10, 32); err == nil {
		return "Integer"
	}
	if _, err := strconv.ParseInt(value, 10, 64); err == nil {
		return "Long"
	}
	return "Double"
}

// Types returns the types that a changed value of each variable should keep.
func (vs Variables) Types() Types {
	types := Types{}
	for name, v := range vs {
		if t, needed := v.TypeToRemember(); needed && t.Name != "File" {
			types[name] = t
		}
	}
	return types
}
