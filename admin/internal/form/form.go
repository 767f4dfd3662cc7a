package form

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/internal/number"
	"github.com/steptable/steptable/tasks"
)

// AnswerMark is sent with an answer's fields, as an unticked box sends nothing.
const AnswerMark = "answering"

// A Field is a control, or a group of them, made from a JSON Schema.
type Field struct {
	// Kind is group, choice, boolean, integer, number, date, date-time, text, prose, lines, json,
	// rows, file, user or team, which is a group of the directory.
	Kind string
	// path is as in tasks.FormError, and key its last part.
	path, key   string
	Label, Help string
	Required    bool
	Choices     []choice
	Fields      []*Field
	// item describes each line of the kind lines.
	item *Field
	upload
	rows
	// Currency is set for money, which has so many decimal places.
	Currency string
	places   int
	// Button is what the form's own button says, if not "Complete".
	Button string
	// refusals are the problems that Accept found in the whole form.
	refusals map[string]string

	Value, Problem string
	// InUTC says that the browser should move Value to its own time zone.
	InUTC bool
}

type choice struct{ Label, JSON string }

// Name is the control's name in HTML.
func (f *Field) Name() string { return "f/" + f.path }

// ID has no space in it, so that other elements can refer to it.
func (f *Field) ID() string { return "f-" + url.QueryEscape(f.path) }

// Of returns a group or, for a result that controls cannot express, a box for JSON.
func Of(schema json.RawMessage) *Field {
	form := fieldOf(gjson.ParseBytes(schema), "", "", 0)
	if form.Kind != "group" {
		return &Field{Kind: "json", Label: "Result", Help: `A JSON object, such as {"approved": true}. It may be left empty.`}
	}
	form.Required, form.Button = true, gjson.GetBytes(schema, "x-button").Str
	return form
}

// maxFormDepth is where nested fields give way to a box for JSON. Each level reads all that is inside it.
const maxFormDepth = 16

func fieldOf(schema gjson.Result, path, key string, depth int) *Field {
	f := &Field{Kind: "json", path: path, key: key, Label: cmp.Or(schema.Get("title").Str, LabelOf(key)), Help: schema.Get("description").Str}
	switch kind, format := schema.Get("type").Str, schema.Get("format").Str; {
	case depth > maxFormDepth:
	case slices.ContainsFunc([]string{"$ref", "allOf", "anyOf", "oneOf"}, func(word string) bool { return schema.Get(word).Exists() }):
	case format == "file":
		f.Kind, f.MaxBytes, f.Endings = "file", cmp.Or(schema.Get("x-max-bytes").Int(), tasks.DefaultFileBytes), schema.Get("x-accept").Str
	case kind == "array" && schema.Get("items.format").Str == "file":
		f.Kind, f.upload = "file", fieldOf(schema.Get("items"), path, key, depth).upload
		f.Many = true
	case schema.Get("enum").IsArray():
		f.Kind = "choice"
		for _, value := range schema.Get("enum").Array() {
			f.Choices = append(f.Choices, choice{web.Capital(value.String()), value.Raw})
		}
	case schema.Get("properties").IsObject(), schema.Get("additionalProperties").Type == gjson.False:
		f.Kind = "group"
		required := schema.Get("required").Array()
		schema.Get("properties").ForEach(func(name, property gjson.Result) bool {
			inner := fieldOf(property, strings.TrimPrefix(path+"/"+name.Str, "/"), name.Str, depth+1)
			inner.Required = slices.ContainsFunc(required, func(r gjson.Result) bool { return r.Str == name.Str })
			f.Fields = append(f.Fields, inner)
			return true
		})
	case kind == "boolean", kind == "integer", kind == "number":
		_, fraction, _ := strings.Cut(schema.Get("multipleOf").Raw, ".")
		f.Kind, f.Currency, f.places = kind, schema.Get("x-currency").Str, len(fraction)
	case kind == "string" && (format == "date" || format == "date-time"):
		f.Kind = format
	case kind == "string" && format == "user":
		f.Kind = "user"
	case kind == "string" && format == "group":
		f.Kind = "team"
	case kind == "string" && schema.Get("maxLength").Int() > 200:
		f.Kind = "prose"
	case kind == "string":
		f.Kind = "text"
	case kind == "array":
		if item := fieldOf(schema.Get("items"), path, key, depth+1); slices.Contains([]string{"text", "integer", "number", "date", "user", "team"}, item.Kind) {
			f.Kind, f.item = "lines", item
		} else if item.isRow() {
			f.Kind, f.rows = "rows", rows{schema.Get("items"), min(cmp.Or(int(schema.Get("maxItems").Int()), maxRows), 10*maxRows)}
		}
	}
	return f
}

var wordBreak = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)

// LabelOf makes "Due date" of due_date, and "Due Date" of dueDate.
func LabelOf(key string) string {
	return web.Capital(wordBreak.ReplaceAllString(strings.ReplaceAll(key, "_", " "), "$1 $2"))
}

// place returns where a group has the key, or -1.
func (f *Field) place(key string) int {
	if f == nil {
		return -1
	}
	return slices.IndexFunc(f.Fields, func(inner *Field) bool { return inner.key == key })
}

// Fill puts back what was typed.
func (f *Field) Fill(typed url.Values) {
	if f.Value = typed.Get(f.Name()); f.Kind == "file" {
		f.keep(typed[f.Name()])
	} else if f.Kind == "rows" {
		f.fillRows(typed)
	}
	for _, inner := range f.Fields {
		inner.Fill(typed)
	}
}

