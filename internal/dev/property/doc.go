// Package property holds the tests that put the public API through random
// definitions, inputs and payload types. They are seeded, and shrink a failure
// to a small case. For a long run:
//
//	go test ./internal/dev/property -timeout 2h -rapid.checks 2000 -rapid.seed 7 -full-size
//
// Half of the cases run on encrypted rows, and half on a partitioned log. The driver and the pooler are those of package pgtest.
package property
