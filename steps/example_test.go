package steps_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

type Booking struct {
	Nights int
	Guest  string
}

// say returns a handler that prints a line.
func say(line string) func(context.Context, *Booking) error {
	return func(context.Context, *Booking) error {
		fmt.Println(line)
		return nil
	}
}

// runBooking runs one instance to its end in a schema of its own, sends it the
// messages, and prints how it ended. Package orchestrator explains each call.
func runBooking(definition steps.Definition[Booking], messages ...steps.Message) {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	db, stop, err := devpg.Open(ctx)
	check(err)
	defer stop()
	schema := fmt.Sprint("example_", time.Now().UnixNano())
	check(migrations.Up(ctx, db, migrations.Config{Schema: schema}))
	defer func() { _, _ = db.Exec(`DROP SCHEMA ` + schema + ` CASCADE`) }()
	engine, err := orchestrator.New(db, orchestrator.Config{Schema: schema})
	check(err)
	process, err := orchestrator.Register(ctx, engine, definition)
	check(err)
	_, err = process.Start(ctx, "booking-1", Booking{})
	check(err)
	for _, message := range messages {
		check(process.Signal(ctx, "booking-1", message))
	}
	stopped := make(chan error)
	go func() { stopped <- engine.Run(ctx) }()
	result, _ := process.Await(ctx, "booking-1")
	cancel()
	check(<-stopped)
	fmt.Printf("%s %+v\n", result.Status, result.Payload)
}

// A rejection undoes the finished steps in reverse. Any other error is tried again.
func Example() {
	bookCar := func(ctx context.Context, _ *Booking) error {
		if steps.From(ctx).Attempt == 1 {
			return errors.New("connection reset")
		}
		return steps.Reject("no cars left")
	}
	runBooking(steps.Define("trip",
		steps.Call("book flight", say("flight booked")).Undo(say("flight cancelled")),
		steps.Call("book hotel", say("hotel booked")).Undo(say("hotel cancelled")),
		steps.Call("book car", bookCar).Retry(steps.Backoff{Attempts: 5, Initial: 10 * time.Millisecond}),
	))
	// Output:
	// flight booked
	// hotel booked
	// hotel cancelled
	// flight cancelled
	// COMPENSATED {Nights:0 Guest:}
}

func ExampleWait() {
	checkedIn := steps.NewSignal[string]("checked in")
	stay := steps.Define("stay",
		steps.Wait("await guest", steps.On(checkedIn, func(b *Booking, name string) { b.Guest = name })).
			Remind(24*time.Hour, steps.Call("remind", say("still coming?"))).
			Timeout(72*time.Hour, steps.Fail[Booking]("no show")),
		steps.Call("welcome", say("welcome")),
	)
	runBooking(stay, checkedIn.With("desk-event-1", "guest 12"))
	// Output:
	// welcome
	// DONE {Nights:0 Guest:guest 12}
}

func ExampleLoop() {
	bill := func(_ context.Context, b *Booking) error {
		b.Nights++
		return nil
	}
	runBooking(steps.Define("stay",
		steps.Loop("another night?",
			steps.Sleep[Booking]("night", time.Millisecond),
			steps.Call("bill", bill),
		).While(func(b *Booking) bool { return b.Nights < 3 }),
	))
	// Output: DONE {Nights:3 Guest:}
}
