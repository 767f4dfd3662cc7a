package orchestratortest_test

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var openDB = pgtest.Open

// standIn is a test that keeps its failures, for examples and for tests of the kit's own messages.
type standIn struct {
	testing.TB
	cleanups []func()
	failures []string
}

type fatal string

func (*standIn) Helper()                           {}
func (*standIn) Context() context.Context          { return context.Background() }
func (*standIn) Output() io.Writer                 { return io.Discard }
func (s *standIn) Cleanup(f func())                { s.cleanups = append(s.cleanups, f) }
func (*standIn) Fatal(args ...any)                 { panic(fatal(fmt.Sprint(args...))) }
func (*standIn) Fatalf(format string, args ...any) { panic(fatal(fmt.Sprintf(format, args...))) }

func (s *standIn) Errorf(format string, args ...any) {
	s.failures = append(s.failures, fmt.Sprintf(format, args...))
}

func (s *standIn) cleanUp() {
	for _, f := range slices.Backward(s.cleanups) {
		f()
	}
}

// end prints the failures, which spoils an example's output.
func (s *standIn) end() {
	s.cleanUp()
	fmt.Print(strings.Join(s.failures, "\n"))
}

func exampleTest() (*standIn, *sql.DB) {
	t := new(standIn)
	return t, openDB(t)
}

// failuresOf runs a test and returns what it failed with.
func failuresOf(test func(t testing.TB)) (failures string) {
	s := new(standIn)
	defer func() {
		if p := recover(); p != nil {
			s.failures = append(s.failures, string(p.(fatal)))
		}
		s.cleanUp()
		failures = strings.Join(s.failures, "\n")
	}()
	test(s)
	return ""
}