// Prefill shows a result as it would be typed. What is hidden stays empty, so the placeholder is never sent as an answer.
func (f *Field) Prefill(value gjson.Result) {
	switch {
	case f.Kind == "group":
		members := value.Map()
		for _, inner := range f.Fields {
			inner.Prefill(members[inner.key])
		}
	case f.Kind == "rows":
		f.prefillRows(value)
	case value.Type == gjson.Null, value.Type == gjson.False && f.Kind == "boolean", strings.Contains(value.Raw, web.Placeholder):
	case f.Kind == "file":
		var descriptions []string
		for _, file := range value.Array() {
			descriptions = append(descriptions, file.Raw)
		}
		f.keep(descriptions)
	case f.Kind == "lines":
		var lines strings.Builder
		for _, line := range value.Array() {
			f.item.Prefill(line)
			lines.WriteString(f.item.Value + "\n")
		}
		f.Value += lines.String()
	case f.Kind == "json":
		f.Value = web.Indented(json.RawMessage(value.Raw))
	case f.Kind == "choice":
		if at := slices.IndexFunc(f.Choices, func(c choice) bool { return gjson.Parse(c.JSON).String() == value.String() }); at >= 0 {
			f.Value = f.Choices[at].JSON
		}
	case f.Kind == "date-time":
		f.Value, f.InUTC = value.Time().UTC().Format("2006-01-02T15:04"), true
	case f.Kind == "number" && number.Ambiguous(value.String()):
		f.Value = value.String() + "0"
	default:
		f.Value = value.String()
	}
}

// ClearChoices empties the choices and tick boxes, so that a decision is made anew.
func (f *Field) ClearChoices() {
	if f.Kind == "choice" || f.Kind == "boolean" {
		f.Value = ""
	}
	for _, inner := range f.Fields {
		inner.ClearChoices()
	}
}

// Read turns what was typed into a result, which the task has yet to check.
func (f *Field) Read(typed url.Values) (json.RawMessage, error) {
	f.Fill(typed)
	unreadable, missing := map[string]string{}, map[string]string{}
	result := f.value(typed.Get("zone"), unreadable, missing)
	if maps.Copy(unreadable, f.refusals); len(unreadable) > 0 {
		maps.Copy(missing, unreadable)
		return nil, &tasks.FormError{Fields: missing}
	}
	return result, nil
}

func (f *Field) isEmpty() bool {
	return CleanText(f.Value) == "" && !slices.ContainsFunc(f.Fields, func(inner *Field) bool { return !inner.isEmpty() })
}

// value returns nil for a field that is left out.
func (f *Field) value(zone string, unreadable, missing map[string]string) json.RawMessage {
	switch {
	case f.Kind == "boolean":
		return web.EncodeJSON(f.Value != "")
	case f.Kind == "group" && (f.Required || !f.isEmpty()):
		members := map[string]json.RawMessage{}
		for _, inner := range f.Fields {
			if value := inner.value(zone, unreadable, missing); value != nil {
				members[inner.key] = value
			}
		}
		return web.EncodeJSON(members)
	case f.Kind == "rows" && !f.isEmpty():
		return f.rowValues(zone, unreadable, missing)
	case f.isEmpty():
		if f.Required {
			missing[f.path] = "is required"
		}
		return nil
	}
	value, err := f.parse(CleanText(f.Value), zone)
	if err != nil {
		unreadable[f.path] = err.Error()
	}
	return value
}

func (f *Field) parse(text, zone string) (json.RawMessage, error) {
	switch f.Kind {
	case "file":
		return f.keptJSON(), nil
	case "choice":
		if !slices.ContainsFunc(f.Choices, func(c choice) bool { return c.JSON == text }) {
			return nil, errors.New("must be one of the choices")
		}
		return json.RawMessage(text), nil
	case "integer", "number":
		return TypedNumber(text, f.Kind == "integer")
	case "date":
		if _, err := time.Parse(time.DateOnly, text); err != nil {
			return nil, errors.New("must be a date with the year first, such as 2030-01-31")
		}
	case "date-time":
		t, err := TypedTime(text, zone)
		return web.EncodeJSON(t), err
	case "json":
		return typedDocument(f.Value, f.path == "")
	case "lines":
		var items []json.RawMessage
		for line := range strings.Lines(text) {
			if line = CleanText(line); line == "" {
				continue
			}
			item, err := f.item.parse(line, zone)
			if err != nil {
				return nil, errors.New("has “" + web.Clip(32, line) + "”, which " + err.Error())
			}
			items = append(items, item)
		}
		return web.EncodeJSON(items), nil
	}
	return web.EncodeJSON(text), nil
}

// Blame puts each problem beside its field, and returns those that have none.
func (f *Field) Blame(misfit *tasks.FormError) (others []string) {
	for _, path := range slices.Sorted(maps.Keys(misfit.Fields)) {
		at, problem := f.holder(path), misfit.Fields[path]
		if inside := strings.Trim(strings.TrimPrefix(path, at.path), "/"); inside != "" {
			problem = "has “" + inside + "”, which " + problem
		}
		if at.Kind == "group" {
			others = append(others, cmp.Or(at.Label, "It")+" "+problem+".")
		} else {
			at.Problem = strings.TrimSpace(at.Problem + " " + at.Label + " " + problem + ".")
		}
	}
	return others
}

func (f *Field) holder(path string) *Field {
	for _, inner := range f.Fields {
		if strings.HasPrefix(path+"/", inner.path+"/") {
			return inner.holder(path)
		}
	}
	return f
}

// Names tells one group's fields from another's.
func (f *Field) Names() string {
	names := make([]string, len(f.Fields))
	for i, inner := range f.Fields {
		names[i] = inner.ID()
	}
	return strings.Join(names, " ")
}

// HasProblem reports whether any field has a problem.
func (f *Field) HasProblem() bool {
	return f.Problem != "" || slices.ContainsFunc(f.Fields, (*Field).HasProblem)
}
