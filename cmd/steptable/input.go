package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/orchestrator"
)

const jsonForms = "`JSON`, @file, or - for standard input"

// read returns a file's first limit bytes and one more, or for "-" those of standard input.
func (c *cli) read(name string, limit int) ([]byte, error) {
	source := c.stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	return io.ReadAll(io.LimitReader(source, int64(limit)+1))
}

// readText is read for text, which a byte-order mark may say is UTF-16.
func (c *cli) readText(name string, limit int) ([]byte, error) {
	data, err := c.read(name, limit)
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, fmt.Errorf("%s is too large: it has more than %d bytes", name, limit)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// jsonOf reads the value of a flag that takes jsonForms. It returns nil for "".
func (c *cli) jsonOf(flag, value string) (json.RawMessage, error) {
	if value == "" {
		return nil, nil
	}
	data := []byte(value)
	if name, isFile := strings.CutPrefix(value, "@"); isFile || value == "-" {
		var err error
		if data, err = c.readText(name, 8*c.maxPayload); err != nil { // with room for indentation and UTF-16
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
	}
	canonical, err := payload.Canonical(bytes.TrimSpace(data))
	if err != nil {
		return nil, misuse(`--%s: %w; give JSON in single quotes, such as '{"a": 1}', or @file`, flag, err)
	}
	return canonical, nil
}

// moment is a flag for a time: a date, a full time, or a duration from now, ahead or into the past.
type moment struct {
	at   *time.Time
	past bool
}

func (m moment) Type() string   { return "time" }
func (m moment) String() string { return "" }

func (m moment) Set(value string) error {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, value); err == nil {
			*m.at = t
			return nil
		}
	}
	d, err := time.ParseDuration(value)
	if err != nil || d < 0 {
		return fmt.Errorf("write a date in UTC (2026-03-01), a time with its zone (2026-03-01T09:00:00Z) or a duration (90m, 48h)")
	}
	if m.past {
		d = -d
	}
	*m.at = time.Now().Add(d)
	return nil
}

// selection is the flags that choose instances.
type selection struct {
	filter   orchestrator.Filter
	statuses []string
	field    string
	label    string
	flags    *pflag.FlagSet
}

func newSelection() *selection {
	s := &selection{flags: pflag.NewFlagSet("", pflag.ContinueOnError)}
	f := &s.filter
	s.flags.StringVar(&f.Process, "process", "", "only instances of this process")
	s.flags.IntVar(&f.Version, "version", 0, "only those on this version")
	s.flags.StringSliceVar(&s.statuses, "status", nil, "only those with one of these statuses, such as failed,paused")
	s.flags.BoolVar(&f.Live, "live", false, "only those that have not ended")
	s.flags.StringVar(&f.Step, "step", "", "only those at this step")
	s.flags.StringVar(&f.LastError, "error", "", "only those with exactly this last error")
	s.flags.StringVar(&f.KeyPrefix, "key-prefix", "", "only those whose business key begins so")
	s.flags.StringVar(&f.ParentID, "parent", "", "only the children of the instance with this `id`")
	s.flags.Var(moment{&f.CreatedFrom, true}, "since", "only those started since a date, a time or a duration ago")
	s.flags.Var(moment{&f.CreatedBefore, true}, "before", "only those started before a date, a time or a duration ago")
	s.flags.StringVar(&s.label, "label", "", "only those with this label, as `name=value`, or only a value for any label")
	s.flags.StringVar(&s.field, "field", "", "only those with this `path=value` in the payload, such as customer.country=DE")
	return s
}

// given lists the flags that were set.
func (s *selection) given() (names []string) {
	s.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			names = append(names, flag.Name)
		}
	})
	return names
}

func (s *selection) parse() (orchestrator.Filter, error) {
	// An unset shell variable must not widen a bulk repair.
	for _, name := range s.given() {
		if flag := s.flags.Lookup(name); flag.Value.Type() == "string" && flag.Value.String() == "" || name == "status" && len(s.statuses) == 0 {
			return s.filter, misuse("--%s is empty; give it a value or leave it out", name)
		}
	}
	filter := s.filter
	for _, status := range s.statuses {
		filter.Statuses = append(filter.Statuses, orchestrator.Status(strings.ToUpper(strings.TrimSpace(status))))
	}
	if filter.LabelName, filter.LabelValue = labelFilter(s.label); s.label != "" && filter.LabelValue == "" {
		return filter, misuse("--label has no value; write name=value")
	}
	var paired bool
	if filter.PayloadField, filter.PayloadValue, paired = strings.Cut(s.field, "="); s.field != "" && (!paired || filter.PayloadField == "") {
		return filter, misuse("--field takes a path and a value, such as customer.country=DE")
	}
	return filter, nil
}

// signature adds the flags that say who acts and why.
func (c *cli) signature(flags *pflag.FlagSet, actor, reason *string) {
	c.actorFlag(flags, actor)
	flags.StringVarP(reason, "reason", "m", "", "why, for the history (required)")
}

func (c *cli) actorFlag(flags *pflag.FlagSet, actor *string) {
	login := ""
	if u, err := user.Current(); err == nil {
		login = u.Username
	}
	flags.StringVar(actor, "actor", cmp.Or(c.getenv("STEPTABLE_ACTOR"), login), "who acts, for the history (STEPTABLE_ACTOR)")
}

func requireReason(reason string) error {
	if strings.TrimSpace(reason) == "" {
		return misuse("say why with --reason; it goes in the history")
	}
	return nil
}
