package pg

import (
	"slices"

	"github.com/steptable/steptable/internal/tables"
	"github.com/steptable/steptable/internal/tenant"
)

// Scope returns what the transaction's caller is confined to, or nil.
func (tx *Tx) Scope() *tenant.Scope {
	if tx.unconfined {
		return nil
	}
	return tenant.ScopeOf(tx.ctx)
}

// Unconfine lifts the caller's scope until restore is called. It is for the engine's
// own work on an instance that the caller may change, which can reach other processes.
func (tx *Tx) Unconfine() (restore func()) {
	if tx.Scope() == nil {
		return func() {}
	}
	tx.unconfined = true
	return func() { tx.unconfined = false }
}

// Reconfine applies the caller's scope again until restore is called, to read what the caller will be shown.
func (tx *Tx) Reconfine() (restore func()) {
	was := tx.unconfined
	tx.unconfined = false
	return func() { tx.unconfined = was }
}

// admit returns a statement as this transaction may run it. Every statement
// passes here, so this is the one place where a scope is enforced on reads.
func (tx *Tx) admit(template string, args []any) (string, []any, error) {
	template, args, err := tx.confine(template, args)
	if err != nil || !tx.OnCitus() {
		return template, args, err
	}
	return tx.forward(template, args)
}

func (tx *Tx) confine(template string, args []any) (string, []any, error) {
	scope := tx.Scope()
	if scope == nil || tx.refusal != nil {
		return template, args, tx.refusal
	}
	template, lists, err := tables.Confine(template, len(args), scope)
	for _, list := range lists {
		args = append(slices.Clip(args), Strings(list))
	}
	return template, args, err
}
