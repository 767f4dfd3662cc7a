// Package tables says of each table whose its rows are, and which columns hold
// users' data. Confinement, erasure and the rotation of keys all go by this list,
// and a test fails for a table that is not in it.
package tables

// Owner says how to tell whose a row is.
type Owner int

const (
	// Engine rows are hidden from a confined caller.
	Engine Owner = iota
	// Shared rows may be read by any caller, and written by none that is confined.
	Shared
	// Process rows have the column process. All tenants share them, so a caller who is confined to some cannot write them.
	Process
	// Keyed rows have the column process, and a column with a tenant's key.
	Keyed
	// Instance rows have the column instance_id, and are erased with that instance.
	Instance
	// decisions are Shared, but one that was designed for a flow is hidden with that flow.
	decisions
	// instances is process_instance itself.
	instances
)

// Table describes one table.
type Table struct {
	Name  string
	Owner Owner
	// Key is the column of a Keyed table that tenant.Key made. An Instance table may
	// have one too: its rows then go by that, wherever it is not null.
	Key string
	// Indexed lists conditions, which between them cover all rows, under which an
	// index leads with instance_id. It is empty if one does for all rows.
	Indexed []string
	// Documents are written with SecretJSON, Texts with SecretText and Outlined with SecretOutlined.
	Documents, Texts, Outlined []string
	// Digests are written with store.Digester.
	Digests []string
}

// All has process_instance first.
var All = []Table{
	{Name: "process_instance", Owner: instances, Documents: []string{"payload", "metadata"}, Texts: []string{"reason", "last_error"}, Outlined: []string{"state"}},
	{Name: "process_step_log", Owner: Instance, Documents: []string{"change", "decision"}, Texts: []string{"detail"}},
	{
		Name: "process_inbox", Owner: Instance, Key: "business_key", Indexed: []string{"kind = 'signal'", "delivered_at IS NULL"},
		Outlined: []string{"body"}, Documents: []string{"answer"},
	},
	{Name: "process_promise", Owner: Instance},
	{Name: "process_item", Owner: Instance, Documents: []string{"payload"}},
	{Name: "process_event", Owner: Instance, Indexed: []string{"subscriber = ANY(ARRAY(SELECT name FROM {s}.process_subscriber))"}},
	{Name: "process_task_listing", Owner: Instance},
	{Name: "process_task_file", Owner: Instance, Texts: []string{"name", "content"}},
	{Name: "process_task", Owner: Instance, Key: "business_key", Documents: []string{"state"}},
	{Name: "process_external_task", Owner: Instance, Documents: []string{"input", "result", "locals"}, Texts: []string{"error_message", "error_details"}},
	{Name: "process_variable_type", Owner: Instance, Documents: []string{"type"}},
	{Name: "process_permit", Owner: Instance, Indexed: []string{"stage <> 'spent'", "check_at IS NOT NULL"}},
	{Name: "process_erasure", Owner: Instance},
	{Name: "process_label", Owner: Instance, Digests: []string{"value", "term"}},
	{Name: "process_label_signal", Owner: Instance, Key: "label", Documents: []string{"body"}, Texts: []string{"value"}, Digests: []string{"digest"}},
	{Name: "process_queue_member", Owner: Instance},
	{Name: "process_schedule", Owner: Keyed, Key: "name", Documents: []string{"payload"}},
	{Name: "process_definition", Owner: Process},
	{Name: "process_decision", Owner: decisions},
	{Name: "process_decision_file", Owner: Shared},
	{Name: "process_deployment", Owner: Process},
	{Name: "process_design", Owner: Process},
	{Name: "process_design_release", Owner: Process},
	{Name: "process_request", Owner: Instance},
	{Name: "process_request_number"},
	{Name: "process_schema", Owner: Shared},
	{Name: "process_worker", Owner: Shared},
	{Name: "process_key", Texts: []string{"secret"}},
	{Name: "process_subscriber"},
	{Name: "process_turn"},
	{Name: "process_sweep", Texts: []string{"error"}, Outlined: []string{"report"}},
	{Name: "process_sweep_job"},
	{Name: "process_sweep_total"},
}

// Named returns the table of this name, and whether there is one.
func Named(name string) (Table, bool) {
	for _, t := range All {
		if t.Name == name {
			return t, true
		}
	}
	return Table{}, false
}
