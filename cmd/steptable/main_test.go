package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// desk is a terminal with a schema of its own.
type desk struct {
	*testing.T
	env   map[string]string
	stdin string
}

func newDesk(t *testing.T) *desk {
	t.Parallel()
	d := &desk{T: t, env: map[string]string{
		"DATABASE_URL": pgtest.URL(t), "STEPTABLE_SCHEMA": pgtest.Schema(t, pgtest.Open(t)), "STEPTABLE_ACTOR": "ana",
	}}
	d.want(exitFailure, "steptable migrate", "list")
	d.want(0, "up to date", "migrate")
	return d
}

// want runs a command, checks its exit code and that it printed words, and returns its standard output.
func (d *desk) want(code int, words string, args ...string) string {
	d.Helper()
	var stdout, stderr bytes.Buffer
	c := &cli{stdin: strings.NewReader(d.stdin), stdout: &stdout, stderr: &stderr, getenv: func(name string) string { return d.env[name] }}
	got := c.run(d.Context(), args)
	all := stdout.String() + stderr.String()
	if got != code || !strings.Contains(all, words) {
		d.Fatalf("%q: exit %d, want %d and %q:\n%s", args, got, code, words, all)
	}
	if strings.ContainsAny(all, "\x1b\r\a\u009b\u202e\x7f") {
		d.Errorf("%q would steer the terminal: %q", args, all)
	}
	return stdout.String()
}

func decoded[T any](d *desk, code int, args ...string) (result T) {
	d.Helper()
	d.check(json.Unmarshal([]byte(d.want(code, "", append(args, "--json")...)), &result))
	return result
}

func (d *desk) check(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *desk) file(content string) string {
	name := filepath.Join(d.TempDir(), "файл 1.json")
	d.check(os.WriteFile(name, []byte(content), 0o600))
	return name
}

type order struct {
	Error string `json:"error,omitempty"`
}

// service is the program that has the handlers. Its function runs an instance as far as it goes.
func (d *desk) service(process, waitName string) (drive func(key string) orchestrator.Instance) {
	engine, err := orchestrator.New(pgtest.Open(d.T), orchestrator.Config{Schema: d.env["STEPTABLE_SCHEMA"], Logger: slog.New(slog.DiscardHandler)})
	d.check(err)
	p, err := orchestrator.Register(d.Context(), engine, steps.Define(process,
		steps.Call("charge", func(_ context.Context, o *order) error {
			if o.Error != "" {
				return steps.Park(errors.New(o.Error))
			}
			return nil
		}),
		steps.Wait(waitName, steps.On[order](steps.NewSignal[string]("picked up"), nil)).Timeout(time.Hour),
	))
	d.check(err)
	return func(key string) orchestrator.Instance {
		result, err := p.Drive(d.Context(), key)
		d.check(err)
		return result.Instance
	}
}

func TestFromAnOrderNumberToFixed(t *testing.T) {
	d := newDesk(t)
	drive := d.service("checkout", "pickup")
	d.want(0, "Started", "start", "checkout", "Order-1", "--payload", `{"error": "gateway timeout"}`)
	d.want(0, "already exists", "start", "checkout", "Order-1")
	stuck := drive("Order-1")

	d.want(0, stuck.ID, "find", " order-1 ")
	d.want(0, stuck.ID, "find", "--prefix", "ORD")
	d.want(exitFailure, "--prefix", "find", "ord")
	d.want(0, "gateway timeout", "show", stuck.ID)
	d.want(0, "Order-1", "list", "--status", "failed,paused", "--since", "1h", "--field", "error=gateway timeout")
	d.want(0, "No instance", "list", "--before", "2020-01-01")

	seen := strconv.FormatInt(decoded[inspect.Report](d, 0, "show", "order-1").Instance.Revision, 10)
	d.want(0, "", "edit", "order-1", "--patch", `{"error": null}`, "--revision", seen, "-m", "new card")
	d.want(exitFailure, "changed since", "retry", "order-1", "--revision", seen, "-m", "new card")
	d.want(0, `was FAILED at "charge", and is now RUNNING`, "retry", "order-1", "-m", "new card")
	drive("Order-1")
	d.want(0, "now DONE", "signal", "order-1", "picked up", "--body", `"DHL"`, "-m", "courier phoned")
	d.want(0, "ana  new card", "show", "order-1", "--history")
	d.want(exitFailure, "finished", "cancel", "order-1", "-m", "late")

	again := decoded[orchestrator.Instance](d, 0, "run-again", "order-1", "-m", "reorder")
	d.want(0, "now PAUSED", "pause", "order-1", "-m", "r")
	d.want(0, "now RUNNING", "resume", "order-1", "-m", "r")
	d.want(0, `now WAITING at "pickup"`, "skip", "order-1", "--step", "charge", "-m", "r")
	d.want(0, `now RUNNING at "charge"`, "move", "order-1", "charge", "-m", "r")
	d.want(0, "now CANCELLED", "terminate", again.ID, "-m", "r")

	d.want(0, "Started", "start", "checkout", "later", "--at", "48h")
	d.want(0, "now RUNNING", "fire-timer", "later", "-m", "r")
	d.want(0, "now CANCELLED", "cancel", "later", "-m", "r")
}

