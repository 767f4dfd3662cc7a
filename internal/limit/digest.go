package limit

import (
	"encoding/json"
	"slices"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// digested returns needs with their keys, which come from payloads, as they are stored.
func digested(tx *store.Tx, needs []Need) ([]Need, error) {
	if !tx.Encrypts() || !slices.ContainsFunc(needs, func(n Need) bool { return n.Key != "" }) {
		return needs, nil
	}
	digester, err := tx.Digester()
	needs = slices.Clone(needs)
	for i, need := range needs {
		if need.Key != "" {
			needs[i].Key = digester.Digest(need.Key)
		}
	}
	return needs, err
}

// DigestSome digests some keys from before encryption. A gate moves whole, so that no queue is left without its holders.
func DigestSome(tx *store.Tx) (rows int, _ error) {
	if err := lockLimits(tx); err != nil {
		return 0, err
	}
	gates, err := pg.Select[Gate](tx, `SELECT name, key, per FROM {s}.process_permit WHERE key <> '' AND `+store.IsPlainSQL("key")+` LIMIT 5000`)
	if err != nil || len(gates) == 0 {
		return 0, err
	}
	digester, err := tx.Digester()
	if err != nil {
		return 0, err
	}
	n, err := tx.Exec(`
		UPDATE {s}.process_permit SET key = $2::text::jsonb ->> key WHERE id = ANY(ARRAY(SELECT id FROM {s}.process_permit WHERE key = ANY($1::text[])))`,
		pg.Texts(gates, func(g Gate) string { return g.Key }), digestsOf(digester, gates))
	return int(n), err
}

func digestsOf(digester store.Digester, gates []Gate) string {
	digests := map[string]string{}
	for _, g := range gates {
		digests[g.Key] = digester.Digest(g.Key)
	}
	data, _ := json.Marshal(digests) // strings always encode
	return string(data)
}

// lockLimits makes the changes to a schema's permits run one at a time.
func lockLimits(tx *store.Tx) error {
	err := tx.Lock("steptable limits " + tx.Store.Schema)
	return err
}
