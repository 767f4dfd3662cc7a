package store

// Channel is where replicas tell each other to poll.
func (s *Store) Channel() string { return s.Schema }

// Notify wakes the replicas that listen. It belongs in a transaction of its
// own: those that notify commit one at a time.
func (tx *Tx) Notify() error {
	_, err := tx.Exec(`SELECT pg_notify($1, '')`, tx.Store.Channel())
	return err
}
