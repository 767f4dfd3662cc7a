// Package formschema compiles the JSON Schema of a task's form.
package formschema

import (
	"bytes"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Compile compiles a form with c, which may have formats of its own. A form
// refers to no file and no address.
func Compile(c *jsonschema.Compiler, form []byte) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(form))
	if err != nil {
		return nil, err
	}
	const name = "urn:steptable:form"
	c.UseLoader(jsonschema.SchemeURLLoader{})
	if err := c.AddResource(name, document); err != nil {
		return nil, err
	}
	return c.Compile(name)
}
