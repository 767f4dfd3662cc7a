// Package store holds the SQL for instances, their log and their inbox. Every
// change to an instance is planned by the machine and stored by the one guarded
// statement in write.go. Package pg explains the statements' placeholders and idioms.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/shards"
)

// schemaVersion is the oldest schema that this release can work with: the
// number of the last migration that it needs.
const schemaVersion = 8

// ErrFinished says that the instance has ended.
var ErrFinished = errors.New("instance has finished")

// Options configures a Store. Zero fields take defaults.
type Options struct {
	pg.Options
	MaxPayload int
	Shards     shards.Layout
}

// Store is the engine's view of one schema. shard.go says how it stands to the others, if there are several.
type Store struct {
	*pg.DB
	MaxPayload int

	layout shards.Layout
	shards []*Store
	index  int

	versions *sync.Map // VersionID → *Version
	digester atomic.Pointer[Digester]
	keyCheck atomic.Pointer[keyCheck]

	mu        sync.RWMutex
	listeners []func(*CommitEvent)
	taker     Taker

	starts  *group[startRequest, Started]
	signals *group[Signal, string]
}

// New returns a store. It does not touch the database.
func New(pool *sql.DB, options Options) (*Store, error) {
	options.StepStatements = stepStatements()
	db, err := pg.New(pool, options.Options)
	if err != nil {
		return nil, err
	}
	schemas, err := options.Shards.Schemas(db.Schema)
	if err != nil {
		return nil, err
	}
	all, versions := make([]*Store, len(schemas)), new(sync.Map)
	on := func(db *pg.DB, index int) *Store {
		s := &Store{DB: db, MaxPayload: cmp.Or(options.MaxPayload, payload.DefaultLimit), layout: options.Shards, shards: all, index: index, versions: versions}
		s.starts, s.signals = s.newStartGroup(), s.newSignalGroup()
		return s
	}
	s := on(db, 0)
	if all[0] = s; s.Sharded() {
		for i, shard := range db.Shards(schemas, `SELECT FROM {s}.process_schema`) {
			all[i] = on(shard, i)
		}
	}
	return s, nil
}

func (s *Store) checkVersion(ctx context.Context) error {
	version, err := InTx(ctx, s, pg.Read, func(tx *Tx) (int, error) {
		version, err := pg.Value[int](tx, `SELECT coalesce(max(version), 0) FROM {s}.process_schema`)
		if err == nil {
			_, err = tx.missingKey() // so that the first start need not
		}
		return version, err
	})
	if err == nil && version < schemaVersion {
		return s.SchemaError(fmt.Errorf("it is at version %d and this release needs %d", version, schemaVersion))
	}
	return err
}

// IsTransient reports whether err may go away by itself, as an outage does.
func IsTransient(err error) bool {
	if errors.Is(err, pg.ErrSchema) || Unreadable(err) || pg.Unstorable(err) {
		return false
	}
	// database/sql has no sentinel for a closed pool.
	return pg.SQLState(err) != "42501" && !strings.Contains(err.Error(), "sql: database is closed")
}

// CommitEvent is what one transaction did, for those who want to react without polling.
type CommitEvent struct {
	Writes  []*Write
	Started []Started
	// Mail says that a message was put in the inbox.
	Mail bool
	// Uncommitted marks the host's transaction, which may commit later or never.
	Uncommitted bool
}

// Listen calls f after each of this store's transactions that changed an
// instance or the inbox. f must not block.
func (s *Store) Listen(f func(*CommitEvent)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, f)
}

// ListenToAll is Listen on every shard.
func (s *Store) ListenToAll(f func(*CommitEvent)) {
	for _, shard := range s.shards {
		shard.Listen(f)
	}
}

func (s *Store) publish(event *CommitEvent) {
	if len(event.Writes)+len(event.Started) == 0 && !event.Mail {
		return
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, f := range s.listeners {
		f(event)
	}
}
