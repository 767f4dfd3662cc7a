package tasks

import (
	"encoding/json"
	"testing"
)

func TestAFormIsCompiledOnce(t *testing.T) {
	const form = `{"type": "object", "required": ["once"]}`
	first, err := compileForm(json.RawMessage(form))
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := compileForm(json.RawMessage(form)); again != first {
		t.Error("the form was compiled again")
	}
	if other, _ := compileForm(json.RawMessage(`{"type": "object"}`)); other == first {
		t.Error("another form got the first one's schema")
	}
}
