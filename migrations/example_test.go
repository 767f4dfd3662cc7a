package migrations_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/migrations"
)

func ExampleUp() {
	ctx := context.Background()
	db, stop, err := devpg.Open(ctx) // stands for your service's *sql.DB
	if err != nil {
		log.Fatal(err)
	}
	defer stop()
	defer func() { _, _ = db.Exec(`DROP SCHEMA example_up CASCADE`) }()

	// Every replica calls this as it starts. The zero Config uses the schema "steptable".
	if err := migrations.Up(ctx, db, migrations.Config{Schema: "example_up"}); err != nil {
		fmt.Println(err)
		return
	}

	var instances int
	err = db.QueryRow(`SELECT count(*) FROM example_up.process_instance`).Scan(&instances)
	fmt.Println(instances, err)
	// Output: 0 <nil>
}

func ExampleSQL() {
	files, err := migrations.SQL(migrations.Config{Schema: "billing"})
	if err != nil {
		log.Fatal(err)
	}
	// Write each file to the folder that your migration tool reads.
	fmt.Println(files[0].Name, strings.Contains(files[0].SQL, "CREATE TABLE billing.process_instance"))
	// Output: 00001_engine.sql true
}
