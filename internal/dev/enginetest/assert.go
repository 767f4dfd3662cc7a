package enginetest

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// Check ends the test if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must panics if there is an error.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// ErrOf drops a call's result.
func ErrOf[T any](_ T, err error) error { return err }

// Equal compares values as they print.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// ErrorIs ends the test unless err is want, and checks that its text has the phrases.
func ErrorIs(t testing.TB, err, want error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error = %.500v, want %v", err, want)
	}
	if err != nil {
		Mentions(t, err.Error(), phrases...)
	}
}

// Mentions checks that the text has each phrase.
func Mentions(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%.1000q does not mention %q", text, phrase)
		}
	}
}
