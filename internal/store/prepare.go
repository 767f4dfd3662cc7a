package store

import (
	"context"
	"database/sql"
	"maps"
	"slices"
)

// Prepare has the statements that every step runs prepared on each connection,
// from now until release is called. That is session state, which a pooler in
// transaction mode does not keep.
func (s *Store) Prepare(ctx context.Context) (release func(), err error) {
	statements := map[string]*sql.Stmt{}
	release = func() {
		s.prepared.Store(nil)
		for _, statement := range statements {
			_ = statement.Close()
		}
	}
	for _, template := range slices.AppendSeq([]string{insertSQL, pollSQL, claimSQL, lockToFinishSQL}, maps.Values(writeStatements)) {
		statement, err := s.db.PrepareContext(ctx, s.SQL(template)) //nolint:sqlclosecheck // release closes it
		if err != nil {
			release()
			return nil, s.explain(err)
		}
		statements[template] = statement
	}
	s.prepared.Store(&statements)
	return release, nil
}

// rows runs a statement, as a prepared one where it can.
func (tx *Tx) rows(template string, args []any) (*sql.Rows, error) {
	if prepared := tx.store.prepared.Load(); prepared != nil && tx.own != nil {
		if statement := (*prepared)[template]; statement != nil {
			return tx.own.StmtContext(tx.ctx, statement).QueryContext(tx.ctx, args...) //nolint:sqlclosecheck // closed with the transaction
		}
	}
	return tx.q.QueryContext(tx.ctx, tx.store.SQL(template), args...)
}
