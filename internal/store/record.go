package store

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
)

// Record is an instance's documented columns.
type Record struct {
	ID            string
	Process       string
	Version       int
	Key           string
	Generation    int
	Priority      int
	Revision      int64
	Status        machine.Status
	Step          string
	Attempts      int
	LastError     string `db:"last_error"`
	Reason        string
	ParentID      string       `db:"parent_id"`
	SuccessorID   string       `db:"successor_id"`
	Leased        bool         `db:"leased"`
	NextAttemptAt sql.NullTime `db:"next_attempt_at"`
	CreatedAt     time.Time    `db:"created_at"`
	UpdatedAt     time.Time    `db:"updated_at"`
	FinishedAt    sql.NullTime `db:"finished_at"`
	Payload       []byte
}

// RecordColumns selects a Record, but for its payload, from a table named i.
const RecordColumns = `i.id, i.process, i.process_version AS version, i.business_key AS key, i.generation, i.priority, i.version AS revision,
	i.status, i.current_step AS step, i.attempts, coalesce(i.last_error, '') AS last_error, coalesce(i.reason, '') AS reason,
	coalesce(i.parent_id::text, '') AS parent_id, coalesce(i.successor_id::text, '') AS successor_id, i.lease_token IS NOT NULL AS leased,
	i.next_attempt_at, i.created_at, i.updated_at, i.finished_at`

const selectRecords = `SELECT ` + RecordColumns + `, i.payload FROM {s}.process_instance i `

// FinalRecord returns the row as this write left it, if the write finished the
// instance for good and has its payload. That saves a caller who waits a read.
func (w *Write) FinalRecord() (Record, bool) {
	i := w.After
	if !w.Status.Final() || w.Before.Status.Final() || !w.Simple() || i.Payload == nil {
		return Record{}, false
	}
	return Record{
		ID: i.ID, Process: i.Process, Version: i.Number, Key: i.Key, Generation: i.Generation, Priority: i.Priority, Revision: i.Revision,
		Status: w.Status, Reason: w.Reason, ParentID: i.Parent.ID, Payload: slices.Clone(i.Payload),
		CreatedAt: i.CreatedAt.Std(), UpdatedAt: w.Now.Std(), FinishedAt: sql.NullTime{Time: w.Now.Std(), Valid: true},
	}, true
}

// Record returns the instance with this id.
func (tx *Tx) Record(id string) (Record, error) {
	record, err := pg.Get[Record](tx, selectRecords+`WHERE id = $1`, id)
	if err != nil {
		return record, fmt.Errorf("instance %s: %w", id, err)
	}
	return record, nil
}

// Latest returns the latest generation of a business key.
func (tx *Tx) Latest(process, key string) (Record, error) {
	record, err := pg.Get[Record](tx, selectRecords+`WHERE business_key = $2 AND process = $1 ORDER BY generation DESC LIMIT 1`, process, key)
	if errors.Is(err, pg.ErrNotFound) {
		return record, instanceNotFound(process, key)
	}
	return record, err
}

// Awaited is the latest generation of a business key, for a caller who waits for it.
type Awaited struct {
	Record
	// AtRest says that it has finished, or is parked with no cancel or signal on its way.
	AtRest bool
}

// Awaited reads the latest generation of a business key.
func (tx *Tx) Awaited(process, key string) (Awaited, error) {
	record, err := tx.Latest(process, key)
	if err != nil || record.Status != machine.StatusFailed {
		return Awaited{record, record.Status.Final()}, err
	}
	cancelling, err := pg.Value[bool](tx, `
		SELECT EXISTS (SELECT FROM {s}.process_inbox WHERE instance_id = $1 AND delivered_at IS NULL AND kind IN ('cancel', 'terminate', 'signal'))`, record.ID)
	if err != nil {
		return Awaited{}, err
	}
	// The cancel may have been delivered between the two reads, and a damaged row never takes it.
	now, err := tx.Load(record.ID)
	if err != nil {
		return Awaited{}, err
	}
	return Awaited{record, now.Unreadable != nil || !cancelling && now.Status == machine.StatusFailed && now.Revision == record.Revision}, nil
}

// Find returns the latest instance of each process and tenant that has this business key, newest first.
func (tx *Tx) Find(key string) ([]Record, error) {
	return pg.Select[Record](tx, selectRecords+`
		WHERE id = ANY(ARRAY(
			SELECT DISTINCT ON (process, business_key) id FROM {s}.process_instance WHERE `+AnyTenantsKeySQL("$1::text")+` AND split_part(business_key, chr(31), 1) = $1
			ORDER BY process, business_key, generation DESC))
		ORDER BY created_at DESC, id DESC`, key)
}

// AnyTenantsKeySQL finds a key, in any letter case and with any tenant's name after it,
// in an index of lower(business_key). Only a control character sorts before a space.
func AnyTenantsKeySQL(key string) string {
	return fmt.Sprintf(`lower(business_key) ~>=~ lower(%s) AND lower(business_key) ~<~ (lower(%[1]s) || ' ')`, key)
}

func instanceNotFound(process, key string) error {
	return fmt.Errorf("instance %s of process %q: %w", tenant.Quote(key), process, pg.ErrNotFound)
}
