package devpg

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	postgres "github.com/fergusstrange/embedded-postgres/v2"
)

// StartStandby copies a throwaway server and starts the copy as its synchronous
// standby. From then on, s commits nothing while the standby is away.
func (s *Server) StartStandby(ctx context.Context) (*Server, error) {
	binDir, _ := findInstallation(ctx)
	if s.process == nil || binDir == "" {
		return nil, errors.New("devpg: a standby needs a server from StartPrivate and an installed PostgreSQL")
	}
	dir, err := makeWorkDir()
	if err != nil {
		return nil, fmt.Errorf("devpg: %w", err)
	}
	data := filepath.Join(dir, "data")
	standby := &Server{dir: dir, config: s.config.Port(0).Storage(postgres.Storage{WorkDir: dir, DataDir: data})}
	if isRoot() && openToAll(binDir) {
		// The primary's shims go when it does.
		prefix := filepath.Join(dir, "shims")
		standby.config, err = standby.config.Provider(postgres.LocalProvider(prefix)), writeShims(prefix, binDir)
	}
	if err == nil {
		err = baseBackup(ctx, binDir, s.URL, data)
	}
	if err == nil {
		err = standby.launch(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("devpg: start a standby: %w", err), os.RemoveAll(dir))
	}
	standby.URL = standby.process.ConnectionURL()
	standby.config = standby.config.Port(standby.process.GetPort())

	// After the copy, so that the standby does not wait for one of its own once promoted.
	if err = s.execute(ctx, `ALTER SYSTEM SET synchronous_standby_names = '*'`, `SELECT pg_reload_conf()`); err == nil {
		err = s.AwaitStandby(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("devpg: make the standby synchronous: %w", err), standby.Stop())
	}
	return standby, nil
}

// AwaitStandby returns once the standby is synchronous and has all that s had
// committed. Call it after Restart: recovery makes visible even those commits
// that never reached the standby.
func (s *Server) AwaitStandby(ctx context.Context) error {
	return s.connected(func(db *sql.DB) error {
		var position string
		if err := db.QueryRowContext(ctx, `SELECT pg_current_wal_flush_lsn()`).Scan(&position); err != nil {
			return err
		}
		return await(ctx, db, fmt.Sprintf(`SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync' AND flush_lsn >= '%s')`, position))
	})
}

// Promote turns a standby into a primary.
func (s *Server) Promote(ctx context.Context) error {
	if err := s.execute(ctx, `SELECT pg_promote(false)`); err != nil {
		return fmt.Errorf("devpg: promote: %w", err)
	}
	return s.connected(func(db *sql.DB) error { return await(ctx, db, `SELECT NOT pg_is_in_recovery()`) })
}

func baseBackup(ctx context.Context, binDir, url, data string) error {
	cmd := exec.CommandContext(ctx, filepath.Join(binDir, "pg_basebackup"), "--dbname", url, "--pgdata", data,
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("pg_basebackup: %w: %s", err, out)
	}
	if !isRoot() {
		return nil
	}
	return filepath.WalkDir(data, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, int(nobody.UID), int(nobody.GID))
	})
}

func (s *Server) connected(f func(*sql.DB) error) error {
	db, err := sql.Open("postgres", s.URL)
	if err != nil {
		return err
	}
	defer db.Close()
	return f(db)
}

func (s *Server) execute(ctx context.Context, statements ...string) error {
	return s.connected(func(db *sql.DB) error {
		for _, statement := range statements {
			if _, err := db.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		return nil
	})
}

func await(ctx context.Context, db *sql.DB, condition string) error {
	for {
		var holds bool
		if err := db.QueryRowContext(ctx, condition).Scan(&holds); err != nil || holds {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}
