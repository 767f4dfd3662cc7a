package main

import (
	"strings"
	"testing"
)

func TestADeepPayloadPrintsInProportion(t *testing.T) {
	d := newDesk(t)
	d.service("checkout", "pickup")
	deep := strings.Repeat(`{"a":`, 900) + "1" + strings.Repeat("}", 900)
	d.want(0, "Started", "start", "checkout", "k", "--payload", deep)

	for _, args := range [][]string{{"show", "k"}, {"show", "k", "--json"}, {"show", "k", "--payload"}, {"pause", "k", "--reason", "r", "--json"}} {
		if out := d.want(0, `"a"`, args...); len(out) > 5*len(deep) {
			t.Errorf("%q printed %d bytes for a payload of %d", args, len(out), len(deep))
		}
	}
}
