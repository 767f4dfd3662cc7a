package orchestrator_test

import (
	"context"
	"net/url"
	"slices"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestPrefixSearchInEveryEncoding(t *testing.T) {
	t.Parallel()
	for encoding, highest := range map[string]string{"LATIN1": "ÿ", "SQL_ASCII": "ÿ", "EUC_JP": "熙", "UTF8": "\U0010FFFF"} {
		t.Run(encoding, func(t *testing.T) {
			t.Parallel()
			shared := pgtest.Open(t)
			name := pgtest.Schema(t, shared)
			Must(shared.ExecContext(t.Context(), `CREATE DATABASE `+name+` TEMPLATE template0 LOCALE 'C' ENCODING '`+encoding+`'`))
			t.Cleanup(func() { _, _ = shared.ExecContext(context.Background(), `DROP DATABASE `+name+` WITH (FORCE)`) })
			address := Must(url.Parse(pgtest.URL(t)))
			address.Path, address.RawQuery = "/"+name, address.RawQuery+"&client_encoding=UTF8"
			db := pgtest.OpenURL(t, address.String())
			Check(t, migrations.Up(t.Context(), db, migrations.Config{}))
			r := onSchema(t, db, "steptable").replicaOn(db, orchestrator.Config{})
			p := Define(r, steps.Call("a", Nothing[order]))
			want := []string{"ab", "AB-1", "ab" + highest, "ab" + highest + highest + "z"}
			for _, key := range append([]string{"aa", "ac"}, want...) {
				Must(p.Start(t.Context(), key, order{}))
			}

			var got []string
			for after, more := "", true; more; more = after != "" {
				page := Must(r.List(t.Context(), orchestrator.Filter{KeyPrefix: "ab"}, after, 1))
				got, after = append(got, page.Instances[0].BusinessKey), page.Next
			}
			if !slices.Equal(got, want) {
				t.Errorf("found %q, want %q", got, want)
			}
			foreign := orchestrator.Filter{KeyPrefix: "ab😀"}
			if page, count := Must(r.List(t.Context(), foreign, "", 0)), Must(r.Count(t.Context(), foreign)); len(page.Instances)+count.N != 0 {
				t.Errorf("found %v and counted %v", page, count)
			}
		})
	}
}
