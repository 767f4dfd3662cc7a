package migrations_test

import (
	"strings"
	"testing"

	"github.com/steptable/steptable/migrations"
)

// PostgreSQL cannot do that to a partitioned table. Such a migration would have to index each partition, and attach those.
func TestNoMigrationIndexesTheLogConcurrently(t *testing.T) {
	files, err := migrations.SQL(migrations.Config{})
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		for _, statement := range file.Beforehand() {
			if strings.Contains(statement, " ON steptable.process_step_log ") {
				t.Errorf("%s would fail on a partitioned log: %s", file.Name, statement)
			}
		}
	}
}
