package machine_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/steptable/steptable/internal/machine"
)

// Setting each field in turn, by reflection, also catches one that is added later.
func TestEncodeAgreesWithJSONOnEveryField(t *testing.T) {
	ordinary := func() *machine.State {
		return &machine.State{Runs: 2, Seq: 3, Tokens: []*machine.Token{{Run: 2, Node: "charge card", Since: epoch, Job: machine.Job{Try: 1, Open: true}}}}
	}
	check := func(what string, s *machine.State) {
		want, _ := json.Marshal(s)
		if got, err := s.Encode(); err != nil || string(got) != string(want) {
			t.Errorf("with %s: got %s, %v, want %s", what, got, err, want)
		}
	}
	check("nothing unusual", ordinary())
	for _, part := range []func(*machine.State) reflect.Value{
		func(s *machine.State) reflect.Value { return reflect.ValueOf(s).Elem() },
		func(s *machine.State) reflect.Value { return reflect.ValueOf(s.Tokens[0]).Elem() },
	} {
		for _, field := range reflect.VisibleFields(part(ordinary()).Type()) {
			s := ordinary()
			switch v := part(s).FieldByIndex(field.Index); v.Kind() {
			case reflect.Struct:
				continue // embedded, so its fields are visited
			case reflect.Bool:
				v.SetBool(!v.Bool())
			case reflect.String:
				v.SetString("<\"ключ\"\n>")
			case reflect.Pointer:
				v.Set(reflect.New(v.Type().Elem()))
			case reflect.Slice:
				v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			default:
				v.SetInt(7)
			}
			check(field.Name, s)
		}
	}
}
