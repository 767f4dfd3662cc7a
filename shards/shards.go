// Package shards spreads one service over several schemas, which Citus can place
// on different servers. Give the same [Layout] to migrations.Up and to every engine:
//
//	layout := shards.Layout{By: shards.Tenant, Count: 16}
//	err := migrations.Up(ctx, db, migrations.Config{Shards: layout})
//	engine, err := orchestrator.New(db, orchestrator.Config{Shards: layout})
//
// docs/shards.md says what each feature does across them.
package shards

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"

	"github.com/steptable/steptable/internal/text"
)

// maxCount is what the last byte of an instance's id can name.
const maxCount = 256

// By is what chooses an instance's schema.
type By string

const (
	// Key spreads instances evenly, by their business keys.
	Key By = "key"
	// Tenant keeps each tenant's instances together, and so those of no tenant too.
	Tenant By = "tenant"
)

// Layout is fixed once it has been installed. The zero Layout is one schema.
type Layout struct {
	By By
	// Count is the number of schemas, from 2 to 256.
	Count int
}

// String is the layout as the command line takes it, such as "tenant:16".
func (l Layout) String() string {
	if l == (Layout{}) {
		return "one schema"
	}
	return fmt.Sprintf("%s:%d", l.By, l.Count)
}

// Schemas returns the schemas' names, given Config.Schema: "steptable_tenant_0_of_16" and
// so on. As they spell out the layout, an engine with another one finds no tables to misuse.
func (l Layout) Schemas(schema string) ([]string, error) {
	schema = cmp.Or(schema, "steptable")
	if err := text.CheckSchema(schema); err != nil || l == (Layout{}) {
		return []string{schema}, err
	}
	if l.By != Key && l.By != Tenant || l.Count < 2 || l.Count > maxCount {
		return nil, text.Invalid("the shards are %q; they must be by key or by tenant, and from 2 to %d", text.Cut(l.String(), 64), maxCount)
	}
	names := make([]string, l.Count)
	for i := range names {
		names[i] = fmt.Sprintf("%s_%s_%d_of_%d", schema, l.By, i, l.Count)
	}
	return names, text.CheckSchema(names[l.Count-1])
}

// Index returns where in [Layout.Schemas] a tenant's business key is. It never changes.
func (l Layout) Index(tenant, businessKey string) int {
	if l.Count < 2 {
		return 0
	}
	name := tenant
	if l.By == Key {
		name = stem(businessKey)
	}
	sum := sha256.Sum256([]byte(name))
	return int(binary.BigEndian.Uint64(sum[:]) % uint64(l.Count))
}

// stemBytes is less than what a child's key keeps of its root's.
const stemBytes = 128

// derived matches the start of what the engine adds to a key for a child, or to a schedule's name for a slot.
var derived = regexp.MustCompile(`~[0-9a-f]{16}-|@\d{4}-\d\d-\d\dt`)

// stem is what a key has in common with those of its family. Only ASCII
// letters lose their case, since Unicode's rules change with Go's version.
func stem(key string) string {
	folded := []byte(key)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] = c + 'a' - 'A'
		}
	}
	if strings.ContainsAny(key, "~@") {
		if at := derived.FindIndex(folded); at != nil {
			folded = folded[:at[0]]
		}
	}
	return string(folded[:min(len(folded), stemBytes)])
}
