package bank

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/steptable/steptable/shards"
)

// Layout is the schemas that the bank runs on, as a flag.
type Layout struct{ shards.Layout }

// Set reads key:N or tenant:N, and nothing as one schema.
func (l *Layout) Set(text string) (err error) {
	if text == "" {
		return nil
	}
	by, count, _ := strings.Cut(text, ":")
	l.By = shards.By(by)
	if l.Count, err = strconv.Atoi(count); err != nil {
		return errors.New("write key:N or tenant:N")
	}
	_, err = l.Schemas("")
	return err
}

// String is what Set reads.
func (l Layout) String() string {
	if l.Count == 0 {
		return ""
	}
	return fmt.Sprint(l.By, ":", l.Count)
}

// HasLimits reports whether a step may have a limit.
func (l Layout) HasLimits() bool { return l.Count == 0 }

// HasQueuesAndLabels reports whether there are queues, and signals by label.
func (l Layout) HasQueuesAndLabels() bool { return l.By != shards.Key }

// Fit takes out of the nth order what the layout refuses, and gives it a tenant if that chooses its schema.
func (l Layout) Fit(o Order, n int) Order {
	if !l.HasQueuesAndLabels() {
		o.Queue, o.Traced = "", false
	}
	if l.By == shards.Tenant {
		o.Tenant = fmt.Sprint("branch-", n/queueSpan%(4*l.Count))
	}
	return o
}
