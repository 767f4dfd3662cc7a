package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"text/tabwriter"
)

// series is the results of one pairing, a round each.
type series struct {
	pairing
	results []result
}

// compare measures every pairing once a round, so that a slow spell of the
// machine falls on all alike, and prints the medians.
func compare(ctx context.Context, url string, pairings []pairing, o options) error {
	all := make([]series, len(pairings))
	rounds := cmp.Or(o.rounds, 3)
	for round := range rounds {
		for turn := range pairings {
			i := (turn + round) % len(pairings) // no engine always goes first
			p := pairings[i]
			fmt.Fprintf(os.Stderr, "round %d of %d: ", round+1, rounds)
			r, err := measureInChild(ctx, url, p, o)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", p.entrant.name, p.workload.name, err)
			}
			all[i] = series{p, append(all[i].results, r)}
		}
	}
	return report(os.Stdout, all)
}

// measureInChild gives a measurement a process, and so a peak RSS, of its own.
func measureInChild(ctx context.Context, url string, p pairing, o options) (r result, err error) {
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	child := exec.CommandContext(ctx, self, "-engine", p.entrant.name, "-workload", p.workload.name,
		"-n", strconv.Itoa(o.instances), "-idle", strconv.Itoa(o.idleRows), "-timeout", o.timeout.String())
	child.Env = append(os.Environ(), "DATABASE_URL="+url)
	child.Stderr = os.Stderr
	child.Cancel = func() error { return child.Process.Signal(os.Interrupt) } // let it drop its schema
	line, err := child.Output()
	if err != nil {
		return r, err
	}
	fmt.Fprintf(os.Stderr, "%s", line)
	err = json.Unmarshal(line, &r)
	return r, err
}

func report(out io.Writer, all []series) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "workload\tengine\tmedian\trange\tspeed vs best peer\tvs own base\tWAL B each\tpeak RSS MB")
	for _, s := range all {
		figures, format, unit := s.sorted(headline), "%.0f", " "+s.workload.unit()+"/s"
		if s.workload.shape == oneAtATime {
			format, unit = "%.2f", " ms p50"
		}
		fmt.Fprintf(table, "%s\t%s\t"+format+unit+"\t"+format+"-"+format+"\t%s\t%s\t%.0f\t%.0f\n",
			s.workload.name, s.entrant.name, median(figures), figures[0], figures[len(figures)-1],
			s.ratio(all, func(other series) bool {
				return other.entrant.peer && other.workload.name == cmp.Or(s.workload.variantOf, s.workload.name)
			}),
			s.ratio(all, func(other series) bool {
				return other.entrant.name == s.entrant.name && other.workload.name == s.workload.variantOf
			}),
			median(s.sorted(func(r result) float64 { return r.WALBytesEach })),
			median(s.sorted(func(r result) float64 { return r.PeakRSSMB })))
	}
	if !all[0].results[0].Durable {
		fmt.Fprintln(table, "\nThe server has fsync or synchronous_commit off: these are not the figures of durable steps.")
	}
	return table.Flush()
}

// headline is the one of the two figures that a workload has.
func headline(r result) float64 { return cmp.Or(r.PerSecond, r.P50Millis) }

// speed is the median figure, turned so that more is better.
func (s series) speed() float64 {
	figure := median(s.sorted(headline))
	if s.workload.shape == oneAtATime {
		return 1 / figure
	}
	return figure
}

// ratio says how many times as fast s is as the fastest rival, if there is one.
func (s series) ratio(all []series, isRival func(series) bool) string {
	var best float64
	for _, other := range all {
		if isRival(other) {
			best = max(best, other.speed())
		}
	}
	if best == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2fx", s.speed()/best)
}

func (s series) sorted(figure func(result) float64) []float64 {
	figures := make([]float64, len(s.results))
	for i, r := range s.results {
		figures[i] = figure(r)
	}
	slices.Sort(figures)
	return figures
}

func median(sorted []float64) float64 {
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
