package store

import (
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/pg"
)

// keyCheckLasts is how long a store without keys trusts what it saw.
const keyCheckLasts = time.Minute

// keyCheck is the name of the key that the schema was found encrypted with, or "".
type keyCheck struct {
	name string
	at   time.Time
}

// CheckKeys keeps a program without keys from storing users' data in the clear in an encrypted schema.
func (tx *Tx) CheckKeys() error {
	name, err := tx.missingKey()
	if name != "" {
		return fmt.Errorf("%w: schema %s is encrypted with key %q, and this program has no keys, so it would store data in the clear; set Config.Keys, or STEPTABLE_KEYS for the command line",
			crypt.ErrKey, tx.Store.Schema, name)
	}
	return err
}

// missingKey goes by the oldest instance. That is encrypted if the schema began with keys or
// has been rewritten, and mostly not yet while the keys are being rolled out to its replicas.
func (tx *Tx) missingKey() (string, error) {
	if tx.Encrypts() {
		return "", nil
	}
	if last := tx.Store.keyCheck.Load(); last != nil && time.Since(last.at) < keyCheckLasts {
		return last.name, nil
	}
	defer tx.Unconfine()()
	name, err := pg.Value[string](tx, `
		SELECT coalesce((SELECT `+crypt.KeyNameSQL("state", false)+` FROM {s}.process_instance ORDER BY id LIMIT 1), '')`)
	if err == nil {
		tx.Store.keyCheck.Store(&keyCheck{name, time.Now()})
	}
	return name, err
}
