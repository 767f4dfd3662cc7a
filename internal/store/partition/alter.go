package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

const (
	// Every query of a table queues behind a request for its lock, so that gives way after lockWait.
	lockWait  = 200 * time.Millisecond
	lockTries = 10
	lockPause = 500 * time.Millisecond
	// leaseTime is how long the work of a dead replica waits for another.
	leaseTime = 15 * time.Second

	// lockKeySQL is the advisory lock that is held to change the layout, and shared to rely on it.
	lockKeySQL = `hashtextextended('steptable partitions {s}', 0)`
)

// errNotOwner says that this role may not change the layout.
var errNotOwner = errors.New("only the owner of process_step_log, or a member of that role, can make and drop its partitions")

// A script is the statements of one change to the layout.
type script struct {
	layout
	// grants each have %s for a table.
	grants     []string
	statements []string
}

func (s *script) add(format string, args ...any) {
	s.statements = append(s.statements, fmt.Sprintf(format, args...))
}

// create makes an empty table that can become a partition, with the log's rights.
func (s *script) create(name string) {
	s.add("CREATE TABLE %s (LIKE %s INCLUDING ALL EXCLUDING IDENTITY EXCLUDING COMMENTS)", s.table(name), s.table(logTable))
	s.add("ALTER TABLE %s ALTER detail SET STATISTICS 0, ALTER change SET STATISTICS 0", s.table(name))
	s.grant(name)
}

func (s *script) grant(name string) {
	for _, grant := range s.grants {
		s.add("%s", strings.Replace(grant, "%s", s.table(name), 1))
	}
}

func (s *script) comment(name, text string) {
	s.add("COMMENT ON TABLE %s IS '%s'", s.table(name), text)
}

func (s *script) rename(from, to string) { s.add("ALTER TABLE %s RENAME TO %s", s.table(from), to) }

func (s *script) attach(name, bound string) {
	s.add("ALTER TABLE %s ATTACH PARTITION %s %s", s.table(logTable), s.table(name), bound)
}

// stopVacuums takes a lock that holds up no query, and waits long enough for PostgreSQL to cancel an autovacuum.
func (s *script) stopVacuums(names ...string) {
	for _, name := range names {
		s.add("LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE", s.table(name))
	}
}

// hurry precedes the statements that make queries wait.
func (s *script) hurry() {
	s.add("SET LOCAL lock_timeout = %d; SET LOCAL statement_timeout = 1500", lockWait.Milliseconds())
}

// lock stops all use of the log until the script ends, in order to alter the named tables.
func (s *script) lock(names ...string) {
	s.stopVacuums(names...)
	s.hurry()
	s.add("LOCK TABLE ONLY %s", s.table(logTable))
}

// alter runs the script that write makes for the present layout, as the log's
// owner and in one transaction. It tries again if a lock is not to be had.
func alter(ctx context.Context, s *store.Store, write func(*store.Tx, *script) error) error {
	for try := 1; ; try++ {
		err := store.Do(ctx, s, pg.Write, func(tx *store.Tx) error {
			next, err := beginScript(tx)
			if err == nil {
				err = write(tx, next)
			}
			if err = cmp.Or(err, ctx.Err()); err != nil || len(next.statements) == 0 {
				return err
			}
			// With the commit in the same message, no lock waits for this client.
			return tx.ExecScript(strings.Join(next.statements, ";\n") + ";\nCOMMIT AND CHAIN")
		})
		if !errors.Is(err, pg.ErrBusy) {
			return err
		}
		if try == lockTries || !pg.Pause(ctx, lockPause) {
			return fmt.Errorf("a long transaction, such as a pg_dump, is using process_step_log: %w", err)
		}
	}
}

func beginScript(tx *store.Tx) (*script, error) {
	if err := becomeOwner(tx); err != nil {
		return nil, err
	}
	if _, err := tx.Exec(`SELECT pg_advisory_xact_lock(` + lockKeySQL + `)`); err != nil {
		return nil, err
	}
	l, err := readLayout(tx)
	if err != nil {
		return nil, err
	}
	grants, err := pg.Column[string](tx, `
		SELECT 'GRANT ' || privilege_type || ' ON %s TO ' || CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
			|| CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
		FROM pg_class, aclexplode(relacl) WHERE oid = '{s}.process_step_log'::regclass AND grantee <> relowner`)
	return &script{layout: l, grants: grants}, err
}

// becomeOwner lasts for the transaction, so that new tables have the log's owner whoever makes them.
func becomeOwner(tx *store.Tx) error {
	n, err := tx.Exec(`
		SELECT set_config('role', pg_get_userbyid(relowner), true) FROM pg_class
		WHERE oid = '{s}.process_step_log'::regclass AND pg_has_role(relowner, 'MEMBER')`)
	if err == nil && n == 0 {
		return errNotOwner
	}
	return err
}

func currentLayout(ctx context.Context, s *store.Store) (layout, error) {
	return store.InTx(ctx, s, pg.Read, readLayout)
}

// batch runs one short transaction, and then leaves the database to others for half as long.
func batch[T any](ctx context.Context, s *store.Store, f func(*store.Tx) (T, error)) (T, error) {
	began := time.Now()
	value, err := store.InTx(ctx, s, pg.Idempotent, f)
	pg.Pause(ctx, min(time.Since(began)/2, time.Second))
	return value, err
}
