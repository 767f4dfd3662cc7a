package main

import (
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/shards"
	"github.com/steptable/steptable/steps"
)

func TestMigrationSQLGivesTheStatementsToRunFirst(t *testing.T) {
	d := newDesk(t)
	const statement = "CREATE INDEX CONCURRENTLY process_inbox_pending_key"
	d.want(0, "--   "+statement, "migrate", "--sql")
	if files := decoded[[]map[string]string](d, 0, "migrate", "--sql"); !strings.Contains(files[1]["beforehand"], statement) {
		t.Errorf("the second file is %v", files[1])
	}
}

func TestCommandsFindTheShardsByThemselves(t *testing.T) {
	t.Parallel()
	db := pgtest.Open(t)
	d := &desk{T: t, env: map[string]string{"DATABASE_URL": pgtest.URL(t), "STEPTABLE_SCHEMA": pgtest.Schema(t, db), "STEPTABLE_ACTOR": "ana"}}
	d.want(exitUsage, "tenant:16", "migrate", "--shards", "four")
	d.want(0, "up to date", "migrate", "--shards", "key:3")
	d.want(0, "up to date", "migrate")
	d.want(exitFailure, "installed as key:3", "migrate", "--shards", "key:4")
	engine, err := orchestrator.New(db, orchestrator.Config{Schema: d.env["STEPTABLE_SCHEMA"], Shards: shards.Layout{By: shards.Key, Count: 3}})
	d.check(err)
	_, err = orchestrator.Register(t.Context(), engine, steps.Define("p", steps.Sleep[order]("rest", time.Hour)))
	d.check(err)
	for _, key := range []string{"a", "b", "c", "d", "e", "f"} {
		d.want(0, "Started", "start", "p", key)
		d.want(0, "rest", "show", key)
		d.want(0, "", "pause", key, "--reason", "to look")
	}
	d.want(0, "Examined 6 live instances", "sweep")
}
