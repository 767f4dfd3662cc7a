package store

// KnowsSignal reports whether a signal with this message id has been sent to the
// instance or, if that has ended, to any generation of its key.
func (l *Locked) KnowsSignal(name, id string) (bool, error) {
	return Value[bool](l.Tx, `
		SELECT EXISTS (
			SELECT FROM {s}.process_inbox
			WHERE kind = 'signal' AND business_key = $1 AND process = $2 AND signal = $3 AND message_id = $4
			  AND ($5 OR instance_id = $6 OR consumed_at IS NOT NULL))`, l.Key, l.Process, name, id, l.Status.Final(), l.ID)
}
