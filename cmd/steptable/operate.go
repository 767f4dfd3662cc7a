package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/shards"
)

func (c *cli) migrate() *cobra.Command {
	var (
		printSQL bool
		layout   string
	)
	command := &cobra.Command{Use: "migrate", Short: "Create the tables, or bring them up to date", Args: operands}
	command.Flags().BoolVar(&printSQL, "sql", false, "print the SQL for another migration tool instead; needs no database")
	command.Flags().StringVar(&layout, "shards", "", "install several schemas, such as tenant:16 or key:16; later commands find them by themselves")
	command.RunE = c.runs(func(ctx context.Context, _ []string) error {
		config := migrations.Config{Schema: c.schema}
		if layout != "" {
			by, count, _ := strings.Cut(layout, ":")
			n, err := strconv.Atoi(count)
			if err != nil || n == 0 {
				return misuse("--shards is %q; write it as tenant:16 or key:16", layout)
			}
			config.Shards = shards.Layout{By: shards.By(by), Count: n}
		}
		if printSQL {
			return c.migrationSQL(config)
		}
		if err := c.connect(ctx); err != nil {
			return err
		}
		config.Shards = cmp.Or(config.Shards, c.shards)
		stop := working(c.stderr, func() string { return "migrating" })
		err := migrations.Up(ctx, c.db, config)
		if stop(); err != nil {
			return err
		}
		return answer(c, map[string]string{"schema": c.schema}, func() { say(c.stdout, "Schema %s is up to date.", c.schema) })
	})
	return command
}

func (c *cli) migrationSQL(config migrations.Config) error {
	all, err := migrations.SQL(config)
	if err != nil {
		return err
	}
	type namedSQL struct {
		Name string `json:"name"`
		SQL  string `json:"sql"`
		// Beforehand is one string, so that every value stays one. It has a statement on each line.
		Beforehand string `json:"beforehand,omitempty"`
	}
	named := make([]namedSQL, len(all))
	for i, file := range all {
		named[i] = namedSQL{file.Name, file.SQL, strings.Join(file.Beforehand(), "\n")}
	}
	return answer(c, named, func() {
		for _, file := range all {
			fmt.Fprintf(c.stdout, "-- %s\n%s\n", file.Name, file.SQL)
		}
	})
}

func (c *cli) start() *cobra.Command {
	var (
		request orchestrator.Request[json.RawMessage]
		data    string
	)
	command := &cobra.Command{
		Use: "start PROCESS KEY", Short: "Start an instance, unless the key has one", Args: operands,
		Example: `  steptable start checkout order-1042 --payload '{"total": 4200}'`,
	}
	command.Flags().StringVar(&data, "payload", "{}", "the payload: "+jsonForms)
	command.Flags().Var(moment{&request.At, false}, "at", "put off the first step until a date, a time or a duration from now")
	command.Flags().StringVar(&request.Queue, "queue", "", "wait until the earlier instances of this queue have ended")
	command.Flags().IntVar(&request.Priority, "priority", 0, "from -2 to 2; higher runs first")
	command.RunE = c.connected(func(ctx context.Context, args []string) (err error) {
		if request.Payload, err = c.jsonOf("payload", cmp.Or(data, " ")); err != nil {
			return err
		}
		if err := c.checkKeys(ctx); err != nil {
			return err
		}
		request.BusinessKey = args[1]
		started, err := orchestrator.Open[json.RawMessage](c.engine, args[0]).StartWith(ctx, request)
		if err != nil {
			return err
		}
		return answer(c, struct {
			ID         string `json:"id"`
			Generation int    `json:"generation"`
			Created    bool   `json:"created"`
		}(started), func() {
			if started.Created {
				say(c.stdout, "Started %q of %s as %s.", args[1], args[0], started.ID)
			} else {
				say(c.stdout, "%q of %s already exists as %s; nothing was changed.", args[1], args[0], started.ID)
			}
		})
	})
	return command
}
