package store

import "strconv"

// Channel is where replicas tell each other to poll. With several shards, a notification is the number of one.
func (s *Store) Channel() string { return s.shards[0].Schema }

// Notify wakes the replicas that listen. It belongs in a transaction of its
// own: those that notify commit one at a time.
func (tx *Tx) Notify() error {
	_, err := tx.Exec(`SELECT pg_notify($1, $2)`, tx.Store.Channel(), strconv.Itoa(tx.Store.index))
	return err
}
