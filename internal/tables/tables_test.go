package tables_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/steptable/steptable/internal/dev/enginetest"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tables"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/migrations"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// readable are the columns of text that are not encrypted. docs/security.md says what they hold.
var readable = map[string]string{
	"process_instance":       "process business_key tenant status current_step",
	"process_step_log":       "step outcome actor transition",
	"process_inbox":          "kind process business_key signal message_id actor",
	"process_event":          "subscriber",
	"process_promise":        "process step name status",
	"process_task":           "process business_key step station status closed_by",
	"process_deployment":     "process actor",
	"process_task_file":      "uploaded_by",
	"process_task_listing":   "reader list hidden_from",
	"process_external_task":  "step topic status worker_id account undoing",
	"process_variable_type":  "name",
	"process_permit":         "name key stage",
	"process_label":          "name value term",
	"process_label_signal":   "process label digest signal message_id actor",
	"process_queue_member":   "queue",
	"process_schedule":       "process name cron time_zone missed overlap node note former",
	"process_definition":     "process fingerprint graph shapes",
	"process_decision":       "key fingerprint name tag file",
	"process_decision_file":  "digest source",
	"process_design":         "kind key process updated_by summary document source",
	"process_design_release": "kind key process published_by note changes summary document source file",
	"process_request":        "requester token",
	"process_request_number": "prefix",
	"process_worker":         "host versions",
	"process_key":            "name",
	"process_subscriber":     "name",
	"process_turn":           "name",
	"process_sweep":          "job",
	"process_sweep_job":      "job",
	"process_sweep_total":    "kind",
}

func migrated(t *testing.T) (*sqlx.DB, string) {
	db := pgtest.Open(t)
	schema := pgtest.Schema(t, db)
	enginetest.Check(t, migrations.Up(t.Context(), db, migrations.Config{Schema: schema}))
	return sqlx.NewDb(db, "postgres"), schema
}

func TestEveryTableAndColumnIsAccountedFor(t *testing.T) {
	db, schema := migrated(t)
	var columns []struct{ Relation, Name, Kind string }
	enginetest.Check(t, db.Unsafe().Select(&columns, `
		SELECT c.relname AS relation, a.attname AS name, format_type(a.atttypid, NULL) AS kind FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
		WHERE c.relnamespace = '`+schema+`'::regnamespace AND c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relname <> 'process_migration'
		  AND a.attnum > 0 AND NOT a.attisdropped`))
	var faults []string
	for _, c := range columns {
		table, known := tables.Named(c.Relation)
		switch {
		case !known:
			faults = append(faults, "add "+c.Relation+" to tables.All")
		case c.Name == "instance_id" && table.Owner != tables.Instance:
			faults = append(faults, c.Relation+" has an instance_id, so its rows must be erased with the instance")
		case !slices.Contains([]string{"text", "text[]", "json", "jsonb", "bytea"}, c.Kind):
		case !slices.Contains(slices.Concat(table.Documents, table.Texts, table.Outlined, table.Digests, strings.Fields(readable[c.Relation])), c.Name):
			faults = append(faults, "encrypt "+c.Relation+"."+c.Name+" and list it in tables.All, or list it here as readable")
		}
	}
	for _, fault := range slices.Compact(faults) {
		t.Error(fault)
	}
}

func TestEveryTableCanBeReadUnderEveryKindOfScope(t *testing.T) {
	pool, schema := migrated(t)
	db, err := pg.New(pool.DB, pg.Options{Schema: schema})
	enginetest.Check(t, err)
	for _, scope := range []tenant.Scope{{Tenants: []string{"a"}}, {Tenants: []string{""}, Processes: []string{"p"}}, {Processes: []string{}}} {
		for _, table := range tables.All {
			_, err := pg.InTx(tenant.Confine(t.Context(), scope), db, pg.Write, func(tx *pg.Tx) (int64, error) {
				if table.Owner == tables.Process { // these are never read by their place
					return tx.Exec(`SELECT FROM {s}.`+table.Name+` t WHERE $1 FOR UPDATE`, true)
				}
				return tx.Exec(`SELECT t.ctid FROM {s}.`+table.Name+` t WHERE $1 FOR UPDATE`, true)
			})
			enginetest.Check(t, err)
		}
	}
}

func TestAConfinedCallerIsRefusedWhatIsNotItsOwn(t *testing.T) {
	for _, statement := range []string{
		`SELECT FROM {s}.process_unknown`, `DELETE FROM {s}.process_subscriber`, `UPDATE {s}.process_definition SET activation = 0`, `INSERT INTO {s}.process_worker DEFAULT VALUES`,
	} {
		_, _, err := tables.Confine(statement, 0, &tenant.Scope{Tenants: []string{"a"}})
		enginetest.ErrorIs(t, err, tenant.ErrNotAllowed)
	}
}
