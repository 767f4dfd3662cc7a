package task

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/internal/text"
)

// rootSQL, after an instance's id, completes a subquery for the id of its root.
const rootSQL = `
	UNION ALL
	SELECT (SELECT parent_id FROM {s}.process_instance WHERE id = up.id), up.depth + 1 FROM up WHERE up.id IS NOT NULL
) SELECT id FROM up WHERE id IS NOT NULL ORDER BY depth DESC LIMIT 1)`

// RememberTypes stores the types of variables that are written to an instance, in place of their earlier ones.
func RememberTypes(tx pg.Querier, instanceID string, variables camunda.Variables) error {
	if len(variables) == 0 {
		return nil
	}
	// One order of names, so that two of a family's workers cannot deadlock.
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(variables)), func(name string) bool { return len(name) > text.MaxName })
	types := pg.Texts(names, func(name string) string {
		t, needed := variables[name].TypeToRemember()
		if !needed {
			return "null"
		}
		data, _ := json.Marshal(t) // strings always encode
		return tx.SecretJSON(data) // it may have a file's name
	})
	_, err := tx.Exec(`
		INSERT INTO {s}.process_variable_type AS t (instance_id, name, type)
		SELECT root.id, v.name, v.type::jsonb
		FROM (WITH RECURSIVE up AS (SELECT $1::uuid AS id, 0 AS depth`+rootSQL+` root, unnest($2::text[], $3::text[]) AS v(name, type)
		WHERE v.type <> 'null' OR EXISTS (SELECT FROM {s}.process_variable_type WHERE instance_id = root.id AND name = v.name OFFSET 0)
		ON CONFLICT (instance_id, name) DO UPDATE SET type = excluded.type WHERE t.type <> excluded.type`, instanceID, pg.Strings(names), types)
	return err
}

// RememberedTypes returns the types of each instance's variables.
func RememberedTypes(tx pg.Querier, instanceIDs ...string) (map[string]camunda.Types, error) {
	rows, err := pg.Select[struct {
		ID, Name string
		Type     []byte
	}](tx, `
		SELECT i.id, t.name, t.type FROM unnest($1::uuid[]) AS i(id), LATERAL (
			SELECT name, type FROM {s}.process_variable_type
			WHERE type <> 'null' AND instance_id = (WITH RECURSIVE up AS (SELECT i.id, 0 AS depth`+rootSQL+` OFFSET 0) t`, pg.Strings(instanceIDs))
	all := map[string]camunda.Types{}
	for _, row := range rows {
		var t camunda.Type
		if string(row.Type) == "null" || json.Unmarshal(row.Type, &t) != nil {
			continue // the value's own JSON then gives the type
		}
		if all[row.ID] == nil {
			all[row.ID] = camunda.Types{}
		}
		all[row.ID][row.Name] = t
	}
	return all, err
}

// WorksOn reports whether the account has fetched work of the instance that is still open.
func WorksOn(tx pg.Querier, account, instanceID string) (bool, error) {
	return pg.Value[bool](tx, `SELECT EXISTS (SELECT FROM {s}.process_external_task WHERE instance_id = $1 AND status = 'OPEN' AND account = $2)`, instanceID, account)
}
