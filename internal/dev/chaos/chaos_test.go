//go:build unix

package main

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestMutantsStillMatchTheSources(t *testing.T) {
	for _, m := range mutants {
		if _, err := mutate("../../..", m.edits); err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
	}
	if _, err := mutate("../../..", []edit{{"go.mod", "not in the file", ""}}); err == nil || !strings.Contains(err.Error(), "mutant.go") {
		t.Errorf("an edit that matches nothing = %v; want an error that says what to update", err)
	}
}

func TestScheduleBeginsWithEveryKind(t *testing.T) {
	for seed := range uint64(20) {
		kinds := map[string]bool{}
		for _, f := range schedule(rand.New(rand.NewPCG(seed, 0)), 8) {
			if kinds[f.name] = true; f.name == rollback.name && !kinds[deploy.name] {
				t.Errorf("seed %d rolls back before it deploys", seed)
			}
		}
		if len(kinds) != 8 {
			t.Errorf("seed %d has only %v", seed, kinds)
		}
	}
}
