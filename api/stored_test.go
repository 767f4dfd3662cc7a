package api

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/external"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// snapshot is all that one release stored. The files in testdata are never changed.
type snapshot struct {
	// Migrations holds the SHA-256 of each migration that the release had.
	Migrations []string
	Tables     []storedTable
}

type storedTable struct {
	Name string
	Rows json.RawMessage
}

func migrationSums(t *testing.T) (sums []string) {
	for _, file := range must(migrations.SQL(migrations.Config{}))(t) {
		sums = append(sums, fmt.Sprintf("%x", sha256.Sum256([]byte(strings.ReplaceAll(file.SQL, "\r\n", "\n")))))
	}
	return sums
}

// TestStoredInstancesFinish opens what each release stored, upgrades it, and finishes every instance.
func TestStoredInstancesFinish(t *testing.T) {
	paths, _ := filepath.Glob("testdata/stored-*.json")
	if len(paths) == 0 {
		t.Fatal("no snapshots")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			s := restore(t, path)
			logged := s.value(`SELECT md5(string_agg(concat_ws(' ', instance_id, seq, step, outcome, change), ',' ORDER BY id)) || ' ' || max(id) FROM {s}.process_step_log`)
			later := filepath.Base(path) != "stored-1.json"
			if later {
				s.keys = storedKeys
			}
			s.open(storedAt.Add(24*time.Hour), false)
			if later {
				s.registerLaterProcesses()
			}
			if versions := s.value(`SELECT max(version) FROM {s}.process_definition`); versions != "1" {
				t.Errorf("an unchanged definition became version %s", versions)
			}
			events := must(s.engine.Subscribe(t.Context(), "archive"))(t)
			s.background(s.engine.Run)
			s.background(func(ctx context.Context) error {
				return events.Run(ctx, func(context.Context, orchestrator.Event) error { return nil })
			})

			const live = `FROM {s}.process_instance WHERE finished_at IS NULL`
			defer func() {
				if t.Failed() {
					t.Log("live:", s.value(`SELECT coalesce(string_agg(concat_ws(' ', business_key, status, current_step, last_error), '; '), '') `+live))
				}
			}()
			s.answerEverything()
			if later {
				s.finishLaterCases()
			}
			s.await(`SELECT count(*) = 0 ` + live)
			for _, c := range storedCases {
				result := must(orchestrator.Open[tally](s.engine, c.process).Get(t.Context(), c.key))(t)
				if got := fmt.Sprint(result.Status, " ", result.Payload.N); got != c.ends {
					t.Errorf("%s ended as %s, want %s", c.key, got, c.ends)
				}
			}
			s.await(`SELECT count(*) = 0 FROM {s}.process_event`)
			s.await(`SELECT count(*) = 1 FROM {s}.process_instance WHERE business_key LIKE 'nightly@%' AND status = 'DONE'`)
			sum, last, _ := strings.Cut(logged, " ")
			if s.value(`SELECT md5(string_agg(concat_ws(' ', instance_id, seq, step, outcome, change), ',' ORDER BY id)) FROM {s}.process_step_log WHERE id <= `+last) != sum {
				t.Error("stored history changed")
			}
		})
	}
}

// restore installs a release's schema and rows, and then the migrations that came after it.
func restore(t *testing.T, path string) *site {
	var stored snapshot
	check(t, json.Unmarshal([]byte(read(t, path)), &stored))
	if released := migrationSums(t)[:len(stored.Migrations)]; fmt.Sprint(released) != fmt.Sprint(stored.Migrations) {
		t.Fatal("a released migration was edited; restore it, and add a new one")
	}
	s := newSite(t)
	files := must(migrations.SQL(migrations.Config{Schema: s.schema}))(t)
	for _, file := range files[:len(stored.Migrations)] {
		s.exec(file.SQL)
	}
	for _, table := range stored.Tables {
		columns := "*"
		if table.Name == "process_instance" {
			// The payload of an erased instance is JSON's null, which reads back as SQL's.
			columns = s.value(`SELECT string_agg(CASE attname WHEN 'payload' THEN 'coalesce(payload, ''null'')' ELSE attname::text END, ', ' ORDER BY attnum)
				FROM pg_attribute WHERE attrelid = '{s}.process_instance'::regclass AND attnum > 0`)
		}
		s.exec(`INSERT INTO {s}.`+table.Name+` OVERRIDING SYSTEM VALUE SELECT `+columns+` FROM json_populate_recordset(NULL::{s}.`+table.Name+`, $1::text::json)`, string(table.Rows))
	}
	s.exec(`SELECT setval(oid, 1000000) FROM pg_class WHERE relkind = 'S' AND relnamespace = '{s}'::regnamespace`)
	for _, file := range files[len(stored.Migrations):] {
		s.exec(file.SQL)
	}
	return s
}

