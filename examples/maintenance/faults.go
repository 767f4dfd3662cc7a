package main

// fault is an instance, and what goes wrong with it. Each condition is SQL about its row.
type fault struct {
	key, process, story string
	// ready is how far it gets by itself, and mended where it stands once it has been swept and workers are back.
	ready, mended string
	// harm is SQL with {s} for the schema and {id} for the instance.
	harm string
}

const (
	waiting = `status = 'WAITING'`
	done    = `status = 'DONE'`
	row     = ` WHERE id = {id}`
)

var faults = []fault{
	{
		key: "order-1", process: "ship", story: "its worker died holding the lease", mended: done,
		harm: `UPDATE {s}.process_instance SET lease_token = gen_random_uuid(), claimed_at = now(), next_attempt_at = now()` + row,
	},
	{
		key: "order-2", process: "ship", story: "a script cleared its next_attempt_at", mended: done,
		harm: `UPDATE {s}.process_instance SET next_attempt_at = NULL` + row,
	},
	{
		key: "order-3", process: "collect", story: "its signal lies undelivered", ready: waiting, mended: done,
		harm: `INSERT INTO {s}.process_inbox (instance_id, kind, signal, body, created_at) VALUES ({id}, 'signal', 'collected', '{}', now())`,
	},
	{
		key: "order-4", process: "split", story: "it never heard that its child had finished", ready: childWaits, mended: done,
		harm: `UPDATE {s}.process_instance SET status = 'DONE', finished_at = now(), state = state::jsonb - 'tokens' || '{"end": {"status": "DONE"}}' WHERE parent_id = {id}`,
	},
	{
		key: "order-5", process: "split", story: "its row was deleted while its child lived on", ready: childWaits,
		harm: `DELETE FROM {s}.process_instance` + row,
	},
	{key: "order-6", process: "charge", story: "its step has been failing for too long", ready: `attempts = 1`, mended: `attempts = 2`},
	{key: "order-7", process: "approve", story: "it has waited longer than expected", ready: waiting},
	{key: "order-8", process: "notify", story: "a deploy removed a handler that it needs"},
	{
		key: "order-9", process: "ship", story: "it finished a year ago", ready: done,
		harm: `UPDATE {s}.process_instance SET finished_at = now() - interval '1 year'` + row,
	},
}

const childWaits = `EXISTS (SELECT FROM {s}.process_instance c WHERE c.parent_id = i.id AND c.status = 'WAITING')`
