package tables

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/steptable/steptable/internal/tenant"
)

// reference matches a table in a statement, with the words before it that make it
// the target of a write, its alias, and the start of a condition that ranges over instances.
var reference = regexp.MustCompile(`(INSERT\s+INTO\s+|DELETE\s+FROM\s+|UPDATE\s+)?\{s\}\.(\w+)(\s+(?:AS\s+)?[a-z_]\w*)?(\s+WHERE (?:finished_at|id <))?`)

// shape is all that a confined statement's text depends on.
type shape struct {
	template string
	// parameters is how many the template has of its own.
	parameters int
	// untenanted says that the tenants include "".
	tenants, untenanted, processes bool
}

type confined struct {
	template string
	// tenants and processes say which lists follow the template's own parameters.
	tenants, processes bool
	err                error
}

var confinedStatements sync.Map // shape → confined

// Confine rewrites a statement template so that every table which it reads holds
// only the rows of a scope. It returns the lists to pass after the statement's own
// parameters. PostgreSQL merges such subqueries, so plans and row locks stay as they were.
//
// The target of a write is not narrowed: a caller writes the rows that it has
// read, or checks the scope itself. A write to a table that is not the scope's own is refused.
func Confine(template string, parameters int, scope *tenant.Scope) (_ string, lists [][]string, _ error) {
	s := shape{template, parameters, scope.Tenants != nil, slices.Contains(scope.Tenants, ""), scope.Processes != nil}
	known, ok := confinedStatements.Load(s)
	if !ok {
		known, _ = confinedStatements.LoadOrStore(s, s.confine())
	}
	c := known.(confined)
	if c.tenants {
		lists = append(lists, scope.Tenants)
	}
	if c.processes {
		lists = append(lists, scope.Processes)
	}
	return c.template, lists, c.err
}

func (s shape) confine() (c confined) {
	c.template = reference.ReplaceAllStringFunc(s.template, func(match string) string {
		parts := reference.FindStringSubmatch(match)
		written, name, alias, ranging := parts[1] != "", parts[2], parts[3], parts[4]
		t, known := Named(name)
		switch {
		case !known:
			c.err = fmt.Errorf("%w: table %s has no rule for a confined caller", tenant.ErrNotAllowed, name)
		case written && (t.Owner == Engine || t.Owner == Shared || t.Owner == decisions || t.Owner == Process && s.tenants):
			c.err = fmt.Errorf("%w: this would affect other tenants or processes than yours; ask somebody who is not confined", tenant.ErrNotAllowed)
		case !written:
			if alias == "" {
				alias = " " + name
			}
			columns := "*"
			// A search may name the definitions and not need them. Citus fails on the ctid of a table that its plan leaves out.
			if strings.Contains(s.template, "ctid") && t.Owner != Process {
				columns = "*, ctid, tableoid"
			}
			return fmt.Sprintf("(SELECT %s FROM {s}.%s own WHERE %s)%s", columns, name, s.condition(t, ranging != ""), alias+ranging)
		}
		return match
	})
	next := s.parameters
	number := func(placeholder string) bool {
		if !strings.Contains(c.template, placeholder) {
			return false
		}
		next++
		c.template = strings.ReplaceAll(c.template, placeholder, fmt.Sprintf("$%d::text[]", next))
		return true
	}
	c.tenants, c.processes = number("{tenants}"), number("{processes}")
	return c
}

// condition is true of the rows, named own, that are in the scope.
func (s shape) condition(t Table, ranging bool) string {
	keyed := s.test("split_part(own."+t.Key+", chr(31), 2)", "own.process")
	switch t.Owner {
	case Shared:
		return "true"
	case decisions:
		return "NOT EXISTS (SELECT FROM {s}.process_design design WHERE kind = 'table' AND design.key = own.key AND (" + s.test("", "design.process") + ") IS NOT TRUE)"
	case Process:
		return s.test("", "own.process")
	case Keyed:
		return keyed
	case instances:
		// Only a list or a count may use the index of tenants, where it saves reading the others'
		// rows. Before the table has statistics, the planner would choose it even for one id.
		if ranging && !s.untenanted {
			return s.test("own.tenant", "own.process")
		}
		return s.test("coalesce(own.tenant, '')", "own.process")
	case Instance:
		owned := "EXISTS (SELECT FROM {s}.process_instance owner WHERE owner.id = own.instance_id AND " + s.test("coalesce(owner.tenant, '')", "owner.process") + " OFFSET 0)"
		if t.Key != "" {
			return fmt.Sprintf("CASE WHEN own.%s IS NULL THEN %s ELSE %s END", t.Key, owned, keyed)
		}
		return owned
	}
	return "false"
}

func (s shape) test(tenantSQL, processSQL string) string {
	test := "true"
	if s.tenants && tenantSQL != "" {
		test = tenantSQL + " = ANY({tenants})"
	}
	if s.processes {
		test += " AND " + ProcessAmongSQL(processSQL, "{processes}")
	}
	return test
}

// ProcessAmongSQL is tenant.Scope.HasProcess, for a list that is not null.
func ProcessAmongSQL(process, list string) string {
	return fmt.Sprintf("(%s = ANY(%s) OR strpos(%[1]s, '/') > 0 AND substring(%[1]s from '%[3]s') = ANY(%[2]s))", process, list, tenant.PartPattern)
}
