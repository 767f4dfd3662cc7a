package main

import (
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestPartitionLog(t *testing.T) {
	pgtest.SkipOnCitus(t, "a distributed log cannot be partitioned")
	d := newDesk(t)
	d.service("checkout", "await pickup")
	d.want(0, "Started", "start", "checkout", "1001", "--payload", `{}`)

	d.want(exitFailure, "such as 24h", "partition-log", "--span", "0s")
	d.want(0, "covers 24h", "partition-log")
	d.want(0, "covers 168h", "partition-log", "--span", "168h")

	d.want(0, "1001", "show", "1001")
}
