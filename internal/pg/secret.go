package pg

import (
	"cmp"
	"database/sql"
	"reflect"
	"sync"

	"github.com/steptable/steptable/internal/crypt"
)

// Secrets is how users' data passes to SQL and back. Select and Column decrypt by
// themselves. After a Secret method has failed, for want of a key, the transaction
// runs no more statements, so the method's result can go straight into one.
type Secrets interface {
	Encrypts() bool
	SecretJSON(doc []byte) string
	SecretText(s string) string
	Scan(rows *sql.Rows, targets ...any) error
	Decrypt(targets ...any) error
}

// Encrypts reports whether new data is encrypted.
func (tx *Tx) Encrypts() bool { return tx.db.Cipher != nil }

// SecretJSON returns a document as it is stored, or "" for no bytes.
func (tx *Tx) SecretJSON(doc []byte) string { return string(tx.SecretBytes(doc)) }

// SecretBytes is SecretJSON without the copy.
func (tx *Tx) SecretBytes(doc []byte) []byte {
	stored, err := tx.db.Cipher.EncryptJSON(doc)
	tx.refusal = cmp.Or(tx.refusal, err)
	return stored
}

// SecretOutlined is SecretJSON for a document of which SQL reads the fields of the JSON object outline.
func (tx *Tx) SecretOutlined(doc []byte, outline func() []byte) string {
	if !tx.Encrypts() {
		return tx.SecretJSON(doc)
	}
	stored, err := tx.db.Cipher.EncryptOutlined(doc, outline())
	tx.refusal = cmp.Or(tx.refusal, err)
	return string(stored)
}

// SecretText returns a text as it is stored. "" stays "".
func (tx *Tx) SecretText(s string) string {
	stored, err := tx.db.Cipher.EncryptText(s)
	tx.refusal = cmp.Or(tx.refusal, err)
	return stored
}

// Scan is rows.Scan, and decrypts what it reads.
func (tx *Tx) Scan(rows *sql.Rows, targets ...any) error {
	if err := rows.Scan(targets...); err != nil {
		return err
	}
	return tx.Decrypt(targets...)
}

// Undecrypted is a field of a row that takes the error of a value that cannot be
// decrypted, which is left empty. Without it, that error fails the whole read.
type Undecrypted struct{ Err error }

// Decrypt decrypts in place the strings and bytes that targets point to, within structs and slices too.
func (tx *Tx) Decrypt(targets ...any) error {
	for _, target := range targets {
		if err := tx.decrypt(reflect.ValueOf(target)); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) decrypt(v reflect.Value) (err error) {
	switch v.Kind() {
	case reflect.String:
		if crypt.IsEncryptedText(v.String()) {
			var plain []byte
			// What only reads cannot write the stand-in back, and a list stays useful without the key.
			if plain, err = tx.db.Cipher.Decrypt([]byte(v.String())); err != nil && tx.readOnly {
				plain, err = []byte("(encrypted)"), nil
			}
			v.SetString(string(plain))
		}
	case reflect.Pointer:
		if !v.IsNil() {
			return tx.decrypt(v.Elem())
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() != reflect.Uint8 {
			for i := 0; i < v.Len() && err == nil; i++ {
				err = tx.decrypt(v.Index(i))
			}
		} else if crypt.IsEncrypted(v.Bytes()) {
			var plain []byte
			plain, err = tx.db.Cipher.Decrypt(v.Bytes())
			v.SetBytes(plain)
		}
	case reflect.Struct:
		layout := layoutOf(v.Type())
		for _, i := range layout.fields {
			err = cmp.Or(err, tx.decrypt(v.Field(i)))
		}
		if err != nil && layout.undecrypted >= 0 {
			v.Field(layout.undecrypted).Set(reflect.ValueOf(Undecrypted{err}))
			return nil
		}
	}
	return err
}

// layout is the fields of a row's struct that may hold something encrypted.
type layout struct {
	fields      []int
	undecrypted int
}

var layouts sync.Map // reflect.Type → *layout

func layoutOf(t reflect.Type) *layout {
	if known, ok := layouts.Load(t); ok {
		return known.(*layout)
	}
	l := &layout{undecrypted: -1}
	for i := range t.NumField() {
		switch f := t.Field(i); {
		case f.Type == reflect.TypeFor[Undecrypted]():
			l.undecrypted = i
		case !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct):
		case f.Type.Kind() == reflect.String, f.Type.Kind() == reflect.Slice, f.Type.Kind() == reflect.Struct, f.Type.Kind() == reflect.Pointer:
			l.fields = append(l.fields, i)
		}
	}
	layouts.Store(t, l)
	return l
}
