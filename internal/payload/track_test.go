package payload

import (
	"cmp"
	"encoding/json"
	"testing"
)

// migrated prefers a key that it no longer writes.
type migrated struct{ Name string }

func (m *migrated) UnmarshalJSON(data []byte) error {
	var stored struct{ Name, Former string }
	err := json.Unmarshal(data, &stored)
	m.Name = cmp.Or(stored.Former, stored.Name)
	return err
}

// A write to an untouched field would replace what a parallel step has put there.
func TestChangingOneDerivedFieldWritesNoOther(t *testing.T) {
	type three struct{ A, B, C migrated }
	stored := []byte(`{"A":{"Former":"old"},"B":{"Former":"old"},"C":{"Former":"old"}}`)
	for n, changed := range []string{"A", "B", "C"} {
		var value three
		if err := json.Unmarshal(stored, &value); err != nil {
			t.Fatal(err)
		}
		tracker, err := Track(stored, &value)
		if err != nil {
			t.Fatal(err)
		}
		[]*migrated{&value.A, &value.B, &value.C}[n].Name = "new"
		patch, err := tracker.Changes()
		if err != nil {
			t.Fatal(err)
		}
		for _, field := range []string{"A", "B", "C"} {
			if patch.Touches(field) != (field == changed) {
				t.Errorf("a change of %s gives %s", changed, patch.Encode())
			}
		}
	}
}
