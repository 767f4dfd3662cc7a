package payload

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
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

// unordered is a set that is written in an order of chance, and as a list even if it is nil.
type unordered map[string]bool

func (u unordered) MarshalJSON() ([]byte, error) {
	return json.Marshal(slices.AppendSeq([]string{}, maps.Keys(u)))
}

func (u *unordered) UnmarshalJSON(data []byte) error {
	var list []string
	err := json.Unmarshal(data, &list)
	*u = unordered{}
	for _, item := range list {
		(*u)[item] = true
	}
	return err
}

// hooked holds a function once decoded, so no two are deeply equal.
type hooked struct{ hook func() }

func (h *hooked) UnmarshalJSON([]byte) error {
	h.hook = func() {}
	return nil
}

func TestUnknownFieldsOutliveAnEncodingOfChance(t *testing.T) {
	type order struct {
		Inner struct{ Filled, Absent unordered }
		Hook  *hooked `json:",omitempty"`
		Total int
	}
	for name, stored := range map[string]string{
		"comparable":  `{"Inner":{"Filled":["x","y","z"]},"Unknown":"kept","Other":"kept"}`,
		"never equal": `{"Inner":{"Filled":["x","y","z"]},"Hook":{},"Unknown":"kept","Other":"kept"}`,
	} {
		t.Run(name, func(t *testing.T) {
			for range 300 {
				var value order
				if err := json.Unmarshal([]byte(stored), &value); err != nil {
					t.Fatal(err)
				}
				tracker, err := Track([]byte(stored), &value)
				if err != nil {
					t.Fatal(err)
				}
				value.Total = 1
				patch, err := tracker.Changes()
				if err != nil {
					t.Fatal(err)
				}
				if !patch.Touches("Total") || patch.Touches("Unknown") || patch.Touches("Other") {
					t.Fatalf("a change of Total gives %s", patch.Encode())
				}
			}
		})
	}
}
