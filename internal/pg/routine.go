package pg

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Routine is a statement that the migrations also install as a function. The
// server keeps a function's plan, so a call saves what preparing would, where
// the engine may not prepare: behind a pooler, and in the host's transaction.
type Routine struct {
	// Name ends with a number, which must rise when a released routine changes.
	Name string
	// Statement casts each parameter where it first appears, unless that is text.
	Statement string
	// Returns lists the result's columns with their exact types.
	Returns string
	// Declare, if set, declares variables that Statement uses, which then runs only as a function.
	// Each is computed by a statement of its own, and so from an earlier snapshot.
	Declare string

	once sync.Once
	call string
}

var parameter = regexp.MustCompile(`\$(\d+)(?:::(\w+(?:\[\])?))?`)

func (r *Routine) parameterTypes() []string {
	var types []string
	for _, match := range parameter.FindAllStringSubmatch(r.Declare+r.Statement, -1) {
		n, _ := strconv.Atoi(match[1]) // digits
		for len(types) < n {
			types = append(types, "")
		}
		types[n-1] = cmp.Or(types[n-1], match[2], "text")
	}
	return types
}

// Call is the template that calls the function.
func (r *Routine) Call() string {
	r.once.Do(func() {
		arguments := r.parameterTypes()
		for i := range arguments {
			arguments[i] = fmt.Sprintf("$%d", i+1)
		}
		r.call = "SELECT * FROM {s}." + r.Name + "(" + strings.Join(arguments, ", ") + ")"
	})
	return r.call
}

// Definition returns the SQL that creates the function in this DB's schema.
func (db *DB) Definition(r *Routine) string {
	declare := ""
	if r.Declare != "" {
		declare = "DECLARE " + r.Declare + ";\n"
	}
	return db.SQL(fmt.Sprintf(`CREATE FUNCTION {s}.%s(%s)
RETURNS TABLE (%s) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
AS $$
#variable_conflict use_column
%sBEGIN RETURN QUERY%s;
END $$;`, r.Name, strings.Join(r.parameterTypes(), ", "), r.Returns, declare, r.Statement))
}

// Quickest returns the template that runs a routine with no Declare at least cost in this transaction.
func (tx *Tx) Quickest(r *Routine) string {
	if tx.PrefersPlain(r.Statement) {
		return r.Statement
	}
	return r.Call()
}

// PrefersPlain reports whether a statement is better sent as it is than as a call:
// because it is prepared, or because a function cannot see the frozen clock.
func (tx *Tx) PrefersPlain(template string) bool {
	statement, _ := tx.prepared(tx.db.SQL(template)) //nolint:sqlclosecheck // it lasts as long as its connection; an error comes again with its use
	return statement != nil || tx.db.Clock.frozen.Load() != 0
}
