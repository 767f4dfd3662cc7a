package studio

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// A summary is what lists and other designs need to know of a document.
type summary struct {
	Name        string        `json:"name"`
	Description string        `json:"description,omitempty"`
	Prefix      string        `json:"prefix,omitempty"`
	Starters    []flow.Person `json:"starters,omitempty"`
	// Tables and Calls are what a flow uses. Its Inputs are the required fields of its request.
	Tables  []string     `json:"tables,omitempty"`
	Calls   []string     `json:"calls,omitempty"`
	Inputs  []flow.Value `json:"inputs,omitempty"`
	Outputs []flow.Value `json:"outputs,omitempty"`
}

// Scan implements sql.Scanner.
func (s *summary) Scan(value any) error {
	if value == nil {
		return nil
	}
	return json.Unmarshal(fmt.Appendf(nil, "%s", value), s)
}

// A row is a design with its latest release, whose Number is 0 if there is none.
type row struct {
	Kind      Kind
	Key       string
	Process   string
	Revision  int64
	UpdatedBy string    `db:"updated_by"`
	UpdatedAt time.Time `db:"updated_at"`
	Summary   summary
	Number    int
	Version   int
	Published summary
	Differs   bool
}

func (r row) id() ID { return ID{r.Kind, r.Key} }

const selectRows = `
	SELECT d.kind, d.key, d.process, d.revision, d.updated_by, d.updated_at, d.summary,
		coalesce(r.number, 0) AS number, coalesce(r.version, 0) AS version, r.summary AS published, r.differs IS NOT false AS differs
	FROM {s}.process_design d LEFT JOIN LATERAL (
		SELECT number, version, summary, document <> d.document OR source IS DISTINCT FROM d.source AS differs
		FROM {s}.process_design_release WHERE kind = d.kind AND key = d.key ORDER BY number DESC LIMIT 1) r ON true `

// maxDesigns bounds what every list and check reads.
const maxDesigns = 1000

func allRows(tx *store.Tx) ([]row, error) {
	return pg.Select[row](tx, selectRows+`ORDER BY d.kind, d.key`)
}

func readRow(tx *store.Tx, id ID) (r row, err error) {
	if err = pg.ErrNotFound; text.NameFault(id.Key) == "" && (id.Kind == Flow || id.Kind == Table) {
		r, err = pg.Get[row](tx, selectRows+`WHERE d.kind = $1 AND d.key = $2`, id.Kind, id.Key)
	}
	if errors.Is(err, pg.ErrNotFound) {
		err = fmt.Errorf("%s %q: %w", id.Kind, text.Cut(id.Key, 64), err)
	}
	return r, err
}

// lockRow reads the row after it has the lock, and so sees the release of whoever had it before.
func lockRow(tx *store.Tx, id ID) (row, error) {
	if _, err := tx.Exec(`SELECT FROM {s}.process_design WHERE kind = $1 AND key = $2 FOR UPDATE`, id.Kind, id.Key); err != nil {
		return row{}, err
	}
	return readRow(tx, id)
}

// stored is a document with the file that it was read from and, in a release, the one that was deployed.
type stored struct {
	Document     string
	Source, File []byte
}

// readDocument reads a release, or for number 0 the draft.
func readDocument(tx *store.Tx, id ID, number int) (*document, error) {
	s, err := pg.Get[stored](tx, `
		SELECT document, source, NULL::bytea AS file FROM {s}.process_design WHERE kind = $1 AND key = $2 AND $3::bigint = 0
		UNION ALL SELECT document, source, file FROM {s}.process_design_release WHERE kind = $1 AND key = $2 AND number = $3`, id.Kind, id.Key, number)
	if err != nil {
		return nil, fmt.Errorf("release %d of %q: %w", number, id.Key, err)
	}
	d, err := decodeDocument(id, []byte(s.Document))
	if err != nil {
		return nil, fmt.Errorf("%q was saved by a newer release, or is damaged: %w", id.Key, err)
	}
	d.source, d.deployed = s.Source, s.File
	return d, nil
}

// insertDraft reports false if the key is taken.
func insertDraft(tx *store.Tx, d *document, process, by string) (bool, error) {
	if n, err := pg.Value[int](tx, `SELECT count(*) FROM {s}.process_design`); err != nil {
		return false, err
	} else if n >= maxDesigns {
		return false, text.Invalid("there are %d flows and tables, which is the limit; delete some drafts", n)
	}
	n, err := tx.Exec(`
		INSERT INTO {s}.process_design (kind, key, process, revision, updated_by, updated_at, summary, document, source)
		VALUES ($1, $2, $3, 1, $4, {now}, $5, $6, nullif($7::bytea, '')) ON CONFLICT (kind, key) DO NOTHING`,
		d.id.Kind, d.id.Key, process, by, string(encode(d.summary())), string(d.encode()), d.source)
	return n > 0, err
}

func updateDraft(tx *store.Tx, d *document, by string) error {
	_, err := tx.Exec(`
		UPDATE {s}.process_design SET revision = revision + 1, updated_by = $3, updated_at = {now}, summary = $4, document = $5, source = nullif($6::bytea, '')
		WHERE kind = $1 AND key = $2`, d.id.Kind, d.id.Key, by, string(encode(d.summary())), string(d.encode()), d.source)
	return err
}

func insertRelease(tx *store.Tx, r row, d *document, file []byte, release Release) error {
	_, err := tx.Exec(`
		INSERT INTO {s}.process_design_release (kind, key, number, process, version, rollback, published_by, published_at, note, changes, summary, document, source, file)
		VALUES ($1, $2, $3, $4, $5, $6, $7, {now}, $8, $9, $10, $11, nullif($12::bytea, ''), $13)`,
		r.Kind, r.Key, r.Number+1, r.Process, release.Version, release.Rollback, release.By, release.Note,
		string(encode(release.Changes)), string(encode(d.summary())), string(d.encode()), d.source, file)
	return err
}

const maxReleases = 200

func readReleases(tx *store.Tx, id ID) ([]Release, error) {
	type raw struct {
		Number, Version   int
		Rollback          bool
		By, Note, Changes string
		At                time.Time
	}
	rows, err := pg.Select[raw](tx, `
		SELECT number, version, rollback, published_by AS by, published_at AS at, note, changes
		FROM {s}.process_design_release WHERE kind = $1 AND key = $2 ORDER BY number DESC LIMIT $3`, id.Kind, id.Key, maxReleases)
	releases := make([]Release, len(rows))
	for i, r := range rows {
		releases[i] = Release{Number: r.Number, Version: r.Version, Rollback: r.Rollback, By: r.By, At: r.At.UTC(), Note: r.Note}
		err = errors.Join(err, json.Unmarshal([]byte(r.Changes), &releases[i].Changes))
	}
	return releases, err
}

// currentVersion returns the version that is in force, whoever deployed it, or 0.
func currentVersion(tx *store.Tx, id ID) (int, error) {
	query := `SELECT version FROM {s}.process_definition WHERE process = $1 ORDER BY activation DESC LIMIT 1`
	if id.Kind == Table {
		query = `SELECT version FROM {s}.process_decision WHERE key = $1 ORDER BY activation DESC LIMIT 1`
	}
	version, err := pg.Value[int](tx, query, id.Key)
	if errors.Is(err, pg.ErrNotFound) {
		return 0, nil
	}
	return version, err
}
