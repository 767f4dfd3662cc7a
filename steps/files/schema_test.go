package files_test

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/steptable/steptable/steps/files"
)

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("process.json", must(jsonschema.UnmarshalJSON(bytes.NewReader(files.JSONSchema())))); err != nil {
		t.Fatal(err)
	}
	schema := must(compiler.Compile("process.json"))

	guide := regexp.MustCompile("(?s)```json\n(.*?)```").FindAllStringSubmatch(readFile(t, "../../docs/files.md"), -1)
	sources := []string{readFile(t, loanFile), guide[0][1], jsonFile(guide[1][1]), faultyFiles["misspelt field"][0], faultyFiles["quoted number"][0]}
	for _, c := range paths {
		if c.file[0] == '{' {
			sources = append(sources, c.file)
		}
	}
	for _, source := range sources {
		_, refused := files.Load([]byte(source))
		if invalid := schema.Validate(must(jsonschema.UnmarshalJSON(strings.NewReader(source)))); (invalid == nil) != (refused == nil) {
			t.Errorf("the schema says %v and the loader %v of\n%s", invalid, refused, source)
		}
	}
}
