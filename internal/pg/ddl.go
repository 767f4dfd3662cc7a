package pg

import (
	"fmt"

	"github.com/steptable/steptable/internal/tenant"
)

// ExecScript runs statements that name tables which come and go. Unlike a
// template's, their text is neither kept nor searched for placeholders.
func (tx *Tx) ExecScript(script string) error {
	if tx.Scope() != nil {
		return fmt.Errorf("%w: this would affect all tenants and processes", tenant.ErrNotAllowed)
	}
	_, err := tx.q.ExecContext(tx.ctx, script)
	return tx.fail(err)
}
