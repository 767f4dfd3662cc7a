package migrations

import "regexp"

// A migration that alters a table, or refers to it, begins with LOCK TABLE. It
// takes one busy table at most, so that it cannot deadlock with a worker.
var lockStatement = regexp.MustCompile(`(?m)^LOCK TABLE [^;]+;`)

// lockPolitely makes those statements give way. Every query of a table queues
// behind a request for its lock, which may itself wait for a long report. Each
// tenth try waits long enough for PostgreSQL to cancel an autovacuum. The block is one line, as goose needs.
func lockPolitely(script string) string {
	return lockStatement.ReplaceAllStringFunc(script, func(lock string) string {
		return "-- This waits for the lock in short tries, between which other queries run.\n" +
			`DO $$ DECLARE before text := current_setting('lock_timeout'); BEGIN FOR try IN 1..2147483647 LOOP BEGIN ` +
			`PERFORM set_config('lock_timeout', CASE WHEN try % 10 = 0 THEN '1200ms' ELSE '200ms' END, true); ` + lock + ` EXIT; ` +
			`EXCEPTION WHEN lock_not_available OR deadlock_detected THEN PERFORM pg_sleep(0.5); END; END LOOP; ` +
			`PERFORM set_config('lock_timeout', before, true); END $$;`
	})
}
