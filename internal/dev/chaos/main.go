//go:build unix

// Command chaos runs bank transfers on real worker processes while it breaks
// them, their network and their database, and then audits the result. Run it
// in a checkout; docs/chaos.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

type options struct {
	seed                          uint64
	sagas, faults, workers, plain int
	layout                        bank.Layout
	// database is a server that is not the run's own to break.
	database                                string
	stall, limit, span                      time.Duration
	encrypt, retention, partitions, verbose bool
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "decides the orders, the operator's actions and the faults")
	flag.IntVar(&o.sagas, "sagas", 2000, "how many transfers to start")
	flag.IntVar(&o.faults, "faults", 12, "how many faults to cause; the first 8 are one of each kind")
	flag.IntVar(&o.workers, "workers", 3, "how many worker processes to run")
	flag.IntVar(&o.plain, "plain", 0, "the percentage of transfers that only make their three postings")
	flag.DurationVar(&lease, "lease", lease, "the workers' lease, by which the lengths of faults go; raise it on a busy machine")
	flag.DurationVar(&o.stall, "stall", 30*time.Second, "fail if no saga finishes for this long")
	flag.DurationVar(&o.limit, "limit", time.Hour, "after this long, start no more sagas; the run is audited, and fails")
	flag.BoolVar(&o.encrypt, "encrypt", true, "encrypt the data, and change the key at each deploy")
	flag.BoolVar(&o.retention, "retention", true, "archive and delete sagas soon after they end")
	flag.BoolVar(&o.partitions, "partitions", true, "partition the log once the first sagas run")
	flag.DurationVar(&o.span, "span", 5*time.Second, "the time that each partition covers; raise it for a long run, in which partitions pile up if retention falls behind")
	flag.Var(&o.layout, "shards", "spread the sagas over several schemas: key:N or tenant:N")
	flag.StringVar(&o.database, "database", "", "the URL of an empty database to use, such as a Citus coordinator's; it is not restarted, and keeps the tables")
	flag.BoolVar(&o.verbose, "v", false, "print each fault, and the workers' warnings")
	remove := flag.String("remove", "", "build the workers without a safeguard, and succeed only if the audit notices: all, or one of "+mutantNames())
	flag.Parse()

	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // so that it cleans up even if its reader has gone
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := execute(ctx, o, *remove)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func execute(ctx context.Context, o options, remove string) error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	case o.workers < 2 || o.workers > 15:
		return errors.New("-workers must be from 2 to 15")
	case o.faults < 1 || o.sagas < o.faults:
		return errors.New("-faults must be at least 1, and -sagas at least -faults")
	case o.plain < 0 || o.plain > 99 || lease < time.Second || lease > 10*time.Second:
		return errors.New("-plain must be from 0 to 99, and -lease from 1s to 10s")
	case remove != "" && o.database != "":
		return errors.New("each removal needs a new database; leave out -database")
	case remove != "":
		return tryMutants(ctx, o, remove)
	}
	findings, err := runOnce(ctx, o, nil)
	if err == nil && len(findings) > 0 {
		err = fmt.Errorf("the audit failed, with -seed %d", o.seed)
	}
	return err
}
