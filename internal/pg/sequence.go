package pg

import (
	"errors"
	"fmt"
	"strings"
)

// errSequenceBehind marks an identity column that was given a number already in use.
var errSequenceBehind = errors.New("an id sequence is behind its table, as after logical replication or a restore of rows alone")

// identityKeys are the unique constraints on identity columns.
var identityKeys = []string{"process_definition_id_key", "process_inbox_pkey", "process_label_signal_pkey", "process_permit_pkey", "process_sweep_pkey"}

// identityTables have an identity column named id. The log's has no unique constraint, but orders the audit trail.
var identityTables = []string{"process_definition", "process_inbox", "process_label_signal", "process_permit", "process_queue_member", "process_step_log", "process_sweep"}

// explainSequence adds the cause and the fix to a unique violation on an
// identity column. It returns any other error, and nil, as it is.
func (db *DB) explainSequence(err error) error {
	if SQLState(err) != "23505" || errors.Is(err, errSequenceBehind) {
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
	statements := make([]string, len(identityTables))
	for i, table := range identityTables {
		statements[i] = fmt.Sprintf("SELECT setval('%[1]s_id_seq', greatest(max(id), nextval('%[1]s_id_seq'))) FROM %[1]s;", db.Schema+"."+table)
	}
	return strings.Join(statements, " ")
}
