package payload_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/payload"
)

func TestValuesAt(t *testing.T) {
	const doc = ` {"a": {"B": "x\u00e9"}, "list": [ {"v": 1}, {"v": [true, "s", null, {}]}, 3, [], [{"v": ""}] ], "by": {"p": "1", "q": "2"}, "K": 1, "k": 2} `
	for path, want := range map[string][]string{
		"a.b": {"xé"}, "list.v": {"1", "true", "s", ""}, "list": {"3"}, "by.*": {"1", "2"}, "by": nil, "none.x": nil, "K": {"1"}, "k": {"2"}, "k.deeper": nil,
	} {
		if got := payload.ValuesAt([]byte(doc), path); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestCheckPath(t *testing.T) {
	type base struct{ ID int }
	type parcel struct {
		Tracking *string `json:"tracking,omitempty"`
	}
	type order struct {
		base
		Parcels []parcel `json:"parcels"`
		By      map[string]parcel
		Extra   json.RawMessage
		Secret  string `json:"-"`
	}
	for path, ok := range map[string]bool{
		"ID": true, "parcels.tracking": true, "By.*.tracking": true, "Extra.any.thing": true,
		"parcels": false, "Parcels.tracking": false, "By": false, "Secret": false, "ID.x": false,
	} {
		if err := payload.CheckPath(reflect.TypeFor[order](), path); (err == nil) != ok {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestAShapeTakesWhatItsTypeDecodes(t *testing.T) {
	type node struct {
		Next *node
		N    uint8
	}
	type order struct {
		node
		Items  []struct{ Price float64 } `json:"items"`
		By     map[string]bool
		At     *time.Time
		Data   []byte
		Quoted int `json:",string"`
		Amount json.Number
		Any    any
	}
	var shape *payload.Shape
	stored, _ := json.Marshal(payload.ShapeOf(reflect.TypeFor[order]()))
	if err := json.Unmarshal(stored, &shape); err != nil {
		t.Fatal(err)
	}
	for _, doc := range []string{
		`{}`, `null`, `[]`, `{"N":255}`, `{"n":256}`, `{"N":1.5}`, `{"N":null}`, `{"Next":{"N":"x"}}`, `{"unknown":[1]}`,
		`{"items":[{"price":1}]}`, `{"ITEMS":[{"price":"1"}]}`, `{"items":{}}`, `{"By":{"a":true}}`, `{"By":{"a":1}}`,
		`{"At":"2030-01-01T00:00:00Z"}`, `{"At":"soon"}`, `{"Data":"AA=="}`, `{"Data":"!"}`, `{"Quoted":"1"}`, `{"Amount":1}`, `{"Any":[{}]}`,
	} {
		if want, got := json.Unmarshal([]byte(doc), new(order)), shape.Check([]byte(doc)); (want == nil) != (got == nil) {
			t.Errorf("%s: decoding gives %v, and the shape %v", doc, want, got)
		}
	}
}
