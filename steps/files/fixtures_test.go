package files_test

import (
	"os"
	"testing"

	"github.com/steptable/steptable/internal/dev/filetest"
	"github.com/steptable/steptable/steps/files"
)

const (
	expenseFile = "../../examples/bpmn/expense.bpmn"
	loanFile    = "testdata/loan.json"
)

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func load(t testing.TB, source string) *files.File {
	t.Helper()
	file, err := files.Load([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

var (
	bpmn       = filetest.BPMN
	called     = filetest.Called
	extensions = filetest.Extensions
	timer      = filetest.Timer
	undoneBy   = filetest.UndoneBy
	jsonFile   = filetest.JSON
)

const toEnd = filetest.ToEnd
