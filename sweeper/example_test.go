package sweeper_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/steptable/steptable/sweeper"
)

// A sweeper in a program of its own, which writes old instances to standard output before it deletes them.
func ExampleNew() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	db, err := sql.Open("postgres", os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	s, err := sweeper.New(db, sweeper.Config{
		Retention:     90 * 24 * time.Hour,
		PruneSchedule: "0 3 * * *",
		TimeZone:      "Europe/London",
		Archive: func(_ context.Context, instances []sweeper.Archived) error {
			return json.NewEncoder(os.Stdout).Encode(instances)
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := s.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
