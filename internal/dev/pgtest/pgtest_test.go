package pgtest_test

import (
	"regexp"
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestSchemaIsDroppedWithItsTables(t *testing.T) {
	for _, driver := range []string{"pq", "pgx"} {
		t.Setenv("STEPTABLE_TEST_DRIVER", driver)
		db := pgtest.Open(t)
		var schema string
		t.Run(driver, func(t *testing.T) {
			schema = pgtest.Schema(t, db)
			if !regexp.MustCompile(`^[a-z_][a-z0-9_]*$`).MatchString(schema) {
				t.Fatalf("%q needs quoting", schema)
			}
			if _, err := db.Exec("CREATE SCHEMA " + schema + " CREATE TABLE orders ()"); err != nil {
				t.Fatal(err)
			}
		})
		var dropped bool
		if err := db.QueryRow("SELECT to_regnamespace('" + schema + "') IS NULL").Scan(&dropped); err != nil || !dropped {
			t.Errorf("%s: dropped = %v, %v", driver, dropped, err)
		}
	}
}
