package migrations_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/pressly/goose/v3"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestMain(m *testing.M) {
	// A host's own Go migration, as it lies in goose's global registry.
	goose.AddNamedMigrationContext("99999_host.go", func(context.Context, *sql.Tx) error {
		return errors.New("the host's Go migration was run")
	}, nil)
	pgtest.Main(m)
}

type site struct {
	t      *testing.T
	db     *sql.DB
	schema string
}

func newSite(t *testing.T) site {
	db := pgtest.Open(t)
	return site{t, db, pgtest.Schema(t, db)}
}

func (s site) up() error {
	return migrations.Up(s.t.Context(), s.db, migrations.Config{Schema: s.schema})
}

func (s site) files() []migrations.File {
	files, err := migrations.SQL(migrations.Config{Schema: s.schema})
	s.check(err)
	return files
}

func (s site) exec(query string) {
	s.t.Helper()
	_, err := s.db.ExecContext(s.t.Context(), strings.ReplaceAll(query, "{s}", s.schema))
	s.check(err)
}

func (s site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s site) engine() *orchestrator.Engine {
	engine, err := orchestrator.New(s.db, orchestrator.Config{Schema: s.schema})
	s.check(err)
	return engine
}

var oneStep = steps.Define("p", steps.Call("s", func(context.Context, *struct{}) error { return nil }))

// runInstance shows that the tables work.
func (s site) runInstance(key string) {
	s.t.Helper()
	p, err := orchestrator.Register(s.t.Context(), s.engine(), oneStep)
	s.check(err)
	_, err = p.Start(s.t.Context(), key, struct{}{})
	s.check(err)
	if result, err := p.Drive(s.t.Context(), key); err != nil || result.Status != orchestrator.StatusDone {
		s.t.Fatalf("Drive = %s, %v", result.Status, err)
	}
}

// hostGoose is a host's use of goose, with its version table in the same schema.
func (s site) hostGoose(files ...migrations.File) *goose.Provider {
	s.exec(`CREATE SCHEMA IF NOT EXISTS {s}`)
	source := fstest.MapFS{}
	for _, file := range files {
		source[file.Name] = &fstest.MapFile{Data: []byte(file.SQL)}
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, s.db, source,
		goose.WithDisableGlobalRegistry(true), goose.WithTableName(s.schema+"."+goose.DefaultTablename))
	s.check(err)
	_, err = provider.Up(s.t.Context())
	s.check(err)
	return provider
}

func TestReplicasMigrateTogether(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.db.SetMaxOpenConns(2)
	errs := make([]error, 6)
	var replicas sync.WaitGroup
	for i := range errs {
		replica := s // half of them share the smallest pool that is allowed
		if i%2 == 0 {
			replica.db = pgtest.Open(t)
		}
		replicas.Go(func() { errs[i] = replica.up() })
	}
	replicas.Wait()

	s.check(errors.Join(errs...))
	s.db.SetMaxOpenConns(10)
	s.runInstance("before")
	s.check(s.up())
	if found, err := s.engine().Find(t.Context(), "before"); len(found) != 1 {
		t.Errorf("after another Up: %v, %v", found, err)
	}
}

func TestHostsOwnGooseTableIsUntouchedEvenInASharedSchema(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	host := s.hostGoose(migrations.File{Name: "00001_host.sql", SQL: "-- +goose Up\nSELECT 1;"})

	s.check(s.up())

	s.runInstance("k")
	if version, err := host.GetDBVersion(t.Context()); err != nil || version != 1 {
		t.Errorf("the host is at version %d, %v", version, err)
	}
}

func TestAnotherToolCanApplyTheSQL(t *testing.T) {
	t.Parallel()
	for name, apply := range map[string]func(site){
		"as plain scripts": func(s site) {
			for _, file := range s.files() {
				s.exec(file.SQL)
			}
		},
		"with the host's goose": func(s site) { s.hostGoose(s.files()...) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)

			apply(s)

			s.runInstance("k")
			if err := s.up(); err == nil || !strings.Contains(err.Error(), "another tool installed it") {
				t.Errorf("Up = %v", err)
			}
		})
	}
}

func TestMissingOrOldSchemaSaysWhatToRun(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(site){
		"no schema":            func(site) {},
		"no tables":            func(s site) { s.exec(`CREATE SCHEMA {s}`) },
		"an earlier release's": func(s site) { s.check(s.up()); s.exec(`DELETE FROM {s}.process_schema`) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			prepare(s)

			_, err := orchestrator.Register(t.Context(), s.engine(), oneStep)
			if !errors.Is(err, orchestrator.ErrSchema) || !strings.Contains(err.Error(), "migrations.Up") || !strings.Contains(err.Error(), s.schema) {
				t.Fatalf("Register = %v", err)
			}
			if err := s.engine().Run(t.Context()); !errors.Is(err, orchestrator.ErrSchema) {
				t.Errorf("Run = %v", err)
			}
		})
	}
}

func TestOlderBinaryAcceptsANewerSchema(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.check(s.up())
	s.exec(`
		ALTER TABLE {s}.process_instance ADD COLUMN newer text;
		INSERT INTO {s}.process_schema VALUES (1000);
		INSERT INTO {s}.process_migration (version_id, is_applied) VALUES (1000, true)`)

	s.check(s.up())

	s.runInstance("k")
}

func TestBadArgumentsAreRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	single := pgtest.Open(t)
	single.SetMaxOpenConns(1)
	bad := []site{{t, nil, s.schema}, {t, single, s.schema}}
	for _, schema := range []string{"Upper", "a-b", "1st", strings.Repeat("s", 64), "pg_mine", "order", "user"} {
		bad = append(bad, site{t, s.db, schema})
	}
	for _, s := range bad {
		if err := s.up(); !errors.Is(err, orchestrator.ErrInvalid) {
			t.Errorf("Up in %q = %v", s.schema, err)
		}
	}
}
