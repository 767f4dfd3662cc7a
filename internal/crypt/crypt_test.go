package crypt_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/dev/enginetest"
)

func cipherOf(keys ...encryption.Key) *crypt.Cipher {
	return crypt.New(encryption.Keys(encryption.Local(keys)))
}

func TestEveryFormComesBackAndHidesItsValue(t *testing.T) {
	c := cipherOf(encryption.NewKey("k1"))
	const doc = `{"email":"ana@example.com"}`
	asText, err := c.EncryptText(doc)
	enginetest.Check(t, err)
	asDocument, err := c.EncryptJSON([]byte(doc))
	enginetest.Check(t, err)
	outlined, err := c.EncryptOutlined([]byte(doc), []byte(`{"seq":3}`))
	enginetest.Check(t, err)
	enginetest.Mentions(t, string(outlined), `"seq":3`)
	asJSONB := bytes.Replace(outlined, []byte(`"$":`), []byte(`"$": `), 1)
	for _, stored := range [][]byte{[]byte(asText), asDocument, outlined, asJSONB} {
		enginetest.Equal(t, "readable", strings.Contains(string(stored), "ana@"), false)
		plain, err := c.Decrypt(stored)
		enginetest.Check(t, err)
		enginetest.Equal(t, "the result", string(plain), doc)
	}
	again, err := c.EncryptJSON([]byte(doc))
	enginetest.Check(t, err)
	enginetest.Equal(t, "encrypted alike", bytes.Equal(asDocument, again), false)
}

func TestAMissingWrongOrAlteredKeyIsNamed(t *testing.T) {
	right := cipherOf(encryption.NewKey("k1"))
	stored, err := right.EncryptJSON([]byte(`42`))
	enginetest.Check(t, err)
	for want, c := range map[string]*crypt.Cipher{
		"has no keys": nil, "not among": cipherOf(encryption.NewKey("k2")), "not the one": cipherOf(encryption.NewKey("k1")),
	} {
		_, err := c.Decrypt(stored)
		enginetest.ErrorIs(t, err, crypt.ErrKey)
		enginetest.Mentions(t, err.Error(), want)
		enginetest.Mentions(t, err.Error(), `"k1"`)
	}
	for end := len(`"\u0001enc:k`); end < len(stored)-2; end++ {
		_, err := right.Decrypt(stored[:end])
		enginetest.ErrorIs(t, err, crypt.ErrKey)
	}
}

func TestPastedCiphertextStaysAsItWasPasted(t *testing.T) {
	keyed := cipherOf(encryption.NewKey("k1"))
	document, err := keyed.EncryptJSON([]byte(`"secret"`))
	enginetest.Check(t, err)
	text, err := keyed.EncryptText("secret")
	enginetest.Check(t, err)
	for _, writer := range []*crypt.Cipher{nil, keyed} {
		for _, pasted := range []string{string(document), `{"b":1,"$":` + string(document) + `}`} {
			stored, err := writer.EncryptJSON([]byte(pasted))
			enginetest.Check(t, err)
			enginetest.Equal(t, "stored as pasted", pasted == string(stored), false)
			read, err := keyed.Decrypt(stored)
			enginetest.Check(t, err)
			enginetest.Equal(t, "the result", string(read), pasted)
		}
		stored, err := writer.EncryptText(text)
		enginetest.Check(t, err)
		read, err := keyed.Decrypt([]byte(stored))
		enginetest.Check(t, err)
		enginetest.Equal(t, "the result", string(read), text)
	}
}

type flakyKeys struct {
	keys []encryption.Key
	err  error
}

func (f *flakyKeys) Keys(context.Context) ([]encryption.Key, error) { return f.keys, f.err }

func TestTheLastKeysOutliveAnOutageOfTheirSource(t *testing.T) {
	source := &flakyKeys{err: errors.New("the KMS is down")}
	c := crypt.New(encryption.Keys(source))
	_, err := c.EncryptText("x")
	enginetest.ErrorIs(t, err, crypt.ErrKey)
	enginetest.Mentions(t, err.Error(), "the KMS is down")

	source.keys, source.err = []encryption.Key{encryption.NewKey("k1")}, nil
	enginetest.Check(t, c.Refresh())
	source.err = errors.New("down again")
	enginetest.ErrorIs(t, c.Refresh(), crypt.ErrKey)
	_, err = c.EncryptText("x")
	enginetest.Check(t, err)
}

func TestAnIdleReplicaDoesNotEncryptWithARetiredKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &flakyKeys{keys: []encryption.Key{encryption.NewKey("old")}}
		c := crypt.New(encryption.Keys(source))
		enginetest.Mentions(t, enginetest.Must(c.EncryptText("x")), "enc:old:")
		source.keys = []encryption.Key{encryption.NewKey("new")}
		time.Sleep(2 * time.Minute)
		enginetest.Mentions(t, enginetest.Must(c.EncryptText("x")), "enc:new:")
	})
}
