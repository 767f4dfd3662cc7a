// Package pg is the one seam to a database driver: connections, transactions,
// prepared statements, the pooler test and the database's clock. It knows no table.
//
// Statements are templates with four placeholders: {s} for the schema, {now} for
// the database's clock, {in x} for x microseconds after that, where x is one term,
// and {at x} for the time x microseconds after 1970.
//
// Two idioms steer the planner throughout the engine's SQL. OFFSET 0 keeps a
// subquery from being merged into a join, so that it stays one index lookup for
// each outer row. "column + 0" and "column || ”" hide a condition from an index
// that would be the wrong one to use.
package pg

import (
	"cmp"
	"database/sql"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/text"
)

// Options configures a DB. Zero fields take defaults.
type Options struct {
	Schema string
	// IdleTxTimeout is how long a frozen client may hold row locks.
	IdleTxTimeout time.Duration
	Pooler        Pooler
	// Logger is told when connections take the slower path that is safe behind a pooler.
	Logger *slog.Logger
	// StepStatements are the templates that end most Tx steps, and so are worth preparing.
	StepStatements []string
	// Cipher is nil if users' data is stored as it is.
	Cipher *crypt.Cipher
}

// DB is one schema behind the host's pool.
type DB struct {
	Options
	Clock Clock

	pool     *sqlx.DB
	outer    *outerPool
	settings settings
	dialect  *atomic.Int32
	rendered sync.Map // statement template → SQL
	verdicts *verdicts
	// stepStatements are by their SQL; see prepareSteps.
	stepStatements atomic.Pointer[map[string]*sql.Stmt]
	preparing      atomic.Bool
	mayPrepare     atomic.Bool
	lender         *atomic.Pointer[ReservedPool]
	// gates is nil unless the service has several schemas, and health unless this is one of them.
	gates  *gates
	health *health
}

// New does not touch the database.
func New(pool *sql.DB, options Options) (*DB, error) {
	options.Schema = cmp.Or(options.Schema, "steptable")
	options.IdleTxTimeout = min(max(cmp.Or(options.IdleTxTimeout, statementTimeout), 2*time.Second), statementTimeout)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if pool == nil {
		return nil, text.Invalid("the *sql.DB is nil")
	}
	if err := text.CheckSchema(options.Schema); err != nil {
		return nil, err
	}
	outer := findOuterPool(field(reflect.ValueOf(pool), "connector"), 4)
	return &DB{
		Options: options, pool: sqlx.NewDb(pool, "postgres"), outer: outer, settings: newSettings(options.IdleTxTimeout),
		dialect: new(atomic.Int32), verdicts: new(verdicts), lender: new(atomic.Pointer[ReservedPool]),
	}, nil
}

var (
	atPlaceholder = regexp.MustCompile(`\{at ([^}]+)\}`)
	inPlaceholder = regexp.MustCompile(`\{in ([^}]+)\}`)
)

// SQL fills in a statement's placeholders. Renderings are kept, so a template
// must come from a bounded set.
func (db *DB) SQL(template string) string {
	if frozen := db.Clock.frozen.Load(); frozen != 0 {
		return db.render(template, fmt.Sprintf("{at %d}", frozen))
	}
	if query, ok := db.rendered.Load(template); ok {
		return query.(string)
	}
	query := db.render(template, "statement_timestamp()")
	db.rendered.Store(template, query)
	return query
}

func (db *DB) render(template, now string) string {
	template = inPlaceholder.ReplaceAllString(template, "{now} + $1 * interval '1 microsecond'")
	query := strings.NewReplacer("{s}", db.Schema, "{now}", now).Replace(template)
	// to_timestamp is immutable, so a constant folds, and it rounds to the microsecond.
	return atPlaceholder.ReplaceAllString(query, "to_timestamp(($1)::bigint::float8 / 1e6)")
}
