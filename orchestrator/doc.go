// Package orchestrator is the engine that a service embeds. It runs processes,
// written with package steps, from tables in the service's own PostgreSQL.
//
// Install the tables with migrations.Up. Make an [Engine] with [New], give it
// each definition with [Register], and call [Engine.Run] on as many replicas as
// you like. The [Process] that Register returns starts, signals, cancels and
// reads instances by business key. A binary with no handlers gets one from [Open].
//
// Errors match the sentinels of this package with errors.Is.
package orchestrator
