// Bench measures durable steps on PostgreSQL, engine against engine. README.md
// describes the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	engines, workloads string
	instances          int
	idleRows           int
	rounds             int
	timeout            time.Duration
	cpuProfile         string
}

func main() {
	var o options
	flag.StringVar(&o.engines, "engine", "all", "engines, separated by commas, or all")
	flag.StringVar(&o.workloads, "workload", "flow,starts,hoststarts,signals,drain,txdrain,batchdrain,latency,poolerlatency", "workloads, separated by commas, or all")
	flag.IntVar(&o.instances, "n", 0, "instances in a measurement (default: the workload's own number)")
	flag.IntVar(&o.idleRows, "idle", 2_000_000, "idle instances in idledrain, half finished and half sleeping")
	flag.IntVar(&o.rounds, "rounds", 0, "rounds of a comparison (default 3; one engine with one workload prints a JSON line instead)")
	flag.DurationVar(&o.timeout, "timeout", 10*time.Minute, "limit for one measurement")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "write the CPU profile of a single measurement to this `file`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (err error) {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: see -help", flag.Arg(0))
	}
	if min(o.instances, o.idleRows, o.rounds) < 0 {
		return errors.New("-n, -idle and -rounds cannot be negative")
	}
	pairings, err := choose(o.engines, o.workloads)
	if err != nil {
		return err
	}
	single := len(pairings) == 1 && o.rounds == 0
	if o.cpuProfile != "" && !single {
		return errors.New("-cpuprofile needs one -engine, one -workload and no -rounds")
	}
	server, err := startServer(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()

	if !single {
		return compare(ctx, server.URL, pairings, o)
	}
	r, err := measure(ctx, server.URL, pairings[0].entrant, pairings[0].workload, o)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

// pairing is an engine with a workload that it can run.
type pairing struct {
	entrant  entrant
	workload workload
}

// choose pairs the named workloads with the named engines, workload by workload.
func choose(engineList, workloadList string) ([]pairing, error) {
	var possible []pairing
	var knownEngines, knownWorkloads []string
	for _, e := range entrants {
		knownEngines = append(knownEngines, e.name)
		for _, w := range e.workloads {
			possible = append(possible, pairing{e, w})
			if !slices.Contains(knownWorkloads, w.name) {
				knownWorkloads = append(knownWorkloads, w.name)
			}
		}
	}
	engines, engineErr := pick("engine", engineList, knownEngines)
	workloads, workloadErr := pick("workload", workloadList, knownWorkloads)
	if err := errors.Join(engineErr, workloadErr); err != nil {
		return nil, err
	}
	var chosen []pairing
	for _, name := range knownWorkloads {
		for _, p := range possible {
			if p.workload.name == name && slices.Contains(workloads, name) && slices.Contains(engines, p.entrant.name) {
				chosen = append(chosen, p)
			}
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("%s does not run %s: try -engine all", engineList, workloadList)
	}
	return chosen, nil
}

func pick(what, list string, known []string) ([]string, error) {
	if list == "all" {
		return known, nil
	}
	names := strings.Split(strings.ReplaceAll(list, " ", ""), ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown %s %q: choose from %s, or all", what, name, strings.Join(known, ", "))
		}
	}
	return names, nil
}
