package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/steptable/steptable/internal/text"
)

func canonical(t *testing.T, data []byte) string {
	t.Helper()
	out, err := Canonical(data)
	if err != nil {
		t.Fatalf("%s: %v", data, err)
	}
	return string(out)
}

func TestAStepChangesOnlyWhatItChanged(t *testing.T) {
	for _, c := range []struct{ name, before, after, stored, want string }{
		{"another branch's field survives", `{"x":0,"y":0}`, `{"x":1,"y":0}`, `{"x": 0, "y": 2}`, `{"x":1,"y":2}`},
		{"an unknown field survives", `{"a":{"x":0}}`, `{"a":{"x":1}}`, `{"a": {"new": 1, "x": 0}}`, `{"a":{"new":1,"x":1}}`},
		{"a new map merges with another branch's", `{"m":null}`, `{"m":{"a":1}}`, `{"m": {"b": 2}}`, `{"m":{"a":1,"b":2}}`},
		{"an array is replaced whole", `{"l":[1]}`, `{"l":[1,2]}`, `{"l": [1, 9]}`, `{"l":[1,2]}`},
		{"removal differs from null", `{"a":1,"b":1}`, `{"a":null}`, `{"a": 1, "b": 1}`, `{"a":null}`},
		{"large integers stay exact", `{"n":1}`, `{"n":9007199254740993}`, `{"n": 1, "m": 18446744073709551615}`, `{"m":18446744073709551615,"n":9007199254740993}`},
		{"odd keys", `{"a/b":{"~":1,"":1}}`, `{"a/b":{"~":2,"":3,"\u003c":4}}`, `{"a/b": {"~": 1, "<": 0}}`, `{"a/b":{"":3,"\u003c":4,"~":2}}`},
		{"a parent that has gone is made again", `{"a":{"x":0}}`, `{"a":{"x":1}}`, `{"a": null}`, `{"a":{"x":1}}`},
		{"removing from a parent that has gone", `{"a":{"x":0}}`, `{"a":{}}`, `{}`, `{}`},
		{"a payload that is no object", `1`, `2`, `1`, `2`},
	} {
		// The patch goes through its stored form, as it does for an undo.
		var patch Patch
		stored, _ := json.Marshal(Diff([]byte(c.before), []byte(c.after)))
		if err := json.Unmarshal(stored, &patch); err != nil {
			t.Fatal(err)
		}
		if got := canonical(t, patch.Apply([]byte(c.stored))); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func randomJSON(r *rand.Rand, depth int) json.RawMessage {
	if depth == 0 || r.IntN(3) == 0 {
		leaves := []string{`null`, `1`, `"a\"}"`, `[{"a":1}]`, `{}`, `true`, `-1.5e30`, `"\\"`, `"\\\",{"`, `[["]"],{"":"["}]`}
		return json.RawMessage(leaves[r.IntN(len(leaves))])
	}
	members := map[string]json.RawMessage{}
	for range r.IntN(3 + 30*r.IntN(2)) {
		members[fmt.Sprint([]string{"", "/", "~1", "ключ", `"`, `\`}[r.IntN(6)], r.IntN(8))] = randomJSON(r, depth-1)
	}
	data, _ := json.Marshal(members)
	return data
}

func TestPatchesLeadThereAndBack(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		before, after := randomJSON(r, 3), randomJSON(r, 3)
		patch := Diff(before, after)
		if got := canonical(t, patch.Apply(before)); got != canonical(t, after) {
			t.Fatalf("seed %d: %s became %s, want %s", seed, before, got, after)
		}
		if got := canonical(t, patch.Reverse().Apply(after)); got != canonical(t, before) {
			t.Fatalf("seed %d: %s went back to %s, want %s", seed, after, got, before)
		}
	}
}

// A patch of few changes takes a shorter way, which must lead to the same document.
func TestChangesApplyAlikeOneByOneAndToSpacedText(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 1))
		before, after := randomJSON(r, 2), randomJSON(r, 2)
		var spaced bytes.Buffer
		if err := json.Indent(&spaced, before, " ", "\t"); err != nil {
			t.Fatal(err)
		}
		doc, patch := append([]byte("\n "), spaced.Bytes()...), Diff(before, after)
		for i := range patch {
			doc = patch[i : i+1].Apply(doc)
		}
		if got := canonical(t, doc); got != canonical(t, after) {
			t.Fatalf("seed %d: %s became %s, want %s", seed, before, got, after)
		}
		if want, _ := json.Marshal(patch); len(patch) > 0 && string(patch.Encode()) != string(want) {
			t.Fatalf("seed %d: encoded as %s, want %s", seed, patch.Encode(), want)
		}
	}
}

func TestEncodeRefusesOnlyWhatCannotBeStored(t *testing.T) {
	for value, storable := range map[string]bool{"a\x00b": false, "\xff": false, `\u0000`: true, `\ufffd`: true, "\uFFFD": true, "\\\x00": false} {
		if _, err := Encode(value); (err == nil) != storable || err != nil && !errors.Is(err, text.ErrInvalid) {
			t.Errorf("Encode(%q): %v", value, err)
		}
	}
}
