// Package tenant says which tenant a stored name belongs to, and what a caller is confined to.
//
// A tenant's business key is stored with the tenant's name after it. So every
// unique index and lookup by key is per tenant without knowing of tenants, in the
// first release too. No key can be mistaken for another, because neither part
// may hold a control character.
package tenant

import (
	"fmt"
	"strings"

	"github.com/steptable/steptable/internal/text"
)

// Separator is chr(31) in SQL.
const Separator = "\x1f"

// maxName keeps a tenant's key within the size of an index entry.
const maxName = 100

// Check refuses a name that no tenant can have. "" is for no tenant.
func Check(name string) error {
	if name == "" {
		return nil
	}
	if len(name) > maxName {
		return text.Invalid("the tenant's name is %d bytes long; shorten it to at most %d", len(name), maxName)
	}
	return text.CheckName("the tenant's name", name)
}

// Key returns what is stored for a key, or any other name, of a tenant or of none.
func Key(tenant, key string) string {
	if tenant == "" {
		return key
	}
	return key + Separator + tenant
}

// Of returns the tenant of a stored key, or "".
func Of(stored string) string {
	_, tenant, _ := strings.Cut(stored, Separator)
	return tenant
}

// Plain returns a stored key as its user gave it.
func Plain(stored string) string {
	key, _, _ := strings.Cut(stored, Separator)
	return key
}

// Quote names a stored key in a message.
func Quote(stored string) string {
	if tenant := Of(stored); tenant != "" {
		return fmt.Sprintf("%q (tenant %q)", Plain(stored), tenant)
	}
	return fmt.Sprintf("%q", stored)
}
