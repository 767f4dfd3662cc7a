package worker

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
)

// readInfo is what handler.Info has and an instance's row does not.
type readInfo struct{ rootKey, questionKey string }

// prepareInfo reads the key of a root that is too long for its children's keys to hold, and the id of a question.
func (a *attempt) prepareInfo() error {
	i := a.instance
	rootKey, whole := i.RootKey()
	replies := a.Token.Phase == machine.Applying && a.node.Trigger(a.Token.Trigger).Question
	if whole && !replies {
		return nil
	}
	read, err := lookUp(a, func(tx *store.Tx) (_ *readInfo, err error) {
		read := &readInfo{rootKey: rootKey}
		if !whole {
			if read.rootKey, err = tx.RootKey(i.ID); err != nil {
				return nil, err
			}
		}
		if replies {
			// It goes by the request, so that asking again after a failure repeats nothing on the other side.
			id, err := tx.MessageID(a.Token.Message)
			sum := sha256.Sum256([]byte(strings.Join([]string{i.Process, i.Key, a.node.Trigger(a.Token.Trigger).Signal, id}, "\x00")))
			read.questionKey = fmt.Sprintf("question-%x", sum[:16])
			return read, err
		}
		return read, nil
	})
	a.read.Store(read)
	return err
}

// slotOf returns the time in the key of a schedule's run, "name@2030-01-01T09:00:00Z", or zero.
// The key is what identifies a slot's run, also to the schedule itself.
func slotOf(key string) time.Time {
	at := strings.LastIndex(key, "@")
	slot, err := time.Parse(time.RFC3339, key[at+1:])
	if at < 1 || err != nil || slot.UTC().Format(time.RFC3339) != key[at+1:] {
		return time.Time{}
	}
	return slot.UTC()
}