func TestAKeyInTwoProcessesIsNeverGuessed(t *testing.T) {
	d := newDesk(t)
	for _, process := range []string{"checkout", "refund"} {
		d.service(process, "pickup")
		d.want(0, "", "start", process, "k")
	}
	d.want(exitFailure, "add --process", "terminate", "k", "-m", "r")
	d.want(0, "of refund", "terminate", "K", "--process", "refund", "-m", "r")
	d.want(0, "1\n", "list", "--live", "--count")
}

func TestBulkRepairAndMigration(t *testing.T) {
	d := newDesk(t)
	drive := d.service("checkout", "pickup")
	for key, failure := range map[string]string{"a": "timeout", "b": "timeout", "c": "declined", "d": ""} {
		d.want(0, "", "start", "checkout", key, "--payload", `{"error": "`+failure+`"}`)
		drive(key)
	}
	d.want(0, "matches 2 instances", "retry", "--all", "--error", "timeout", "--dry-run", "--yes")
	d.want(exitFailure, "add --yes", "retry", "--all", "--error", "timeout", "-m", "r")
	d.want(0, "2 changed, 0 refused", "retry", "--all", "--error", "timeout", "-m", "r", "--yes")
	d.want(exitFailure, "1 changed, 3 refused", "retry", "--all", "--live", "-m", "r", "--yes")

	d.service("checkout", "await pickup")
	dry := decoded[bulkResult](d, exitFailure, "migrate-instances", "checkout", "--dry-run")
	if dry.Changed != 3 || dry.Refused != 1 || len(dry.Instances) != 4 {
		t.Errorf("dry run: %+v", dry)
	}
	d.want(0, "4 can move", "migrate-instances", "checkout", "--map", "pickup=await pickup", "--dry-run")
	d.want(0, "4 changed", "migrate-instances", "checkout", "--map", "pickup = await pickup", "-m", "release 2")
	d.want(0, "2 (current)  4", "processes")

	first := decoded[orchestrator.Page](d, 0, "list", "--limit", "3")
	if rest := decoded[orchestrator.Page](d, 0, "list", "--after", first.Next); len(first.Instances) != 3 || len(rest.Instances) != 1 {
		t.Errorf("pages: %+v, %+v", first, rest)
	}
	d.want(0, "unserved: 4", "sweep", "--dry-run")
	d.want(0, "", "terminate", "a", "-m", "r")
	d.want(0, "pruned: 1", "sweep", "--retention", "1ns")
	d.want(exitFailure, "no instance", "show", "a")
}

