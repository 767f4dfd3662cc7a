// Command steptable looks after the tables of a steptable database: it finds,
// explains and repairs instances. It needs DATABASE_URL and no handlers.
// docs/cli.md is its manual.
package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/lib/pq"
	"github.com/spf13/cobra"

	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/shards"
)

const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130

	connectTimeout = 10 * time.Second
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	os.Exit((&cli{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv}).run(ctx, os.Args[1:]))
}

// cli is one run of the program.
type cli struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string

	json       bool
	schema     string
	tenant     string
	maxPayload int

	db     *sql.DB
	shards shards.Layout
	engine *orchestrator.Engine
	// began says that the command line was understood.
	began bool
}

// usageError is a command line that cannot be right, whatever the database holds.
type usageError struct{ error }

func misuse(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func (c *cli) run(ctx context.Context, args []string) int {
	root := c.root()
	root.SetArgs(append([]string{}, args...))
	command, err := root.ExecuteContextC(ctx)
	if c.db != nil {
		_ = c.db.Close() // all that was written has been committed
	}
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		fmt.Fprintln(c.stderr, "steptable: interrupted")
		return exitInterrupted
	}
	fmt.Fprintln(c.stderr, "steptable:", plainLines(strings.TrimSpace(err.Error())))
	if !c.began || errors.As(err, new(usageError)) {
		fmt.Fprintf(c.stderr, "Run '%s --help' for usage.\n", command.CommandPath())
		return exitUsage
	}
	return exitFailure
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "steptable",
		Short: "Find, explain and repair the processes in the PostgreSQL database that DATABASE_URL names",
		Example: `  export DATABASE_URL='postgres://app@localhost/shop?sslmode=disable'
  steptable show order-1042
  steptable retry order-1042 --reason 'the gateway is back'`,
		SilenceErrors: true, SilenceUsage: true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	flags := root.PersistentFlags()
	flags.BoolVar(&c.json, "json", false, "print the result as JSON")
	flags.StringVar(&c.schema, "schema", cmp.Or(c.getenv("STEPTABLE_SCHEMA"), "steptable"), "the schema that holds the tables (STEPTABLE_SCHEMA)")
	flags.StringVar(&c.tenant, "tenant", "", "see and change only this tenant's instances, and start them for it")
	flags.IntVar(&c.maxPayload, "max-payload-bytes", 1<<20, "the service's limit on a payload")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Look", c.find(), c.show(), c.list(), c.unmatched(), c.processes())
	group("Repair", c.repairs()...)
	group("Operate", c.migrate(), c.check(), c.deploy(), c.start(), c.migrateInstances(), c.relabel(), c.sweep(), c.partitionLog(), c.erase(), c.encrypt(), c.serve())
	return root
}

// runs adapts a command's work, which needs no database.
func (c *cli) runs(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		c.began = true
		return work(c.confined(command), args)
	}
}

// connected is runs for work that needs c.db and c.engine.
func (c *cli) connected(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return c.runs(func(ctx context.Context, args []string) error {
		if err := c.connect(ctx); err != nil {
			return err
		}
		return work(ctx, args)
	})
}

func (c *cli) connect(ctx context.Context) error {
	dsn := strings.TrimSpace(c.getenv("DATABASE_URL"))
	if dsn == "" {
		return misuse("DATABASE_URL is not set; set it like this: postgres://user:password@host:5432/database")
	}
	keys, err := c.keys()
	if err != nil {
		return err
	}
	config, err := pq.NewConfig(dsn)
	if badURL := new(url.Error); errors.As(err, &badURL) {
		// Its message would repeat the password.
		return misuse("DATABASE_URL is not a valid URL; percent-encode any special characters in the password")
	}
	if err != nil {
		return misuse("DATABASE_URL: %w", err)
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	connector, err := pq.NewConnectorConfig(config)
	if err != nil {
		return misuse("DATABASE_URL: %w", err)
	}
	c.db = sql.OpenDB(connector)
	c.db.SetMaxOpenConns(10)
	if err := c.db.PingContext(ctx); errors.Is(err, pq.ErrSSLNotSupported) {
		return fmt.Errorf("cannot connect: %w; if you trust the network, add sslmode=disable to DATABASE_URL", err)
	} else if err != nil {
		return fmt.Errorf("cannot connect to the database that DATABASE_URL names: %w", err)
	}
	if c.shards, err = migrations.Layout(ctx, c.db, c.schema); err != nil {
		return err
	}
	c.engine, err = orchestrator.New(c.db, orchestrator.Config{Schema: c.schema, Shards: c.shards, MaxPayloadBytes: c.maxPayload, Keys: keys, Logger: c.logger()})
	return err
}

func (c *cli) logger() *slog.Logger { return slog.New(slog.NewTextHandler(c.stderr, nil)) }

// operands requires the arguments that a command's Use names. Those in brackets are optional.
func operands(command *cobra.Command, args []string) error {
	names := strings.Fields(command.Use)[1:]
	required := 0
	for _, name := range names {
		if !strings.HasPrefix(name, "[") {
			required++
		}
	}
	switch {
	case len(args) < required:
		return fmt.Errorf("too few arguments; the form is: steptable %s", command.Use)
	case len(args) > len(names) && !strings.HasSuffix(command.Use, "..."):
		return fmt.Errorf("too many arguments; the form is: steptable %s, with quotes around a name that has spaces", command.Use)
	}
	return nil
}
