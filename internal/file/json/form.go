package json

import (
	"bytes"
	"encoding/json"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/task/formschema"
)

const maxFormBytes = 64 << 10

// form reads a task's form. One that does not compile would leave its task impossible to complete.
func form(o *object) json.RawMessage {
	value := o.get("form")
	if !value.Exists() {
		return nil
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(value.Raw)); err != nil || !value.IsObject() || compact.Len() > maxFormBytes {
		o.Fault(o.at("form"), `"form" must be a JSON Schema: an object of at most %d KiB`, maxFormBytes>>10)
		return nil
	}
	if _, err := formschema.Compile(jsonschema.NewCompiler(), compact.Bytes()); err != nil {
		o.Fault(o.at("form"), `"form" is not a valid JSON Schema: %s`, check.Label(err.Error()))
	}
	return compact.Bytes()
}
