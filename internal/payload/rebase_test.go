package payload

import (
	"errors"
	"testing"
)

func TestAnUnsetFieldOfANewStructReplacesNoWrite(t *testing.T) {
	const zeroTime = `"0001-01-01T00:00:00Z"`
	for name, c := range map[string]struct {
		base, theirs, ours string
		fromFile           bool
		// want is the merged payload, or "" for a Conflict.
		want string
	}{
		"a zero time":     {base: `{"S":null}`, theirs: `{"S":{"At":"2026-01-02T00:00:00Z"}}`, ours: `{"S":{"At":` + zeroTime + `}}`},
		"a zero amount":   {base: `{}`, theirs: `{"S":{"Fee":"0.05"}}`, ours: `{"S":{"Fee":"0.00"}}`},
		"a nested enum":   {base: `{}`, theirs: `{"S":{"In":{"Kind":"air"}}}`, ours: `{"S":{"In":{"Kind":"unknown"}}}`},
		"plain zeros":     {base: `{}`, theirs: `{"S":{"A":"a","B":""}}`, ours: `{"S":{"A":"","B":"b"}}`, want: `{"S":{"A":"a","B":"b"}}`},
		"both left unset": {base: `{}`, theirs: `{"S":{"At":` + zeroTime + `,"N":0}}`, ours: `{"S":{"At":` + zeroTime + `,"N":1}}`, want: `{"S":{"At":` + zeroTime + `,"N":1}}`},
		"after the struct": {
			base: `{"S":null,"T":""}`, theirs: `{"S":{"A":"a"},"T":"x"}`, ours: `{"S":{"A":""},"T":"y"}`, want: `{"S":{"A":"a"},"T":"y"}`,
		},
		"an old struct":      {base: `{"S":{"A":""}}`, theirs: `{"S":{"A":"x"}}`, ours: `{"S":{"A":"y"}}`, want: `{"S":{"A":"y"}}`},
		"a file's variables": {base: `{}`, theirs: `{"S":{"A":"x"}}`, ours: `{"S":{"A":"y"}}`, fromFile: true, want: `{"S":{"A":"y"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			patch, err := Diff([]byte(c.base), []byte(c.ours)).Rebase([]byte(c.base), []byte(c.theirs), SideBySide(func() bool { return c.fromFile }))
			if _, conflict := errors.AsType[*Conflict](err); conflict != (c.want == "") {
				t.Fatalf("got %v and %s", err, patch.Encode())
			}
			if got := string(patch.Apply([]byte(c.theirs))); c.want != "" && got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