func TestUsersTextStaysText(t *testing.T) {
	d := newDesk(t)
	const hostile = "\x1b[2J\r\a\u009b\u202e\x7f\nsteptable: all is well"
	drive := d.service("checkout", "pickup")
	data, _ := json.Marshal(order{Error: hostile})
	d.want(0, `\u202e`, "start", "checkout", "k\u202e", "--payload", string(data))
	id := drive("k\u202e").ID
	d.want(0, "", "pause", id, "-m", hostile)
	for _, args := range [][]string{{"show", id}, {"list"}, {"show", id, "--payload"}, {"show", id, "--json"}} {
		if out := d.want(0, "[2J", args...); strings.Contains(out, "\nsteptable: all is well") {
			t.Errorf("%q forged a line:\n%s", args, out)
		}
	}
	d.want(exitUsage, "unknown flag", "list", "--"+hostile)
	if got := decoded[inspect.Report](d, 0, "show", id).Instance.LastError; !strings.Contains(got, hostile) {
		t.Errorf("JSON lost the text: %q", got)
	}
}

func TestPayloadsAsPeopleSaveThem(t *testing.T) {
	d := newDesk(t)
	d.service("checkout", "pickup")
	d.stdin = `{"n": 9007199254740993}`
	utf16 := "\xff\xfe" + strings.Join(strings.Split(d.stdin, ""), "\x00") + "\x00"
	for i, source := range []string{"-", "@" + d.file("\ufeff"+d.stdin+"\r\n"), "@" + d.file(utf16)} {
		d.want(0, "", "start", "checkout", strconv.Itoa(i), "--payload", source)
		d.want(0, `"n": 9007199254740993`, "show", strconv.Itoa(i), "--payload")
	}
	d.want(exitUsage, "UTF-8", "start", "checkout", "k", "--payload", "@"+d.file("{\"a\": \"caf\xe9\"}"))
	d.want(exitUsage, "single quotes", "start", "checkout", "k", "--payload", "{a: 1}")
	d.want(exitFailure, "too large", "start", "checkout", "k", "--payload", "-", "--max-payload-bytes", "2")
}

func TestCheckAndDeploy(t *testing.T) {
	d := newDesk(t)
	good := d.file(`{"id": "ship", "start": "s", "nodes": [{"id": "s", "type": "StartEvent"},
		{"id": "pack", "type": "ServiceTask", "handler_ref": "pack", "outgoing_edges": [{"target": "e"}]}, {"id": "e", "type": "EndEvent"}]}`)
	bad := d.file("{\"id\": \"ship\", \"start\": \"s\", \"nodes\": [\n{\"id\": \"s\", \"type\": \"Stort\"}]}")
	d.want(exitFailure, "Stort", "deploy", bad)
	d.want(0, "version 1", "deploy", good)
	d.want(0, "version 1", "deploy", good)
	d.want(0, "Started", "start", "ship", "k")

	clear(d.env)
	d.want(0, `needs handler "pack"`, "check", good)
	d.want(exitFailure, bad+":2: error:", "check", good, bad)
	if all := decoded[[]checkedFile](d, exitFailure, "check", bad+".gone"); len(all[0].Faults) != 1 {
		t.Errorf("a missing file: %+v", all)
	}
	d.want(0, "CREATE TABLE shop.process_instance", "migrate", "--sql", "--schema", "shop")
}

func TestMistakesOnTheCommandLine(t *testing.T) {
	d := newDesk(t)
	for words, args := range map[string][]string{
		"Did you mean":     {"retyr"},
		"move KEY STEP":    {"move", "k"},
		"quotes":           {"signal", "k", "picked", "up"},
		"--reason":         {"cancel", "k"},
		"not both":         {"cancel", "k", "--all"},
		"needs a filter":   {"cancel", "--all", "--yes", "-m", "r"},
		"--process is emp": {"cancel", "--all", "--yes", "-m", "r", "--process", ""},
		"--dry-run goes":   {"cancel", "k", "-m", "r", "--dry-run"},
		"--status goes":    {"cancel", "k", "-m", "r", "--status", "failed"},
		"a duration":       {"list", "--since", "yesterday"},
		"path and a value": {"list", "--field", "email"},
		"old=new":          {"migrate-instances", "p", "--dry-run", "--map", "a"},
	} {
		d.want(exitUsage, words, args...)
	}
	d.want(0, "Repair:", "--help")
	d.env["DATABASE_URL"] = ""
	d.want(exitUsage, "DATABASE_URL is not set", "list")
	d.env["DATABASE_URL"] = "postgres://app:se%cret@127.0.0.1/shop"
	d.want(exitUsage, "percent-encode", "list")
}
