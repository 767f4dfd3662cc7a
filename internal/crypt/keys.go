package crypt

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// SecretSize is the length of a key's secret.
	SecretSize = 32
	saltSize   = 12
	// refreshAfter is how long the host's keys are used before it is asked again.
	refreshAfter = time.Minute
	// retryAfter is the least time between two questions to the host.
	retryAfter  = time.Second
	loadTimeout = 5 * time.Second
	// maxDerived bounds the derived keys that are kept for reading.
	maxDerived = 4096
)

// Key is one of the host's keys.
type Key struct {
	Name   string
	Secret []byte
}

var keyName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)

// CheckKeys refuses a list that cannot be used.
func CheckKeys(keys []Key) error {
	if len(keys) == 0 {
		return errors.New("there are no keys; give at least one")
	}
	for i, k := range keys {
		switch {
		case !keyName.MatchString(k.Name):
			return fmt.Errorf("the name of key %d must be 1 to 64 letters, digits, dots, dashes or underscores", i+1)
		case len(k.Secret) != SecretSize:
			return fmt.Errorf("the secret of key %d has %d bytes, not %d; make one with `openssl rand -base64 32`", i+1, len(k.Secret), SecretSize)
		case slices.ContainsFunc(keys[:i], func(other Key) bool { return other.Name == k.Name }):
			return fmt.Errorf("two keys are named %q; give each secret a name of its own", k.Name)
		}
	}
	return nil
}

// Cipher encrypts and decrypts with the host's keys. A nil Cipher has none, and stores data as it is.
type Cipher struct {
	load func(context.Context) ([]Key, error)
	ring atomic.Pointer[keyring]

	mu      sync.Mutex
	askedAt time.Time
	failure error
}

// New returns a cipher for a source of keys, or nil for none. It does not call the source.
func New[K ~struct {
	Name   string
	Secret []byte `json:"-"`
}](source interface {
	Keys(context.Context) ([]K, error)
}) *Cipher {
	if source == nil {
		return nil
	}
	return &Cipher{load: func(ctx context.Context) ([]Key, error) {
		given, err := source.Keys(ctx)
		keys := make([]Key, len(given))
		for i, k := range given {
			keys[i] = Key(k)
			keys[i].Secret = slices.Clone(keys[i].Secret)
		}
		return keys, err
	}}
}

// keyring is one answer of the host's.
type keyring struct {
	keys []Key
	// staleAt is in nanoseconds since 1970.
	staleAt atomic.Int64
	writer  atomic.Pointer[writer]

	mu      sync.RWMutex
	derived map[derivedID]cipher.AEAD
}

type derivedID struct {
	name string
	salt [saltSize]byte
}

// writer is a key derived from the host's first with a random salt. GCM's random
// nonces are safe for 2^32 messages, which a busy engine would reach in a day, so
// each replica has its own, and replaces it long before.
type writer struct {
	cipher.AEAD
	derivedID
	uses atomic.Int64
}

const maxUses = 1 << 30

func derive(secret []byte, salt [saltSize]byte) cipher.AEAD {
	// These fail only for sizes other than the ones here.
	key, _ := hkdf.Key(sha256.New, secret, salt[:], "steptable data", SecretSize)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (r *keyring) nextWriter() *writer {
	if w := r.writer.Load(); w != nil && w.uses.Add(1) < maxUses {
		return w
	}
	w := &writer{derivedID: derivedID{name: r.keys[0].Name}}
	_, _ = rand.Read(w.salt[:]) // it never fails
	w.AEAD = derive(r.keys[0].Secret, w.salt)
	r.writer.Store(w)
	return w
}

// reader returns nil if there is no key of that name.
func (r *keyring) reader(id derivedID) cipher.AEAD {
	r.mu.RLock()
	aead := r.derived[id]
	r.mu.RUnlock()
	if aead != nil {
		return aead
	}
	at := slices.IndexFunc(r.keys, func(k Key) bool { return k.Name == id.name })
	if at < 0 {
		return nil
	}
	aead = derive(r.keys[at].Secret, id.salt)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.derived) >= maxDerived {
		clear(r.derived)
	}
	r.derived[id] = aead
	return aead
}

// keyring returns the keys. A busy replica renews them in the background. One that has
// been idle waits for the host, or it might encrypt with a key that has been retired since.
func (c *Cipher) keyring() (*keyring, error) {
	r := c.ring.Load()
	if r == nil {
		return c.ask(retryAfter)
	}
	now, stale := time.Now(), r.staleAt.Load()
	switch late := time.Duration(now.UnixNano() - stale); {
	case late > refreshAfter/2:
		r, _ = c.ask(retryAfter) // the last keys stay in use if this fails
	case late > 0 && r.staleAt.CompareAndSwap(stale, now.Add(refreshAfter).UnixNano()):
		go func() { _, _ = c.ask(retryAfter) }()
	}
	return r, nil
}

// Refresh asks the host for its keys now.
func (c *Cipher) Refresh() error {
	_, err := c.ask(0)
	return err
}

// ask calls the host, unless that was done within the given time.
func (c *Cipher) ask(unlessWithin time.Duration) (*keyring, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.askedAt.IsZero() || time.Since(c.askedAt) >= unlessWithin {
		keys, err := c.call()
		if err == nil {
			err = CheckKeys(keys)
		}
		c.askedAt, c.failure = time.Now(), nil
		if err != nil {
			c.failure = fmt.Errorf("%w: Config.Keys failed: %w", ErrKey, err)
			if last := c.ring.Load(); last != nil {
				last.staleAt.Store(c.askedAt.Add(refreshAfter).UnixNano())
			}
		} else {
			r := &keyring{keys: keys, derived: map[derivedID]cipher.AEAD{}}
			r.staleAt.Store(c.askedAt.Add(refreshAfter).UnixNano())
			c.ring.Store(r)
		}
	}
	return c.ring.Load(), c.failure
}

func (c *Cipher) call() (keys []Key, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
	defer cancel()
	return c.load(ctx)
}
