// Package crypt encrypts the values that hold users' data, with AES-256-GCM.
//
// An encrypted value says so itself, so plain values and those of several keys can
// share a column. These forms are a stored format:
//
//	text      \x01enc:NAME:BASE64, where BASE64 is a salt, a nonce, the ciphertext and its tag
//	document  that text as a JSON string
//	outlined  {"$": that string, ...}, with the fields that SQL needs in the clear
//	start     [{"path": "", "value": that string}], the change that SQL builds around a first payload
//
// A plain value that would pass for one of these is stored with no NAME, and BASE64 is then the value itself.
package crypt

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// ErrKey says that a key is missing or wrong.
var ErrKey = errors.New("an encryption key is missing or wrong")

const (
	textMark     = "\x01enc:"
	documentMark = `"\u0001enc:`
	// jsonb puts the shortest key first, and a space after its colon.
	outlineMark = `{"$":`
	startMark   = `[{"path": "", "value": `
)

var encoding = base64.RawStdEncoding

// Ready returns an error unless c can encrypt, or is nil.
func (c *Cipher) Ready() error {
	if c == nil {
		return nil
	}
	_, err := c.keyring()
	return err
}

// KeyName returns the name of the key that encrypts new data.
func (c *Cipher) KeyName() (string, error) {
	r, err := c.keyring()
	if err != nil {
		return "", err
	}
	return r.keys[0].Name, nil
}

// appendSealed appends mark, NAME and BASE64, with room for more bytes after them.
func (c *Cipher) appendSealed(mark string, plain []byte, more int) ([]byte, error) {
	name, sealed := "", plain
	if c != nil {
		r, err := c.keyring()
		if err != nil {
			return nil, err
		}
		w := r.nextWriter()
		name, sealed = w.name, w.Seal(append(make([]byte, 0, saltSize+w.Overhead()+len(plain)), w.salt[:]...), nil, plain, nil)
	}
	out := make([]byte, 0, len(mark)+len(name)+1+encoding.EncodedLen(len(sealed))+more)
	return encoding.AppendEncode(append(append(append(out, mark...), name...), ':'), sealed), nil
}

// EncryptText returns s as it is stored. "" stays "".
func (c *Cipher) EncryptText(s string) (string, error) {
	if s == "" || c == nil && !strings.HasPrefix(s, textMark) {
		return s, nil
	}
	sealed, err := c.appendSealed(textMark, []byte(s), 0)
	return string(sealed), err
}

// EncryptJSON returns a document as it is stored. No bytes stay none.
func (c *Cipher) EncryptJSON(doc []byte) ([]byte, error) {
	if len(doc) == 0 || c == nil && !resemblesEncrypted(doc) {
		return doc, nil
	}
	sealed, err := c.appendSealed(documentMark, doc, 1)
	return append(sealed, '"'), err
}

// anyDocumentMark is documentMark in each spelling that jsonb would rewrite to it.
var anyDocumentMark = regexp.MustCompile(`"\\u0001(e|\\u0065)(n|\\u006[eE])(c|\\u0063)(:|\\u003[aA])`)

// resemblesEncrypted looks at all of a document, because jsonb reorders keys.
func resemblesEncrypted(doc []byte) bool {
	return bytes.Contains(doc, []byte(`\u0001`)) && anyDocumentMark.Match(doc)
}

// EncryptOutlined is EncryptJSON, with the fields of the JSON object outline left readable beside it.
func (c *Cipher) EncryptOutlined(doc, outline []byte) ([]byte, error) {
	if c == nil || len(outline) <= len("{}") {
		return c.EncryptJSON(doc)
	}
	sealed, err := c.appendSealed(outlineMark+documentMark, doc, 1+len(outline))
	return append(append(sealed, '"', ','), outline[1:]...), err
}

// sealedPart returns the NAME and BASE64 of a stored value, or nil if it is plain.
func sealedPart(stored []byte) []byte {
	if rest, ok := bytes.CutPrefix(stored, []byte(textMark)); ok {
		return rest
	}
	if rest, ok := bytes.CutPrefix(stored, []byte(outlineMark)); ok {
		stored = bytes.TrimPrefix(rest, []byte(" "))
	}
	rest, ok := bytes.CutPrefix(bytes.TrimPrefix(stored, []byte(startMark)), []byte(documentMark))
	if !ok {
		return nil
	}
	rest, _, _ = bytes.Cut(rest, []byte(`"`))
	return rest
}

// IsEncrypted reports whether a stored value is in one of those forms.
func IsEncrypted(stored []byte) bool { return sealedPart(stored) != nil }

// IsEncryptedText is IsEncrypted for a text.
func IsEncryptedText(stored string) bool { return strings.HasPrefix(stored, textMark) }

// Decrypt returns what a stored value of any form, or a plain one, stands for.
func (c *Cipher) Decrypt(stored []byte) ([]byte, error) {
	part := sealedPart(stored)
	if part == nil {
		return stored, nil
	}
	plain, err := c.open(part)
	if err == nil && stored[0] == startMark[0] {
		plain = slices.Concat([]byte(startMark), plain, []byte("}]"))
	}
	return plain, err
}

func (c *Cipher) open(part []byte) ([]byte, error) {
	name, encoded, _ := bytes.Cut(part, []byte(":"))
	sealed, err := encoding.AppendDecode(nil, encoded)
	id := derivedID{name: string(name)}
	switch {
	case err == nil && id.name == "":
		return sealed, nil
	case err != nil || len(sealed) < saltSize || !keyName.MatchString(id.name):
		return nil, fmt.Errorf("%w: the encrypted data has been altered; restore its row", ErrKey)
	case c == nil:
		return nil, fmt.Errorf("%w: the data is encrypted with key %q, and this program has no keys; set Config.Keys, or STEPTABLE_KEYS for the command line", ErrKey, id.name)
	}
	copy(id.salt[:], sealed)
	r, err := c.keyring()
	if err != nil {
		return nil, err
	}
	aead := r.reader(id)
	if aead == nil { // another replica may have learnt of a new key first
		if r, err = c.ask(retryAfter); err != nil {
			return nil, err
		}
		if aead = r.reader(id); aead == nil {
			return nil, fmt.Errorf("%w: the data is encrypted with key %q, which is not among this program's keys; add it", ErrKey, id.name)
		}
	}
	plain, err := aead.Open(nil, nil, sealed[saltSize:], nil)
	if err != nil {
		return nil, fmt.Errorf("%w: this program's key %q is not the one that encrypted the data, or the data has been altered; check the key's secret", ErrKey, id.name)
	}
	return plain, nil
}

// KeyNameSQL is the name of the key that a column's value is encrypted with, or NULL or "" if it is plain.
func KeyNameSQL(column string, isText bool) string {
	if isText {
		return `substring(left(` + column + `, 80) from '^' || chr(1) || 'enc:([^:]*):')`
	}
	// chr(92) is a backslash, whatever standard_conforming_strings is.
	return `substring(left(` + column + `::text, 110) from '^(?:[{]"[$]": ?|[[][{]"path": "", "value": )?"' || repeat(chr(92), 2) || 'u0001enc:([^:]*):')`
}
