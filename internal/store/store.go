// Package store holds all SQL. Every change to an instance is planned by the
// machine and stored by the one guarded statement in write.go.
//
// Statements are written with three placeholders: {s} for the schema, {now} for
// the database's clock, and {at x} for the time x microseconds after 1970.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/text"
)

// schemaVersion is the oldest schema that this release can work with: the
// number of the last migration that it needs.
const schemaVersion = 3

// Options configures a Store. Zero fields take defaults.
type Options struct {
	Schema     string
	MaxPayload int
	// IdleTxTimeout is how long a frozen client may hold row locks.
	IdleTxTimeout time.Duration
	Pooler        Pooler
}

// Store is the engine's view of one schema.
type Store struct {
	Options
	Clock Clock

	db       *sqlx.DB
	outer    *outerPool
	settings settings
	rendered sync.Map // statement template → SQL
	versions sync.Map // VersionID → *Version
	verdicts verdicts
	// stepStatements are by their SQL; see prepareSteps.
	stepStatements atomic.Pointer[map[string]*sql.Stmt]
	preparing      atomic.Bool
	mayPrepare     atomic.Bool
	lender         atomic.Pointer[ReservedPool]

	mu        sync.RWMutex
	listeners []func(*CommitEvent)
}

// New returns a store. It does not touch the database.
func New(db *sql.DB, options Options) (*Store, error) {
	options.Schema = cmp.Or(options.Schema, "steptable")
	options.MaxPayload = cmp.Or(options.MaxPayload, payload.DefaultLimit)
	options.IdleTxTimeout = min(max(cmp.Or(options.IdleTxTimeout, statementTimeout), 2*time.Second), statementTimeout)
	if db == nil {
		return nil, text.Invalid("the *sql.DB is nil")
	}
	if err := text.CheckSchema(options.Schema); err != nil {
		return nil, err
	}
	outer := findOuterPool(field(reflect.ValueOf(db), "connector"), 4)
	return &Store{Options: options, db: sqlx.NewDb(db, "postgres"), outer: outer, settings: newSettings(options.IdleTxTimeout)}, nil
}

var atPlaceholder = regexp.MustCompile(`\{at ([^}]+)\}`)

// SQL fills in a statement's placeholders. Renderings are kept, so a template
// must come from a bounded set.
func (s *Store) SQL(template string) string {
	if frozen := s.Clock.frozen.Load(); frozen != 0 {
		return s.render(template, fmt.Sprintf("{at %d}", frozen))
	}
	if query, ok := s.rendered.Load(template); ok {
		return query.(string)
	}
	query := s.render(template, "statement_timestamp()")
	s.rendered.Store(template, query)
	return query
}

func (s *Store) render(template, now string) string {
	query := strings.NewReplacer("{s}", s.Schema, "{now}", now).Replace(template)
	// to_timestamp is immutable, so a constant folds, and it rounds to the microsecond.
	return atPlaceholder.ReplaceAllString(query, "to_timestamp(($1)::bigint::float8 / 1e6)")
}

// CheckSchema returns ErrSchema unless the tables are there and new enough.
func (s *Store) CheckSchema(ctx context.Context) error {
	version, err := Read(ctx, s, func(tx *Tx) (int, error) {
		return Value[int](tx, `SELECT coalesce(max(version), 0) FROM {s}.process_schema`)
	})
	if err == nil && version < schemaVersion {
		return s.schemaError(fmt.Errorf("it is at version %d and this release needs %d", version, schemaVersion))
	}
	return err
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

func (s *Store) publish(news *CommitEvent) {
	if len(news.Writes)+len(news.Started) == 0 && !news.Mail {
		return
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, f := range s.listeners {
		f(news)
	}
}
