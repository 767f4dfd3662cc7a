package store

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// formatOf raises a row's format, so that the first release leaves it alone, if it is a tenant's or is encrypted.
func (s *Store) formatOf(key string, lowest int) int {
	if s.Cipher != nil || tenant.Of(key) != "" {
		return max(lowest, 2)
	}
	return lowest
}

// Outline is what stays readable of an encrypted state: the fields that SQL looks
// at, none of which holds users' data. SQL that reads another needs it added here.
func Outline(s *machine.State) []byte {
	out := strconv.AppendInt(append(make([]byte, 0, 128), `{"seq":`...), int64(s.Seq), 10)
	if len(s.Tokens) > 0 {
		type token struct {
			Run    int           `json:"run"`
			Node   string        `json:"node"`
			Phase  machine.Phase `json:"phase,omitempty"`
			Since  machine.Time  `json:"since"`
			Parked bool          `json:"parked,omitempty"`
		}
		tokens := make([]token, len(s.Tokens))
		for i, t := range s.Tokens {
			tokens[i] = token{t.Run, t.Node, t.Phase, t.Since, t.Parked}
		}
		data, _ := json.Marshal(tokens) // numbers and strings always encode
		out = append(append(out, `,"tokens":`...), data...)
	}
	if s.Recheck != 0 {
		out = strconv.AppendInt(append(out, `,"recheck":`...), int64(s.Recheck), 10)
	}
	if s.Backlog != nil && s.Backlog.Mailbox != "" {
		out = append(out, `,"backlog":{"mailbox":"`+s.Backlog.Mailbox+`"}`...)
	}
	if s.Irreversible {
		out = append(out, `,"irreversible":true`...)
	}
	if s.Stop != nil {
		out = append(out, `,"stop":{}`...)
	}
	return append(out, '}')
}

// MessageOutline is what stays readable of a message other than a signal; see relativesSQL.
func MessageOutline(body []byte) []byte {
	var outline struct {
		Run int          `json:"run,omitempty"`
		At  machine.Time `json:"at,omitempty"`
	}
	_ = json.Unmarshal(body, &outline) // one without these has no outline
	data, _ := json.Marshal(outline)
	return data
}

// secretState returns a state as it is stored.
func (tx *Tx) secretState(state *machine.State) string {
	data, _ := state.Encode() // numbers and strings always encode
	return tx.SecretOutlined(data, func() []byte { return Outline(state) })
}

// encryptState returns an encoded state as it is stored.
func (s *Store) encryptState(data []byte, state *machine.State) ([]byte, error) {
	if s.Cipher == nil {
		return data, nil
	}
	return s.Cipher.EncryptOutlined(data, Outline(state))
}

// encrypt gives a planned write its state, payload and changes as they are stored.
// Texts follow when it is sent, since a repair may still add to them.
func (s *Store) encrypt(w *Write) (err error) {
	if w.state, err = s.encryptState(w.state, &w.After.State); err != nil {
		return err
	}
	if w.payloadChanged {
		w.payload, err = s.Cipher.EncryptJSON(w.After.Payload)
	}
	for i := 0; i < len(w.changes) && err == nil; i++ {
		w.changes[i], err = s.Cipher.EncryptJSON(w.changes[i])
	}
	return err
}

// decrypt opens a row that has just been read. An engine whose keys have not
// come reads no row at all, lest it run a step whose result it cannot store.
func (s *Store) decrypt(i *Instance) error {
	i.Encrypted = crypt.IsEncrypted(i.stored)
	state, stateErr := s.Cipher.Decrypt(i.stored)
	data, dataErr := s.Cipher.Decrypt(i.Payload)
	metadata, metadataErr := s.Cipher.Decrypt(i.Metadata)
	i.stored, i.Payload, i.Metadata = state, data, metadata
	return cmp.Or(stateErr, dataErr, metadataErr, s.Cipher.Ready())
}

// HeldForKey begins the last error that HoldForKey stores.
const HeldForKey = "held until a replica has its key: "

// HoldForKey leaves a leased row whose key is missing until the lease would have ended,
// when any replica tries again. unused says that nothing has run under this lease or a
// lost one before it; otherwise the next claim must find a lost lease.
func (tx *Tx) HoldForKey(i *Instance, cause error, unused bool) error {
	_, err := tx.Exec(`
		UPDATE {s}.process_instance SET last_error = $3,
			lease_token = CASE WHEN NOT $4 THEN lease_token END, claimed_at = CASE WHEN NOT $4 THEN claimed_at END
		WHERE id = $1 AND lease_token = $2`, i.ID, i.Lease, text.Clean(HeldForKey+cause.Error()), unused)
	return err
}
