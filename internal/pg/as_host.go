package pg

import "errors"

// HostTx is one of our transactions as the public API takes a host's.
type HostTx struct{ Conn }

// Commit refuses, since the transaction ends with the function that it was opened for.
func (HostTx) Commit() error { return errors.New("this transaction is the engine's to commit") }

// AsHost lets calls of the public API join tx.
func (tx *Tx) AsHost() HostTx { return HostTx{tx.q} }
