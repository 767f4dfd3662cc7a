package tasks

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/task/formschema"
	"github.com/steptable/steptable/internal/text"
)

// FormError says what is wrong with a result. It matches orchestrator.ErrInvalid.
type FormError struct {
	// Fields maps a field's JSON name to its problem. A nested field is "address/city".
	Fields map[string]string
}

func (e *FormError) Error() string {
	var problems []string
	for _, field := range slices.Sorted(maps.Keys(e.Fields)) {
		problems = append(problems, fmt.Sprintf("%q %s", field, e.Fields[field]))
	}
	return text.Clean("the result does not fit the form: " + strings.Join(problems, "; "))
}

func (e *FormError) Unwrap() error { return text.ErrInvalid }

func encodeResult(result any, limit int) (json.RawMessage, error) {
	if raw, ok := result.(json.RawMessage); result == nil || ok && len(raw) == 0 {
		return json.RawMessage("{}"), nil
	}
	encoded, err := payload.Encode(result)
	if err != nil {
		return nil, fmt.Errorf("the result: %w", err)
	}
	if encoded[0] != '{' {
		return nil, text.Invalid("the result must be a JSON object, such as a struct or a json.RawMessage that holds one")
	}
	return encoded, payload.CheckSize("the result", encoded, limit)
}

// fit checks a result against its form, and returns it as the result type will read it.
func fit(form, result json.RawMessage) (json.RawMessage, error) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(result))
	if err != nil {
		return nil, text.Invalid("the result is not valid JSON: %w", err)
	}
	if value, err = tidy(value, form != nil); err != nil || form == nil {
		return result, err
	}
	schema, err := compileForm(form)
	if err != nil {
		return nil, fmt.Errorf("the task's form is not a valid JSON Schema; correct the definition and migrate the instance: %w", err)
	}
	if failure, ok := errors.AsType[*jsonschema.ValidationError](schema.Validate(value)); ok {
		problems := &FormError{Fields: map[string]string{}}
		problems.add(failure)
		return nil, problems
	}
	return json.Marshal(value)
}

var (
	wholeNumber = regexp.MustCompile(`^(-?\d+)\.0+$`)
	// hugeNumber would take long to compare, and PostgreSQL would write it out in full or refuse it.
	hugeNumber = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{3}|\d{1000}`)
)

// tidy drops the fields that are null, which is how Go encodes one left empty, and reads 3.0 as 3.
func tidy(value any, dropNull bool) (_ any, err error) {
	switch v := value.(type) {
	case json.Number:
		if hugeNumber.MatchString(string(v)) {
			return nil, text.Invalid("the result has a number of 1,000 digits or more")
		}
		return json.Number(wholeNumber.ReplaceAllString(string(v), "$1")), nil
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			v[i], err = tidy(v[i], dropNull)
		}
	case map[string]any:
		for name, field := range v {
			if field == nil && dropNull {
				delete(v, name)
			} else if v[name], err = tidy(field, dropNull); err != nil {
				break
			}
		}
	}
	return value, err
}

// compiled holds schemas by their text. It is emptied when full, as only a deployment brings a new form.
var compiled = struct {
	sync.Mutex
	forms map[string]*jsonschema.Schema
}{forms: map[string]*jsonschema.Schema{}}

const maxCompiled = 1000

func compileForm(form json.RawMessage) (*jsonschema.Schema, error) {
	compiled.Lock()
	schema := compiled.forms[string(form)]
	compiled.Unlock()
	if schema != nil {
		return schema, nil
	}
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	registerGoFormats(c)
	schema, err := formschema.Compile(c, form)
	if err != nil {
		return nil, err
	}
	compiled.Lock()
	defer compiled.Unlock()
	if len(compiled.forms) == maxCompiled {
		clear(compiled.forms)
	}
	compiled.forms[string(form)] = schema
	return schema, nil
}

// registerGoFormats makes sure that what the form accepts, the result type can hold.
func registerGoFormats(c *jsonschema.Compiler) {
	register := func(name, problem string, parse func(string) error) {
		c.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(value any) error {
			if parse(fmt.Sprint(value)) != nil {
				return errors.New(problem)
			}
			return nil
		}})
	}
	for _, bits := range []int{8, 16, 32, 64} {
		const outOfRange = "is too large or too small, or not written in plain digits"
		register(fmt.Sprint("int", bits), outOfRange, func(s string) error { _, err := strconv.ParseInt(s, 10, bits); return err })
		register(fmt.Sprint("uint", bits), outOfRange, func(s string) error { _, err := strconv.ParseUint(s, 10, bits); return err })
		register(fmt.Sprint("float", bits), "is too large", func(s string) error { _, err := strconv.ParseFloat(s, bits); return err })
	}
	register("byte", "must be base64", func(s string) error { _, err := base64.StdEncoding.DecodeString(s); return err })
	register("date-time", "must be a time such as 2030-01-31T09:00:00Z", func(s string) error { return new(time.Time).UnmarshalText([]byte(s)) })
}

// add puts each of a failure's causes in plain words, under its field.
func (e *FormError) add(failure *jsonschema.ValidationError) {
	for _, cause := range failure.Causes {
		e.add(cause)
	}
	note := func(problem string, fields ...string) {
		for _, field := range fields {
			e.Fields[strings.Trim(strings.Join(failure.InstanceLocation, "/")+"/"+field, "/")] = problem
		}
	}
	switch k := failure.ErrorKind.(type) {
	case *kind.Required:
		note("is required", k.Missing...)
	case *kind.AdditionalProperties:
		note("is not a field of this form", k.Properties...)
	default:
		if len(failure.Causes) == 0 {
			note(describe(k), "")
		}
	}
}

func describe(problem jsonschema.ErrorKind) string {
	switch k := problem.(type) {
	case *kind.Type:
		return "must be of type " + strings.Join(k.Want, " or ")
	case *kind.Enum:
		choices, _ := json.Marshal(k.Want) // they were read from JSON
		return "must be one of " + string(choices)
	case *kind.Minimum:
		limit, _ := k.Want.Float64()
		return "must be at least " + strconv.FormatFloat(limit, 'f', -1, 64)
	case *kind.Maximum:
		limit, _ := k.Want.Float64()
		return "must be at most " + strconv.FormatFloat(limit, 'f', -1, 64)
	case *kind.MinLength:
		if k.Got == 0 {
			return "is required"
		}
		return fmt.Sprintf("must have at least %d characters", k.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("must have at most %d characters", k.Want)
	case *kind.MultipleOf:
		step, _ := k.Want.Float64()
		return "must be in steps of " + strconv.FormatFloat(step, 'f', -1, 64)
	case *kind.Format:
		return k.Err.Error()
	}
	return "does not fit: " + problem.LocalizedString(message.NewPrinter(language.English))
}
