package partition

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

const (
	// copyTable gathers the rows that outlive some partitions, and then takes their place.
	copyTable = logTable + "_copy"
	// One transaction copies up to copyRows rows of up to copyInstances instances.
	copyInstances, copyRows = 500, 2000
)

// errOvertaken says that another replica has taken over since this one's lease ran out.
var errOvertaken = errors.New("another sweeper is replacing it")

// replace puts one partition, with only the rows that have an instance, in the place of adjacent ones.
//
// While those rows are copied, a trigger repeats every write in the copy. So the
// log is locked only for the exchange, however many rows there are.
func replace(ctx context.Context, s *store.Store, old []part) error {
	whole := newPart(idRange{old[0].From, old[len(old)-1].To}, false)
	token := store.NewID()
	if err := alter(ctx, s, discardCopy); err != nil {
		return err
	}
	if err := alter(ctx, s, func(tx *store.Tx, next *script) error { return next.beginCopy(tx, old, whole, token) }); err != nil {
		return err
	}
	if err := copyLive(ctx, s, whole.idRange); err != nil {
		return err
	}
	return alter(ctx, s, func(tx *store.Tx, next *script) error {
		ours, err := pg.Value[bool](tx, `SELECT obj_description(to_regclass($1), 'pg_class') IS NOT DISTINCT FROM $2`, next.table(copyTable), token)
		if err != nil || !ours {
			return errors.Join(err, errOvertaken)
		}
		next.comment(copyTable, "")
		locked := namesOf(old)
		if next.hasDefault {
			locked = append(locked, defaultTable)
		}
		next.lock(locked...)
		for _, p := range old {
			next.add("DROP TABLE %s", next.table(p.name))
		}
		next.add("DROP FUNCTION %s()", next.table(copyTable))
		next.rename(copyTable, whole.name)
		next.attach(whole.name, whole.boundSQL())
		return nil
	})
}

func namesOf(parts []part) []string {
	names := make([]string, len(parts))
	for i, p := range parts {
		names[i] = p.name
	}
	return names
}

// discardCopy removes what an interrupted replace has left.
func discardCopy(tx *store.Tx, s *script) error {
	left, err := pg.Value[bool](tx, `SELECT to_regclass($1) IS NOT NULL`, s.table(copyTable))
	if err != nil || !left {
		return err
	}
	copied, err := pg.Column[string](tx, `SELECT quote_ident(relname) FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid WHERE tgfoid = to_regproc($1)`, s.table(copyTable))
	s.lock(append(copied, copyTable)...)
	s.add("DROP FUNCTION IF EXISTS %s() CASCADE", s.table(copyTable))
	s.add("DROP TABLE %s", s.table(copyTable))
	return err
}

// mirrorSQL names the columns, so that a migration which adds one fails no step.
// It skips the updates of rows that have no instance, which a change of keys makes.
const mirrorSQL = `
CREATE FUNCTION %[1]s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
	IF TG_OP <> 'INSERT' THEN
		DELETE FROM %[1]s WHERE instance_id = OLD.instance_id AND seq = OLD.seq;
	END IF;
	IF TG_OP = 'INSERT' OR TG_OP = 'UPDATE' AND EXISTS (SELECT FROM %[2]s WHERE id = NEW.instance_id) THEN
		INSERT INTO %[1]s (%[3]s) SELECT %[3]s FROM (SELECT NEW.*) entry;
	END IF;
	RETURN NULL;
END $$;
REVOKE ALL ON FUNCTION %[1]s() FROM PUBLIC`

func (s *script) beginCopy(tx *store.Tx, old []part, whole part, token string) error {
	for _, p := range old {
		if !slices.ContainsFunc(s.parts, func(now part) bool { return now.name == p.name && now.idRange == p.idRange }) {
			return errOvertaken
		}
	}
	columns, err := pg.Value[string](tx, `
		SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
		WHERE attrelid = '{s}.process_step_log'::regclass AND attnum > 0 AND NOT attisdropped`)
	// Its indexes are named after the name that it will have. The check saves reading it when it is attached.
	s.create(whole.name)
	s.add("ALTER TABLE %s ADD %s", s.table(whole.name), whole.checkSQL())
	s.rename(whole.name, copyTable)
	s.comment(copyTable, token)
	s.add(mirrorSQL, s.table(copyTable), s.table("process_instance"), columns)
	// From here on pruning deletes the rows of these ranges, and so their copies.
	s.setDue(old[len(old)-1], time.Unix(0, 0))
	s.stopVacuums(namesOf(old)...)
	s.hurry()
	for _, p := range old {
		s.add("CREATE TRIGGER %s AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION %s()", copyTable, s.table(p.name), s.table(copyTable))
	}
	return err
}

// position is the last row that has been copied.
type position struct {
	ID  string
	Seq int
}

func copyLive(ctx context.Context, s *store.Store, r idRange) error {
	// Until a vacuum, the search for the next instance passes over all that were deleted.
	ctx, cancel := context.WithTimeout(pg.AllowLong(ctx), 24*time.Hour)
	defer cancel()
	for at := (position{ID: r.From}); at.ID != r.To; {
		from := at
		var err error
		if at, err = batch(ctx, s, func(tx *store.Tx) (position, error) { return copySome(tx, from, r.To) }); err != nil {
			return fmt.Errorf("copy the history that stays: %w", err)
		}
	}
	return nil
}

// copySome returns where to go on, which has the id to at the end.
func copySome(tx *store.Tx, after position, to string) (position, error) {
	if _, err := tx.Exec(`SET LOCAL statement_timeout = '1h'`); err != nil {
		return after, err
	}
	if err := becomeOwner(tx); err != nil {
		return after, err
	}
	ids, err := pg.Column[string](tx, `SELECT id FROM {s}.process_instance WHERE id >= $1 AND id < $2 ORDER BY id LIMIT $3`, after.ID, to, copyInstances)
	if err != nil {
		return after, err
	}
	// The row locks keep a row from being changed or deleted between being read and its copy being seen.
	last, err := pg.Select[struct {
		position
		Rows int
	}](tx, `
		WITH page AS MATERIALIZED (
			SELECT l.* FROM unnest($1::uuid[]) AS i(id), LATERAL (
				SELECT * FROM {s}.process_step_log WHERE instance_id = i.id AND seq > CASE WHEN i.id = $2 THEN $3::int ELSE 0 END ORDER BY seq LIMIT $4 FOR SHARE
			) l LIMIT $4
		), copied AS (
			INSERT INTO {s}.process_step_log_copy SELECT * FROM page ON CONFLICT DO NOTHING
		)
		SELECT instance_id AS id, seq, count(*) OVER () AS rows FROM page ORDER BY instance_id DESC, seq DESC LIMIT 1`, pq.Array(ids), after.ID, after.Seq, copyRows)
	switch {
	case err != nil:
		return after, err
	case len(last) == 1 && last[0].Rows == copyRows:
		return last[0].position, nil
	case len(ids) == copyInstances:
		return position{ids[len(ids)-1], math.MaxInt32}, nil
	}
	return position{ID: to}, nil
}