// answerEverything does, once each, what the stored instances are waiting for.
func (s *site) answerEverything() {
	t, ctx := s.t, s.t.Context()
	open := func(process string) *orchestrator.Process[tally] { return orchestrator.Open[tally](s.engine, process) }
	check(t, open("signal").Signal(ctx, "signal undelivered", paid.With("first", 99))) // a duplicate
	for _, c := range storedCases {
		if c.process == "file" {
			check(t, open(c.process).Signal(ctx, c.key, steps.NewSignal[tally](paid.Name()).With("", tally{})))
		} else if c.needs == "signal" {
			check(t, open(c.process).Signal(ctx, c.key, paid.With("second", 10)))
		} else if c.needs != "" {
			id := must(open(c.process).Get(ctx, c.key))(t).ID
			must(s.engine.Repair(ctx, id, orchestrator.Repair{Action: c.needs, Actor: "ops", Reason: "go on", Revision: orchestrator.AnyRevision}))(t)
		}
	}
	desk := tasks.For(s.engine, tasks.Person{ID: "second", Groups: []string{"credit"}})
	for _, task := range must(desk.List(ctx, tasks.Query{}))(t).Tasks {
		check(t, desk.Complete(ctx, task.ID, tally{N: 10}))
	}
	must(desk.Scan(ctx, "dock", "station", struct{}{}))(t)

	// One piece of outside work was free, and one under a lock that has since run out.
	for range 2 {
		s.post("/external-task/"+s.fetchOutsideWork("30000")+"/complete", `{"workerId": "w", "variables": {"N": {"type": "Integer", "value": 10}}}`)
	}
}

func (s *site) fetchOutsideWork(waitMillis string) (id string) {
	var fetched []struct{ ID string }
	check(s.t, json.Unmarshal(s.post("/external-task/fetchAndLock",
		`{"workerId": "w", "maxTasks": 1, "asyncResponseTimeout": `+waitMillis+`, "topics": [{"topicName": "ship", "lockDuration": 60000}]}`), &fetched))
	if len(fetched) == 0 {
		s.t.Fatal("no outside work")
	}
	return fetched[0].ID
}

func (s *site) post(path, body string) []byte {
	handler := must(external.New(s.engine, func(*http.Request) (external.Account, error) {
		return external.Account{Name: "worker", AllTopics: true}, nil
	}))(s.t)
	defer handler.Close()
	request, reply := httptest.NewRequestWithContext(s.t.Context(), http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	if handler.ServeHTTP(reply, request); reply.Code >= 300 {
		s.t.Fatalf("%s: %d %s", path, reply.Code, reply.Body)
	}
	return reply.Body.Bytes()
}

// TestStoreASnapshot checks that this release can still make every stored case.
// A release that changes a stored format keeps the result, with -snapshot N.
func TestStoreASnapshot(t *testing.T) {
	s := newSite(t)
	check(t, migrations.Up(t.Context(), s.db, migrations.Config{Schema: s.schema}))
	s.open(storedAt, true)
	lastPlain := s.storeLaterCases("")
	s.keys = storedKeys
	s.open(storedAt, true)
	lastEncrypted := s.storeLaterCases(storedTenant)
	s.keys = nil
	s.open(storedAt, true)
	s.storeCases()
	lastPlain()
	lastEncrypted()
	s.storeChangedSchedule()
	if statuses := s.value(`SELECT count(DISTINCT status) FROM {s}.process_instance`); statuses != "8" {
		t.Fatalf("the cases have %s of the 8 statuses", statuses)
	}
	stored := snapshot{Migrations: migrationSums(t)}
	// In order of creation, which puts a table after those that it refers to.
	for name := range strings.FieldsSeq(s.value(`SELECT string_agg(relname, ' ' ORDER BY oid) FROM pg_class
		WHERE relkind = 'r' AND relnamespace = '{s}'::regnamespace AND relname NOT IN ('process_schema', 'process_migration')`)) {
		stored.Tables = append(stored.Tables, storedTable{name, []byte(s.value(`SELECT coalesce(json_agg(t), '[]') FROM {s}.` + name + ` t`))})
	}
	for _, table := range stored.Tables {
		// These hold nothing that an instance needs.
		if string(table.Rows) == "[]" && !strings.HasPrefix(table.Name, "process_sweep") && table.Name != "process_worker" && table.Name != "process_turn" {
			t.Errorf("no case has a row in %s; add one", table.Name)
		}
	}
	if *snapshotNumber == 0 || t.Failed() {
		return
	}
	path := fmt.Sprintf("testdata/stored-%d.json", *snapshotNumber)
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("%s exists, and a stored snapshot never changes", path)
	}
	rowPerLine := strings.NewReplacer(`},{"id":`, "},\n{\"id\":", `{"Name":"process`, "\n{\"Name\":\"process")
	check(t, os.WriteFile(path, []byte(rowPerLine.Replace(string(must(json.Marshal(stored))(t)))+"\n"), 0o644))
}
