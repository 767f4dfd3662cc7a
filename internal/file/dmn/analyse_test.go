package dmn

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/steptable/steptable/internal/file/feel"
)

func TestOverlapsAndGaps(t *testing.T) {
	for _, c := range []struct{ table, want string }{
		{grid("", `n => o`, `< 10 => 1`, `>= 10 => 2`), ``},
		{grid("", `n => o`, `<= 10 => 1`, `>= 10 => 2`), `rules 1 and 2 overlap when n is 10`},
		{grid("", `n => o`, `< 10 => 1`, `> 10 => 2`), `no rule matches when n is 10`},
		{grid("", `n => o`, `<= 10 => 1`, `>= 11 => 2`), `no rule matches when n > 10 and < 11`},
		{grid("", `n as integer => o`, `<= 10 => 1`, `>= 11 => 2`), ``},
		{grid("", `n | n => o`, `- | < 5 => 1`, `>= 5 | - => 2`), ``},
		{grid("", `n | vip => o`, `< 5 | - => 1`, `>= 5 | true => 2`), `no rule matches when n >= 5, vip is false`},
		{grid("", `tier => o`, `"a", "b" => 1`, `not("a") => 2`), `rules 1 and 2 overlap when tier is "b"`},
		{grid("", `tier => o`, `"a" => 1`, `null => 2`), `no rule matches when tier is a value that no rule names`},
		{grid("", `day => o`, `<= date("2031-01-31") => 1`, `>= date("2031-02-01") => 2`), ``},
		{grid("", `n => o`, `< limit => 1`, `> 3 => 2`), ``},
		{grid("ANY", `n => o`, `< 9 => 1`, `> 3 => 1`), ``},
		{grid("ANY", `n => o`, `< 9 => 1`, `> 3 => 2`), `rules 1 and 2 overlap when n > 3 and < 9 with different outputs`},
		{grid("FIRST", `n => o`, `> 100 => 1`, `> 1000 => 2`, `- => 3`), `rule 2 never counts, because rule 1 comes first and matches whenever it does`},
		{grid("COLLECT", `n => o`, `> 1 => 1`, `> 2 => 2`), ``},
		{grid("COLLECT", `tier => o`, `"a" => "x"`, `gold => "y"`), `rule 2 compares tier with the variable gold`},
		{grid("COLLECT", `n => o`, `1 => "clerk"`, `2 => director`), `rule 2 gives the variable director`},
	} {
		m := Load([]byte(file(camunda, decision("d", c.table))))
		m.Analyse()
		if len(m.Faults) > 0 || len(m.Warnings) != min(len(c.want), 1) || c.want != "" && !strings.HasPrefix(m.Warnings[0].Message, c.want) {
			t.Errorf("got %v %v\nwant %s", m.Faults, m.Warnings, c.want)
		}
	}
}

// A table has an overlap or a gap exactly if some input shows it.
func TestFindingsAgreeWithEvaluation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.SampledFrom([]string{"-", "1", "< 2", "<= 2", "> 1", ">= 3", "[1..3)", "not(2)", "1, 3", "not([1..2])"})
		lines := []string{"a | b => o"}
		for range rapid.IntRange(1, 4).Draw(t, "rules") {
			lines = append(lines, cell.Draw(t, "a")+" | "+cell.Draw(t, "b")+" => 1")
		}
		m := Load([]byte(file(standard, decision("d", grid("UNIQUE", lines...)))))
		m.Analyse()
		seen := map[string]bool{}
		for i := range 64 {
			result, err := m.Evaluate(m.Decisions[0], feel.Context{"a": json.Number(fmt.Sprint(float64(i/8) / 2)), "b": json.Number(fmt.Sprint(float64(i%8) / 2))}, time.Time{})
			seen["overlap"], seen["gap"] = seen["overlap"] || err != nil, seen["gap"] || result.NoMatch != nil
		}
		for kind, want := range seen {
			if got := slices.ContainsFunc(m.Warnings, func(f Finding) bool { return f.Kind == kind }); got != want {
				t.Fatalf("%q: %s is %v, but the warnings are %v", lines, kind, want, m.Warnings)
			}
		}
	})
}
