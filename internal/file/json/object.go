package json

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/encoding"
	"github.com/steptable/steptable/internal/text"
)

const maxTokens = 200_000

// document is a JSON text that knows its lines.
type document struct {
	check.File
	newlines []int
}

func (d *document) line(offset int) int {
	before, _ := slices.BinarySearch(d.newlines, offset)
	return before + 1
}

// parse returns the file's top value, if it is sound JSON.
func (d *document) parse(data []byte) (top gjson.Result, ok bool) {
	data = encoding.Text(data)
	for offset, b := range data {
		if b == '\n' {
			d.newlines = append(d.newlines, offset)
		}
	}
	if !utf8.Valid(data) {
		valid := len(data) - len(bytes.TrimLeftFunc(data, func(r rune) bool { return r != utf8.RuneError }))
		d.Fault(check.Place{Line: d.line(valid)}, "cannot read the file: it is not valid UTF-8; save it as UTF-8")
		return top, false
	}
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); bad {
		d.Fault(check.Place{Line: d.line(int(syntax.Offset) - 1)},
			"cannot read the file: %v; JSON has straight double quotes, no comments, and no comma before a closing bracket", syntax)
		return top, false
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for depth, tokens := 0, 0; depth <= check.MaxDepth && tokens < maxTokens; tokens++ {
		switch token, err := decoder.Token(); {
		case err != nil:
			return gjson.ParseBytes(data), true
		case token == json.Delim('{') || token == json.Delim('['):
			depth++
		case token == json.Delim('}') || token == json.Delim(']'):
			depth--
		}
	}
	d.Fault(check.Place{Line: d.line(int(decoder.InputOffset()))}, "cannot read the file: it is nested more than %d deep, or has more than %d names and values",
		check.MaxDepth, maxTokens)
	return top, false
}

// object reads the fields of a JSON object, and reports those of the wrong type
// and those that nobody asked for. A null counts as absent.
type object struct {
	*document
	check.Place
	keys   []string
	fields map[string]gjson.Result
	asked  []string
}

func (d *document) object(value gjson.Result, element, what string) *object {
	o := &object{document: d, Place: check.Place{Line: d.line(value.Index), Element: element}, fields: map[string]gjson.Result{}}
	if !value.IsObject() {
		if value.Exists() {
			d.Fault(o.Place, "%s must be an object", what)
		}
		return o
	}
	value.ForEach(func(key, field gjson.Result) bool {
		if _, twice := o.fields[key.Str]; twice {
			d.Fault(check.Place{Line: d.line(field.Index), Element: element}, "has the field %q twice; remove one", text.Cut(key.Str, 80))
		} else {
			o.keys, o.fields[key.Str] = append(o.keys, key.Str), field
		}
		return true
	})
	return o
}

func (o *object) at(key string) check.Place {
	if field, ok := o.fields[key]; ok {
		return check.Place{Line: o.line(field.Index), Element: o.Element}
	}
	return o.Place
}

func (o *object) get(key string) gjson.Result {
	o.asked = append(o.asked, key)
	if field := o.fields[key]; field.Type != gjson.Null {
		return field
	}
	return gjson.Result{}
}

func (o *object) has(key string) bool { return o.get(key).Exists() }

func (o *object) text(key string) string {
	field := o.get(key)
	if field.Exists() && field.Type != gjson.String {
		o.Fault(o.at(key), "%q must be text in quotes", key)
	}
	return field.Str
}

func (o *object) integer(key string) int {
	field := o.get(key)
	n, err := strconv.ParseInt(strings.TrimSuffix(field.Raw, ".0"), 10, 32)
	if field.Exists() && err != nil {
		o.Fault(o.at(key), "%q must be a whole number, without quotes", key)
	}
	return int(n)
}

func (o *object) flag(key string, otherwise bool) bool {
	field := o.get(key)
	if field.Exists() && !field.IsBool() {
		o.Fault(o.at(key), "%q must be true or false, without quotes", key)
	}
	return field.Type == gjson.True || !field.Exists() && otherwise
}

func (o *object) duration(key string) time.Duration {
	return o.Duration(o.at(key), key, o.text(key))
}

func (o *object) list(key string) []gjson.Result {
	field := o.get(key)
	if field.Exists() && !field.IsArray() {
		o.Fault(o.at(key), "%q must be a list", key)
		return nil
	}
	var items []gjson.Result
	field.ForEach(func(_, item gjson.Result) bool {
		items = append(items, item)
		return true
	})
	return items
}

func (o *object) texts(key string) []string {
	var texts []string
	for _, item := range o.list(key) {
		if texts = append(texts, item.Str); item.Type != gjson.String {
			o.Fault(o.at(key), "%q must be a list of texts in quotes", key)
		}
	}
	return texts
}

func (o *object) inner(key string) *object {
	return o.object(o.get(key), o.Element, strconv.Quote(key))
}

// finish refuses the fields that have no meaning here, so that none is dropped silently.
func (o *object) finish() {
	o.get("description")
	slices.Sort(o.asked)
	o.asked = slices.Compact(o.asked)
	for _, key := range o.keys {
		if _, asked := slices.BinarySearch(o.asked, key); !asked && o.fields[key].Type != gjson.Null {
			o.Fault(o.at(key), "the field %q has no meaning here; these have: %s", text.Cut(key, 80), strings.Join(o.asked, ", "))
		}
	}
}
