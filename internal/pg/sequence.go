package pg

import (
	"errors"
	"fmt"
	"strings"
)

// errSequenceBehind marks an identity column that was given a number already in use.
var errSequenceBehind = errors.New("an id sequence is behind its table, as after logical replication or a restore of rows alone")

// identityKeys are the unique constraints on identity columns.
var identityKeys = []string{"process_definition_id_key", "process_deployment_pkey", "process_inbox_pkey", "process_label_signal_pkey", "process_permit_pkey", "process_sweep_pkey"}

// identityColumns includes those with no unique constraint, since they give an order.
var identityColumns = []struct{ table, column string }{
	{"process_definition", "id"}, {"process_deployment", "id"}, {"process_inbox", "id"}, {"process_label_signal", "id"}, {"process_permit", "id"},
	{"process_queue_member", "id"}, {"process_step_log", "id"}, {"process_sweep", "id"}, {"process_task_file", "number"},
}

// explainSequence adds the cause and the fix to a unique violation on an
// identity column. It returns any other error, and nil, as it is.
func (db *DB) explainSequence(err error) error {
	if state := SQLState(err); state != "23505" && state != internalError || errors.Is(err, errSequenceBehind) {
		return err
	}
	// The drivers share no accessor for the constraint, but its name is in the message in every language.
	for _, key := range identityKeys {
		if strings.Contains(err.Error(), key) {
			return fmt.Errorf("%w; as the owner of the tables, run `%s`: %w", errSequenceBehind, db.resetSequencesSQL(), err)
		}
	}
	return err
}

// resetSequencesSQL covers every sequence, because they fall behind together. It never moves one back.
func (db *DB) resetSequencesSQL() string {
	statements := make([]string, len(identityColumns))
	for i, c := range identityColumns {
		statements[i] = fmt.Sprintf("SELECT setval('%[1]s_%[2]s_seq', greatest(max(%[2]s), nextval('%[1]s_%[2]s_seq'))) FROM %[1]s;", db.Schema+"."+c.table, c.column)
	}
	// Only migrations.Up makes this table.
	return strings.Join(statements, " ") + fmt.Sprintf(
		" DO $$ BEGIN PERFORM setval('%[1]s_id_seq', max(id)) FROM %[1]s; EXCEPTION WHEN undefined_table THEN END $$;", db.Schema+".process_migration")
}
