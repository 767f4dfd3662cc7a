package privacy

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
	"github.com/steptable/steptable/internal/tables"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// One transaction deletes up to batchInstances instances, or batchRows rows of other tables.
const (
	batchInstances = 200
	batchRows      = 5000
)

// remnant is an instance that mark has emptied.
type remnant struct {
	Subject
	ID         string
	Generation int
}

// keptOfRemnant is what its erasure leaves of each table, for the instance in $1.
var keptOfRemnant = map[string]string{
	"process_erasure":  "true",
	"process_step_log": "outcome = '" + LogErased + "'",
	"process_event":    "seq = (SELECT max(seq) FROM {s}.process_step_log WHERE instance_id = ANY($1::uuid[]))",
}

// Finish completes the erasures that have been marked. Several may run at once.
func Finish(ctx context.Context, s *store.Store) error {
	for {
		remnants, err := store.InTx(ctx, s, pg.Write, func(tx *store.Tx) ([]remnant, error) {
			return pg.Select[remnant](tx, `
				SELECT e.instance_id AS id, i.* FROM {s}.process_erasure e,
				LATERAL (SELECT process, business_key AS key, generation FROM {s}.process_instance WHERE id = e.instance_id OFFSET 0) i
				WHERE NOT complete LIMIT $1`, batchInstances)
		})
		if err != nil || len(remnants) == 0 {
			return err
		}
		for _, r := range remnants {
			if err := r.clear(ctx, s); err != nil {
				return err
			}
		}
		err = store.Do(ctx, s, pg.Idempotent, func(tx *store.Tx) error {
			if err := dropFindings(tx, remnants); err != nil {
				return err
			}
			_, err := tx.Exec(`UPDATE {s}.process_erasure SET complete = true WHERE instance_id = ANY($1::uuid[])`, pg.Texts(remnants, func(r remnant) string { return r.ID }))
			return err
		})
		if err != nil {
			return err
		}
	}
}

func (r remnant) clear(ctx context.Context, s *store.Store) error {
	if err := deleteChildren(ctx, s, []string{r.ID}); err != nil {
		return err
	}
	err := deleteTrees(ctx, s, `SELECT id FROM {s}.process_instance WHERE business_key = $1 AND process = $2 AND generation < $3 LIMIT $4`, r.Key, r.Process, r.Generation, batchInstances)
	if err != nil {
		return err
	}
	return deleteParts(ctx, s, []string{r.ID}, keptOfRemnant)
}

func deleteChildren(ctx context.Context, s *store.Store, parents []string) error {
	return deleteTrees(ctx, s, `SELECT id FROM {s}.process_instance WHERE parent_id = ANY($1::uuid[]) LIMIT $2`, pg.Strings(parents), batchInstances)
}

// deleteTrees deletes what a query finds until it finds nothing. Children go
// before their parent, so that after an interruption the rest can still be found.
func deleteTrees(ctx context.Context, s *store.Store, query string, args ...any) error {
	for {
		ids, err := store.InTx(ctx, s, pg.Write, func(tx *store.Tx) ([]string, error) { return pg.Column[string](tx, query, args...) })
		if err != nil || len(ids) == 0 {
			return err
		}
		if err := deleteChildren(ctx, s, ids); err != nil {
			return err
		}
		if err := deleteParts(ctx, s, ids, nil); err != nil {
			return err
		}
		if err := store.Do(ctx, s, pg.Idempotent, func(tx *store.Tx) error {
			_, err := tx.Exec(`DELETE FROM {s}.process_instance WHERE id = ANY($1::uuid[])`, pg.Strings(ids))
			return err
		}); err != nil {
			return err
		}
	}
}

// deleteParts deletes the instances' rows in every other table, but for those that kept has a condition for.
func deleteParts(ctx context.Context, s *store.Store, ids []string, kept map[string]string) error {
	statements := []string{lateSignalsSQL}
	for _, t := range tables.All {
		if t.Owner != tables.Instance {
			continue
		}
		conditions := t.Indexed
		if conditions == nil {
			conditions = []string{"true"}
		}
		for _, condition := range conditions {
			if kept[t.Name] != "" {
				condition += " AND NOT (" + kept[t.Name] + ")"
			}
			const own = "instance_id = ANY($1::uuid[])"
			statements = append(statements, "DELETE FROM {s}."+t.Name+" WHERE "+own+" AND "+condition+
				" AND ctid = ANY(ARRAY(SELECT ctid FROM {s}."+t.Name+" WHERE "+own+" AND "+condition+" LIMIT $2))")
		}
	}
	for len(statements) > 0 {
		left, err := store.InTx(ctx, s, pg.Idempotent, func(tx *store.Tx) ([]string, error) { return deleteSome(tx, statements, ids) })
		if err != nil {
			return err
		}
		statements = left
	}
	return nil
}

// deleteSome runs statements until they have deleted batchRows, and returns those that may have more.
func deleteSome(tx *store.Tx, statements, ids []string) ([]string, error) {
	room := int64(batchRows)
	for i, statement := range statements {
		n, err := tx.Exec(statement, pg.Strings(ids), room)
		if room -= n; err != nil || room <= 0 {
			return statements[i:], err
		}
	}
	return nil, nil
}

// finding is what dropFindings needs to know of a sweeper.Finding.
type finding struct {
	BusinessKey string `json:"business_key"`
	Tenant      string `json:"tenant"`
}

// isOf allows for a child's key, which begins with its root's.
func (f finding) isOf(r remnant) bool {
	key := tenant.Plain(r.Key)
	return f.Tenant == tenant.Of(r.Key) && (f.BusinessKey == key || strings.HasPrefix(f.BusinessKey, text.Cut(key, 200)+"~"))
}

// dropFindings takes out of the sweeper's reports what they say about the erased, which may quote their errors.
func dropFindings(tx *store.Tx, erased []remnant) error {
	rows, err := pg.Select[struct {
		ID     int64
		Report []byte
	}](tx, `SELECT id, report FROM {s}.process_sweep ORDER BY id FOR UPDATE`)
	if err != nil {
		return err
	}
	for _, row := range rows {
		var report map[string]json.RawMessage
		var findings []json.RawMessage
		if errors.Join(json.Unmarshal(row.Report, &report), json.Unmarshal(report["findings"], &findings)) != nil {
			continue // it has none
		}
		kept := slices.DeleteFunc(slices.Clone(findings), func(data json.RawMessage) bool {
			var f finding
			return json.Unmarshal(data, &f) == nil && slices.ContainsFunc(erased, f.isOf)
		})
		if len(kept) == len(findings) {
			continue
		}
		report["findings"], _ = json.Marshal(kept) // both were read as JSON
		data, _ := json.Marshal(report)
		if _, err := tx.Exec(`UPDATE {s}.process_sweep SET report = $2::text::jsonb WHERE id = $1`, row.ID, sweep.SecretReport(tx, data)); err != nil {
			return err
		}
	}
	return nil
}
