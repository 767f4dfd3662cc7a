package store

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"

	"github.com/steptable/steptable/internal/pg"
)

// digestMark begins a digest. No name, label or JSON begins with a control character.
const digestMark = "\x02"

// IsPlainSQL is true of a column that holds a value and not its digest.
func IsPlainSQL(column string) string { return `NOT starts_with(` + column + `, chr(2))` }

// Digester turns a value into what an index holds for it.
type Digester struct{ secret []byte }

// Digest is the value itself or, under encryption, a keyed hash of it. It does not
// change when keys rotate: it has a secret of its own, which they encrypt.
func (d Digester) Digest(value string) string {
	if d.secret == nil {
		return value
	}
	mac := hmac.New(sha256.New, d.secret)
	mac.Write([]byte(value))
	return digestMark + base64.RawStdEncoding.EncodeToString(mac.Sum(nil)[:18])
}

// Spellings is all that an index may hold for a value: rows from before encryption have the value itself.
func (d Digester) Spellings(value string) []string {
	if d.secret == nil {
		return []string{value}
	}
	return []string{d.Digest(value), value}
}

// Digester returns the schema's digester. Without keys it costs no statement.
func (tx *Tx) Digester() (Digester, error) {
	if !tx.Encrypts() {
		return Digester{}, nil
	}
	if known := tx.Store.digester.Load(); known != nil {
		return *known, nil
	}
	defer tx.Unconfine()()
	type row struct {
		Secret []byte
		// Committed is false for a row of this transaction's, which may yet roll back.
		Committed bool
	}
	const read = `SELECT secret, created_by IS DISTINCT FROM pg_current_xact_id_if_assigned() AS committed FROM {s}.process_key WHERE name = 'digest'`
	stored, err := pg.Get[row](tx, read)
	if errors.Is(err, pg.ErrNotFound) {
		if tx.ReadOnly() {
			return Digester{}, nil // no digest has been stored yet
		}
		if _, err = tx.Exec(`INSERT INTO {s}.process_key (name, secret) VALUES ('digest', $1) ON CONFLICT (name) DO NOTHING`, tx.SecretText(rand.Text()+rand.Text())); err == nil {
			stored, err = pg.Get[row](tx, read)
		}
	}
	if err != nil {
		return Digester{}, err
	}
	d := Digester{stored.Secret}
	if stored.Committed {
		tx.Store.digester.Store(&d)
	}
	return d, nil
}
