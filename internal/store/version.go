package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
)

// VersionGrace is how long after its last use a version is safe from pruning.
const VersionGrace = 24 * time.Hour

// VersionID names one version of a process.
type VersionID struct {
	Process string `json:"process" db:"process"`
	Number  int    `json:"version" db:"version"`
}

// Version is a stored graph. Only its drawing ever changes, so it is read once.
type Version struct {
	VersionID
	Graph *graph.Graph
}

// Register stores g unless it is stored already, and makes it the version that starts by name use.
func (tx *Tx) Register(g *graph.Graph) (*Version, error) {
	if !tx.Scope().HasProcess(g.Process) {
		return nil, fmt.Errorf("%w: it is not one of your processes", tenant.ErrNotAllowed)
	}
	if g.Limited() {
		if err := tx.Store.NeedsOneSchema("a step's limit"); err != nil {
			return nil, err
		}
	}
	data, fingerprint, err := g.Encode()
	if err != nil {
		return nil, err
	}
	number, err := pg.First(tx.everywhere(func(tx *Tx) ([]int, error) { return tx.register(g, data, fingerprint) }))
	if err != nil {
		return nil, err
	}
	return &Version{VersionID{g.Process, number}, g}, nil
}

func (tx *Tx) register(g *graph.Graph, data []byte, fingerprint string) ([]int, error) {
	err := tx.lockVersions(g.Process)
	if err == nil && g.Drawing != nil {
		fingerprint, err = tx.redraw(g, data, fingerprint)
	}
	if err != nil {
		return nil, err
	}
	return pg.Column[int](tx, `
		INSERT INTO {s}.process_definition (process, version, fingerprint, activation, created_at, used_at, graph)
		SELECT $1, coalesce(max(version), 0) + 1, $2, coalesce(max(activation), 0) + 1, {now}, {now}, $3::text::json
		FROM {s}.process_definition WHERE process = $1
		ON CONFLICT (process, fingerprint) DO UPDATE SET activation = excluded.activation, used_at = excluded.used_at
		RETURNING version`, g.Process, fingerprint, string(data))
}

// InForce returns the current version of g's process if that is g, and otherwise an error.
func (tx *Tx) InForce(g *graph.Graph) (*Version, error) {
	current, err := tx.Current(g.Process)
	if err != nil {
		return nil, err
	}
	_, stored, errStored := current.Graph.WithoutDrawing().Encode()
	_, wanted, errWanted := g.WithoutDrawing().Encode()
	if errStored != nil || errWanted != nil || stored != wanted {
		return nil, ErrDiffers
	}
	return &Version{current.VersionID, g}, nil
}

// redraw gives g's layout to the stored version that differs from g in nothing else,
// and returns that version's fingerprint. If there is none, it returns g's own.
func (tx *Tx) redraw(g *graph.Graph, data []byte, own string) (string, error) {
	_, wanted, err := g.WithoutDrawing().Encode()
	if err != nil {
		return "", err
	}
	stored, err := pg.Select[struct {
		VersionID
		Fingerprint string
	}](tx, `SELECT process, version, fingerprint FROM {s}.process_definition WHERE process = $1 ORDER BY fingerprint = $2 DESC, activation DESC`, g.Process, own)
	if err != nil {
		return "", err
	}
	for _, row := range stored {
		v, err := tx.Version(row.VersionID)
		if Unreadable(err) {
			continue
		} else if err != nil {
			return "", err
		}
		if _, plain, err := v.Graph.WithoutDrawing().Encode(); err != nil || plain != wanted {
			continue
		}
		tx.Store.versions.Store(v.VersionID, &Version{v.VersionID, g})
		_, err = tx.Exec(`UPDATE {s}.process_definition SET graph = $3::text::json WHERE process = $1 AND version = $2`, v.Process, v.Number, string(data))
		return row.Fingerprint, err
	}
	return own, nil
}

func (tx *Tx) lockVersions(process string) error {
	return tx.Lock(tx.Store.Schema + " definition " + process)
}

