package main

import (
	"strings"
	"testing"
)

func TestMigrationSQLGivesTheStatementsToRunFirst(t *testing.T) {
	d := newDesk(t)
	const statement = "CREATE INDEX CONCURRENTLY process_inbox_pending_key"
	d.want(0, "--   "+statement, "migrate", "--sql")
	if files := decoded[[]map[string]string](d, 0, "migrate", "--sql"); !strings.Contains(files[1]["beforehand"], statement) {
		t.Errorf("the second file is %v", files[1])
	}
}
