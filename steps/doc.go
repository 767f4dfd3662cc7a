// Package steps is the words that a process is written in. It opens no
// connection: give the [Definition] to orchestrator.Register to run it.
//
// A process works on one payload, a value of your own type P that is stored as
// JSON. Handlers are plain functions that change it. Nothing is ever replayed,
// so they may do anything.
//
// Every step has a name that is unique in its process. History, support staff
// and instances in flight all refer to it, so choose it to last.
//
// Do work with [Call] and [Tx], or give it to people with [Task] and to outside workers with [External].
// Wait with [Sleep] and [Wait]. Steer with [If],
// [Loop], [Parallel], [Scope] and [End]. Start other processes with [Child],
// [Each] and [HandOver]. Take signals and
// questions beside the work with [ScopeStep.Meanwhile]. A handler returns nil, an error to be retried, or one of
// [Reject], [Park] and [NotYet].
package steps
