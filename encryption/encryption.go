// Package encryption is how a service gives steptable the keys for its users' data:
//
//	keys, err := encryption.ParseKeys(os.Getenv("STEPTABLE_KEYS"))
//	engine, err := orchestrator.New(db, orchestrator.Config{Keys: keys})
//
// The engine encrypts with AES-256-GCM. docs/security.md says what stays readable, and how to rotate keys.
package encryption

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"
	"unicode"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/text"
)

// ErrKey says that a key is missing or wrong. The message names it. Nothing was changed.
var ErrKey = crypt.ErrKey

// Key is one secret. It prints as its name alone.
type Key struct {
	// Name is stored with all that the key encrypts: up to 64 ASCII letters, digits, dots, dashes and underscores.
	Name string
	// Secret is 32 random bytes.
	Secret []byte `json:"-"`
}

// String returns the name.
func (k Key) String() string { return k.Name }

// GoString returns the name.
func (k Key) GoString() string { return k.Name }

// Keys is a source of keys. To use a KMS, keep the secrets wrapped by it, and unwrap them here.
type Keys interface {
	// Keys returns every key that stored data may need. The first encrypts new data.
	// It is called at first use, then once a minute, and when data names an unknown
	// key. While it fails, the engine goes on with the last answer.
	Keys(ctx context.Context) ([]Key, error)
}

// Local is a fixed list of keys. The first encrypts new data.
type Local []Key

// Keys returns the list.
func (l Local) Keys(context.Context) ([]Key, error) { return slices.Clone(l), nil }

// NewKey returns a key with a random secret.
func NewKey(name string) Key {
	secret := make([]byte, crypt.SecretSize)
	_, _ = rand.Read(secret) // it never fails
	return Key{name, secret}
}

// ParseKeys reads keys written as "name:secret", the secret in base64, with
// commas or white space between them. Its errors never repeat a secret.
func ParseKeys(list string) (Local, error) {
	var keys Local
	var checked []crypt.Key
	for i, item := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		name, encoded, _ := strings.Cut(item, ":")
		secret, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
		if err != nil || encoded == "" {
			return nil, text.Invalid("key %d is not a name, a colon and a secret in base64; make a secret with `openssl rand -base64 32`", i+1)
		}
		keys, checked = append(keys, Key{name, secret}), append(checked, crypt.Key{Name: name, Secret: secret})
	}
	if err := crypt.CheckKeys(checked); err != nil {
		return nil, text.Invalid("%w", err)
	}
	return keys, nil
}
