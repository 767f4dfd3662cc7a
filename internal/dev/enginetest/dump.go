package enginetest

import "strings"

// Dump returns every row of every table of the schema as a line of text, with its table's
// name first. It asks the catalogue for the tables, so that none can be forgotten.
func (r *Rig) Dump() []string {
	r.T.Helper()
	var lines []string
	for table := range strings.FieldsSeq(Value[string](r, `SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_tables WHERE schemaname = $1`, r.Schema)) {
		// A bytea column would hide text as hex.
		rows := Value[string](r, `
			SELECT coalesce(string_agg(line, E'\n' ORDER BY line), '') FROM (
				SELECT '`+table+` ' || to_jsonb(t)::text AS line FROM {s}.`+table+` t, set_config('bytea_output', 'escape', true)) lines`)
		if rows != "" {
			lines = append(lines, strings.Split(rows, "\n")...)
		}
	}
	return lines
}

// Traces returns the lines of [Rig.Dump] that hold a text, in any letter case.
func (r *Rig) Traces(text string) (found []string) {
	r.T.Helper()
	for _, line := range r.Dump() {
		if strings.Contains(strings.ToLower(line), strings.ToLower(text)) {
			found = append(found, line)
		}
	}
	return found
}

// WantNoTrace fails the test for each row that holds a text.
func (r *Rig) WantNoTrace(text string) {
	r.T.Helper()
	for _, line := range r.Traces(text) {
		r.T.Errorf("%q is stored in %.600s", text, line)
	}
}