// Restore marks v's graph as in use, and stores it again if the sweeper has removed it.
// It returns v, or the version that the graph has been registered as since its removal.
func (tx *Tx) Restore(v *Version) (*Version, error) {
	defer tx.Unconfine()()
	n, err := tx.Exec(`UPDATE {s}.process_definition SET used_at = {now} WHERE process = $1 AND version = $2`, v.Process, v.Number)
	if err != nil || n == 1 {
		return v, err
	}
	data, fingerprint, err := v.Graph.Encode()
	if err != nil {
		return nil, err
	}
	if err := tx.lockVersions(v.Process); err != nil {
		return nil, err
	}
	number, err := pg.Value[int](tx, `
		INSERT INTO {s}.process_definition (process, version, fingerprint, activation, created_at, used_at, graph)
		VALUES ($1, $2, $3, 0, {now}, {now}, $4::text::json)
		ON CONFLICT (process, fingerprint) DO UPDATE SET used_at = excluded.used_at
		RETURNING version`, v.Process, v.Number, fingerprint, string(data))
	if err != nil {
		return nil, err
	}
	return &Version{VersionID{v.Process, number}, v.Graph}, nil
}

// Keep is Restore for a caller that needs v under its own number.
func (tx *Tx) Keep(v *Version) error {
	stored, err := tx.Restore(v)
	if err == nil && stored.Number != v.Number {
		return fmt.Errorf("version %d of process %q: %w; it was removed, and its graph is now version %d", v.Number, v.Process, pg.ErrNotFound, stored.Number)
	}
	return err
}

// Version returns a stored version.
func (tx *Tx) Version(id VersionID) (*Version, error) {
	if v, ok := tx.Store.versions.Load(id); ok && tx.Scope().HasProcess(id.Process) {
		return v.(*Version), nil
	}
	data, err := pg.Value[[]byte](tx, `SELECT graph FROM {s}.process_definition WHERE process = $1 AND version = $2`, id.Process, id.Number)
	if err != nil {
		return nil, fmt.Errorf("version %d of process %q: %w", id.Number, id.Process, err)
	}
	g, err := graph.Decode(data)
	if err != nil {
		if !errors.Is(err, graph.ErrNewerFormat) {
			err = fmt.Errorf("%w: %w", pg.ErrDamaged, err)
		}
		return nil, fmt.Errorf("version %d of process %q: %w", id.Number, id.Process, err)
	}
	v, _ := tx.Store.versions.LoadOrStore(id, &Version{id, g})
	return v.(*Version), nil
}

// Unreadable reports whether err is about one stored row rather than the database.
func Unreadable(err error) bool {
	return errors.Is(err, pg.ErrDamaged) || errors.Is(err, graph.ErrNewerFormat) || errors.Is(err, pg.ErrNotFound) || errors.Is(err, crypt.ErrKey)
}

// Current returns the version that was registered or deployed last.
func (tx *Tx) Current(process string) (*Version, error) {
	number, err := pg.Value[int](tx, `SELECT version FROM {s}.process_definition WHERE process = $1 ORDER BY activation DESC LIMIT 1`, process)
	if errors.Is(err, pg.ErrNotFound) {
		return nil, fmt.Errorf("process %q: %w; check its name, and register or deploy it first", process, err)
	}
	if err != nil {
		return nil, err
	}
	return tx.Version(VersionID{process, number})
}

// VersionIDs lists every stored version.
func (tx *Tx) VersionIDs() ([]VersionID, error) {
	return pg.Select[VersionID](tx, `SELECT process, version FROM {s}.process_definition ORDER BY process, version`)
}

// CountLive counts the unfinished instances of a version.
func (tx *Tx) CountLive(id VersionID) (int, error) {
	return pg.Value[int](tx, `
		SELECT count(*) FROM {s}.process_instance
		WHERE finished_at IS NULL AND status IN ('PAUSED', 'FAILED', 'COMPENSATING', 'RUNNING', 'WAITING')
		  AND process = $1 AND process_version = $2`, id.Process, id.Number)
}

// AnyVersion reports whether test holds for the current version of a process, or for another that is stored.
func (tx *Tx) AnyVersion(process string, test func(*graph.Graph) bool) (bool, error) {
	current, err := tx.Current(process)
	if err != nil || test(current.Graph) {
		return err == nil, err
	}
	numbers, err := pg.Column[int](tx, `SELECT version FROM {s}.process_definition WHERE process = $1 ORDER BY version DESC`, process)
	for _, number := range numbers {
		if v, err := tx.Version(VersionID{process, number}); err == nil && test(v.Graph) || err != nil && !Unreadable(err) {
			return err == nil, err
		}
	}
	return false, err
}
