package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// Instance is a row as the machine and the worker need it. It is a snapshot:
// a write makes a new one.
type Instance struct {
	ID string
	VersionID
	Key        string
	Generation int
	Priority   int
	// Revision is the version column.
	Revision int64
	Status   machine.Status
	// Lease is the holder's token, or "". NextAttempt is then the lease's end.
	Lease       string
	NextAttempt machine.Time
	Parent      Parent
	Successor   string
	Metadata    json.RawMessage
	CreatedAt   machine.Time
	// Payload is nil when it is large and nobody has needed it yet.
	Payload json.RawMessage

	Graph *graph.Graph
	State machine.State
	// Unreadable, if set, is why Graph and State are not.
	Unreadable error
	// Encrypted says that it was stored so.
	Encrypted bool

	stored    []byte
	format    int
	claimedAt machine.Time
}

// Parent says whose child an instance is. ID is "" for a root.
type Parent struct {
	ID        string
	Run, Item int
}

// instanceColumns selects an Instance from a table named i. A large payload is
// left behind, so that a parent is not read whole each time one of its children ends.
const instanceColumns = columnsBeforePayload + `, CASE WHEN ` + smallPayloadSQL + ` THEN i.payload END, ` + columnsAfterPayload

const (
	columnsBeforePayload = `i.id, i.process, i.process_version, i.business_key, i.generation, i.priority, i.version, i.status,
	i.lease_token, i.next_attempt_at, i.parent_id, i.parent_run, i.parent_item, i.successor_id, i.metadata`
	smallPayloadSQL     = `pg_column_size(payload) < 1500 AND pg_column_compression(payload) IS NULL`
	columnsAfterPayload = `i.state, i.state_format, i.claimed_at, i.created_at`
)

// scan reads instanceColumns, and then any more.
func (i *Instance) scan(rows *sql.Rows, more ...any) error {
	var (
		lease, parent, successor sql.NullString
		run, item                sql.NullInt64
		next, claimed, created   sql.NullTime
	)
	err := rows.Scan(append([]any{
		&i.ID, &i.Process, &i.Number, &i.Key, &i.Generation, &i.Priority, &i.Revision, (*string)(&i.Status),
		&lease, &next, &parent, &run, &item, &successor, (*[]byte)(&i.Metadata),
		(*[]byte)(&i.Payload), &i.stored, &i.format, &claimed, &created,
	}, more...)...)
	i.Lease, i.Successor = lease.String, successor.String
	i.Parent = Parent{ID: parent.String, Run: int(run.Int64), Item: int(item.Int64)}
	i.NextAttempt, i.claimedAt, i.CreatedAt = pg.TimeOf(next), pg.TimeOf(claimed), pg.TimeOf(created)
	return err
}

// decode fills in Graph and State, or Unreadable. Its error is the database's.
func (tx *Tx) decode(i *Instance) error {
	if i.format > machine.Format {
		i.Unreadable = fmt.Errorf("state format %d was %w", i.format, graph.ErrNewerFormat)
		return nil
	}
	if i.Unreadable = tx.Store.decrypt(i); i.Unreadable != nil {
		return nil
	}
	v, err := tx.Version(i.VersionID)
	if Unreadable(err) {
		i.Unreadable = err
		return nil
	}
	if err != nil {
		return err
	}
	var state machine.State
	if err = json.Unmarshal(i.stored, &state); err == nil {
		err = state.Check(v.Graph)
	}
	if err != nil {
		i.Unreadable = fmt.Errorf("%w: %w", pg.ErrDamaged, err)
		return nil
	}
	if state.Created(i.CreatedAt); i.claimedAt != 0 {
		state = machine.Claimed(v.Graph, state, i.claimedAt)
	}
	i.Graph, i.State, i.stored = v.Graph, state, nil
	return nil
}

// Instances reads the rows, named i, that the rest of a query selects. Payloads may be left out.
func (tx *Tx) Instances(rest string, args ...any) ([]*Instance, error) {
	all, err := pg.ScanAll(tx, `SELECT `+instanceColumns+` FROM {s}.process_instance i `+rest, args, func(rows *sql.Rows, i **Instance) error {
		*i = new(Instance)
		return (*i).scan(rows)
	})
	for n := 0; err == nil && n < len(all); n++ {
		err = tx.decode(all[n])
	}
	return all, err
}

// Load reads an instance without locking it.
func (tx *Tx) Load(id string) (*Instance, error) {
	i, err := pg.First(tx.Instances(`WHERE id = $1`, id))
	if err != nil {
		return nil, fmt.Errorf("instance %s: %w", id, err)
	}
	return i, nil
}

// WithoutGraph returns a finished instance whose version cannot be read, as one that takes log entries.
func (i *Instance) WithoutGraph() (*Instance, error) {
	ended := *i
	if errors.Is(i.Unreadable, graph.ErrNewerFormat) || errors.Is(i.Unreadable, crypt.ErrKey) || json.Unmarshal(i.stored, &ended.State) != nil || ended.State.End == nil {
		return nil, i.Unreadable
	}
	ended.Graph, ended.Unreadable = &graph.Graph{}, nil
	return &ended, nil
}
