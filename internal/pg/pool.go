package pg

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"sync"
	"time"
)

// blindLifetime is how long a connection is kept when its age, or the host's limit on that, cannot be read.
const blindLifetime = time.Minute

// outerPool is a pgxpool behind the *sql.DB. The *sql.DB reports none of its
// limits, and closing a connection only hands it back to that pool.
type outerPool struct {
	address  uintptr
	size     int
	lifetime time.Duration
}

// findOuterPool looks in a connector and in those that it wraps. It returns nil if there is none.
func findOuterPool(connector reflect.Value, depth int) *outerPool {
	if connector = concrete(connector); connector.Kind() != reflect.Struct || depth == 0 {
		return nil
	}
	for _, inner := range connector.Fields() {
		if inner.Kind() == reflect.Pointer && packageOf(inner) == "github.com/jackc/pgx/v5/pgxpool" {
			size, _ := valueOf[int32](field(inner, "maxConns"))
			lifetime, _ := valueOf[time.Duration](field(inner, "maxConnLifetime"))
			return &outerPool{inner.Pointer(), int(size), lifetime}
		}
		if inner.Type().Implements(reflect.TypeFor[driver.Connector]()) {
			if pool := findOuterPool(inner, depth-1); pool != nil {
				return pool
			}
		}
	}
	return nil
}

// PoolSize is the host's limit on open connections, or 0 if it has none.
func (db *DB) PoolSize() int {
	size := db.pool.Stats().MaxOpenConnections
	if db.outer != nil && db.outer.size > 0 && (size == 0 || db.outer.size < size) {
		return db.outer.size
	}
	return size
}

// mayBeStale is the most connections that a restart of the database can have left broken in the pool.
func (db *DB) mayBeStale() int {
	if db.outer != nil {
		return db.outer.size
	}
	return db.pool.Stats().OpenConnections
}

// expired reports whether a kept connection has outlived what the host allows.
func (db *DB) expired(conn *session) bool {
	age := time.Since(conn.openedAt)
	// A pgxpool does not say how old the connection was when it lent it.
	if db.outer != nil && db.outer.lifetime > 0 && age > min(db.outer.lifetime/10, blindLifetime) {
		return true
	}
	lifetime := maxLifetime(db.pool.DB)
	return lifetime > 0 && age > lifetime
}

// maxLifetime returns what SetConnMaxLifetime set.
func maxLifetime(db *sql.DB) time.Duration {
	mu, ok := addressOf(field(reflect.ValueOf(db), "mu")).(*sync.Mutex)
	if !ok {
		return blindLifetime
	}
	mu.Lock()
	defer mu.Unlock()
	if lifetime, ok := valueOf[time.Duration](field(reflect.ValueOf(db), "maxLifetime")); ok {
		return lifetime
	}
	return blindLifetime
}

// keptByPool counts the connections that reserves keep, by the address of their
// pool. It is global because several engines may share one pool.
var keptByPool = struct {
	sync.Mutex
	count map[uintptr]int
}{count: map[uintptr]int{}}

func (db *DB) poolAddress() uintptr {
	if db.outer != nil {
		return db.outer.address
	}
	return reflect.ValueOf(db.pool.DB).Pointer()
}

// keep reports whether one more connection may be kept, and if so counts it.
// All engines together keep at most half of a pool.
func (db *DB) keep() bool {
	size, pool := db.PoolSize(), db.poolAddress()
	keptByPool.Lock()
	defer keptByPool.Unlock()
	if size > 0 && keptByPool.count[pool] >= size/2 {
		return false
	}
	keptByPool.count[pool]++
	return true
}

// unkeep takes a connection out of that count, if it is in it.
func (db *DB) unkeep(conn *session) {
	if conn == nil || !conn.kept.Swap(false) {
		return
	}
	pool := db.poolAddress()
	keptByPool.Lock()
	defer keptByPool.Unlock()
	if keptByPool.count[pool]--; keptByPool.count[pool] == 0 {
		delete(keptByPool.count, pool)
	}
}
