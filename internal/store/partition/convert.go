package partition

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// Convert partitions the log, or changes the span of its future partitions, and makes the first of them.
func Convert(ctx context.Context, s *store.Store, span time.Duration) error {
	err := alter(ctx, s, func(tx *store.Tx, next *script) error {
		if !next.partitioned || next.distributed { // wrap refuses a distributed log
			if err := next.wrap(tx); err != nil {
				return err
			}
		}
		next.comment(logTable, spanComment+span.String())
		return nil
	})
	for done := false; err == nil && !done; {
		if done, err = extend(ctx, s); err == nil && !done && !pg.Pause(ctx, lockPause) {
			err = ctx.Err()
		}
	}
	return err
}

// wrap puts a partitioned table in the log's place, with the log as its default
// partition. As that is the only one, no row is read.
func (s *script) wrap(tx *store.Tx) error {
	if distributed, err := tx.Distributed(logTable); err != nil || distributed {
		return cmp.Or(err, fmt.Errorf("%w: Citus has distributed schema %s, and allows none of the triggers with which partitions are replaced; "+
			"leave its log whole, and use more shards if pruning falls behind", machine.ErrRefused, s.schema))
	}
	if err := checkDependents(tx); err != nil {
		return err
	}
	if err := checkIDs(tx); err != nil {
		return err
	}
	// A partitioned index takes the name of each, and adopts it.
	indexes, err := pg.Select[struct{ Name, Renamed, Definition string }](tx, `
		SELECT quote_ident(c.relname) AS name, quote_ident('process_step_log_first_' || row_number() OVER (ORDER BY c.oid)) AS renamed,
			coalesce('ALTER TABLE {s}.process_step_log ADD CONSTRAINT ' || quote_ident(k.conname) || ' ' || pg_get_constraintdef(k.oid), pg_get_indexdef(c.oid)) AS definition
		FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid LEFT JOIN pg_constraint k ON k.conindid = c.oid AND k.conrelid = i.indrelid
		WHERE i.indrelid = '{s}.process_step_log'::regclass AND i.indisvalid`)
	if err != nil {
		return err
	}
	log, old := s.table(logTable), s.table(defaultTable)

	// Dropping the foreign key locks the instances too. Its cascade would delete the rows one by one.
	s.stopVacuums("process_instance", logTable)
	s.hurry()
	s.add("LOCK TABLE %s, %s", s.table("process_instance"), log)
	s.add("ALTER TABLE %s DROP CONSTRAINT IF EXISTS process_step_log_instance_id_fkey", log)
	s.add("SELECT set_config('steptable.next_id', nextval(pg_get_serial_sequence('%s', 'id'))::text, true)", log)
	s.add("ALTER TABLE %s ALTER id DROP IDENTITY", log)
	s.rename(logTable, defaultTable)
	s.add("CREATE TABLE %s (LIKE %s INCLUDING ALL EXCLUDING INDEXES) PARTITION BY RANGE (instance_id)", log, old)
	s.add("ALTER TABLE %s ALTER id ADD GENERATED ALWAYS AS IDENTITY", log)
	s.add("SELECT setval(pg_get_serial_sequence('%s', 'id'), current_setting('steptable.next_id')::bigint, false)", log)
	for _, index := range indexes {
		s.add("ALTER INDEX %s RENAME TO %s", s.table(index.Name), index.Renamed)
		s.add("%s", index.Definition)
	}
	s.attach(defaultTable, "DEFAULT")
	s.grant(logTable)
	s.add(refuseOldPruningSQL, s.schema)
	return nil
}

// refuseOldPruningSQL stops the first release's pruning. That deletes by ctid
// alone, which in a partitioned table also names rows of live instances.
const refuseOldPruningSQL = `
CREATE OR REPLACE FUNCTION %[1]s.process_step_log_guard() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	IF current_query() LIKE 'DELETE FROM %%.process_step_log WHERE ctid = ANY(ARRAY(%%' THEN
		RAISE 'process_step_log is partitioned, and this release of steptable cannot prune it; upgrade this replica, or disable its sweeper';
	END IF;
	RETURN NULL;
END $$;
CREATE TRIGGER process_step_log_guard BEFORE DELETE ON %[1]s.process_step_log EXECUTE FUNCTION %[1]s.process_step_log_guard()`

// checkIDs refuses, before anything is changed, a large log that rangeOfDefault would.
func checkIDs(tx *store.Tx) error {
	last, err := pg.Value[string](tx, `
		SELECT coalesce((SELECT instance_id FROM {s}.process_step_log WHERE pg_table_size('{s}.process_step_log') > $1 ORDER BY 1 DESC LIMIT 1), $2)`,
		smallDefault, store.FirstID)
	if err != nil {
		return err
	}
	return checkSkew(last, tx.Store.Clock.Now().Std())
}

// checkDependents refuses what the host has tied to the table itself, and would so stay with the old rows.
func checkDependents(tx *store.Tx) error {
	found, err := pg.Column[string](tx, `
		SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
		WHERE refclassid = 'pg_class'::regclass AND refobjid = '{s}.process_step_log'::regclass AND (
			classid = ANY('{pg_rewrite, pg_policy, pg_publication_rel, pg_proc}'::regclass[])
			OR classid = 'pg_trigger'::regclass AND NOT (SELECT tgisinternal FROM pg_trigger WHERE oid = objid)
			OR classid = 'pg_constraint'::regclass AND (SELECT contype = 'f' AND conname <> 'process_step_log_instance_id_fkey' FROM pg_constraint WHERE oid = objid))
		UNION SELECT 'the rights on column ' || attname FROM pg_attribute WHERE attrelid = '{s}.process_step_log'::regclass AND attacl IS NOT NULL AND NOT attisdropped
		UNION SELECT 'its row level security' FROM pg_class WHERE oid = '{s}.process_step_log'::regclass AND relrowsecurity
		ORDER BY 1`)
	if err == nil && len(found) > 0 {
		return fmt.Errorf("%w: these would not cover the new partitions of process_step_log: %s; remove them, partition it, and make them again",
			machine.ErrRefused, strings.Join(found, ", "))
	}
	return err
}
