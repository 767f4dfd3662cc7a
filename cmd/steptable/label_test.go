package main

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestLabelsAndQueuesOnTheCommandLine(t *testing.T) {
	d := newDesk(t)
	db, config := pgtest.Open(t), orchestrator.Config{Schema: d.env["STEPTABLE_SCHEMA"]}
	engine := enginetest.Must(orchestrator.New(db, config))
	definition := steps.Define("sale", steps.Sleep[json.RawMessage]("rest", time.Hour))
	enginetest.Must(orchestrator.Register(t.Context(), enginetest.Must(orchestrator.New(db, config)), definition))
	d.want(0, "Started", "start", "sale", "old", "--payload", `{"email":"Ann@example.com"}`, "--queue", "q")
	p := enginetest.Must(orchestrator.Register(t.Context(), engine, definition.Label("email", "email")))
	d.want(1, "no instance", "find", "ann@example.com")
	d.want(0, "Labelled 1 ", "relabel", "sale")
	d.want(0, "old", "find", "ann@example.com")
	d.want(0, "old", "list", "--label", "email=ann@example.com")
	d.want(0, "Started", "start", "sale", "new", "--queue", "q")
	d.want(0, "behind “old”", "show", "new")
	enginetest.Must(p.SignalLabelled(t.Context(), orchestrator.Label{Name: "email", Value: "bob@example.com"}, steps.NewSignal[int]("s").With("1", 1)))
	d.want(0, "kept until", "unmatched")
}
