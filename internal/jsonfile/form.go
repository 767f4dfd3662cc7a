package jsonfile

import (
	"bytes"
	"encoding/json"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/steptable/steptable/internal/deffile"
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
	const name = "urn:steptable:form"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // a form refers to no file and no address
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(compact.Bytes()))
	if err == nil {
		err = compiler.AddResource(name, document)
	}
	if err == nil {
		_, err = compiler.Compile(name)
	}
	if err != nil {
		o.Fault(o.at("form"), `"form" is not a valid JSON Schema: %s`, deffile.Label(err.Error()))
	}
	return compact.Bytes()
}
