package graph

import (
	"fmt"
	"time"
)

// Kind says what a node does when a token enters it.
type Kind string

// The kinds of node.
const (
	// Call runs Handler outside any transaction, at least once. With Work
	// it is a hybrid: a handler that declines hands the step to a person.
	Call Kind = "call"
	// Tx runs Handler in the transaction that records its result.
	Tx Kind = "tx"
	// Task waits for people, as Work describes.
	Task Kind = "task"
	// External waits for an outside worker, as Work describes.
	External Kind = "external"
	// Wait does nothing until one of its Triggers ends it.
	Wait Kind = "wait"
	// Spawn starts a child instance for each item that Handler lists.
	Spawn Kind = "spawn"
	// Scope starts a token at each of Entries and goes on when they have all
	// ended, or when Need of them have.
	Scope Kind = "scope"

	// Pass goes straight on. With no edges it ends the token.
	Pass Kind = "pass"
	// Choice takes the first edge whose condition holds, else the default.
	Choice Kind = "choice"
	// Split takes every edge whose condition holds or that has none, else the default.
	Split Kind = "split"
	// Join waits for a token from each incoming edge, then leaves as a Split does.
	Join Kind = "join"
	// Merge waits until no other token can still arrive, then leaves as a Split does.
	Merge Kind = "merge"
	// Compensate undoes its scope's finished work, or only Target's, and goes on.
	Compensate Kind = "compensate"
	// Escalate fires the nearest OnEscalation trigger for Code around it, here or
	// in an ancestor instance, and goes on. With no such trigger it only goes on.
	Escalate Kind = "escalate"

	// Throw rejects with Code.
	Throw Kind = "throw"
	// Exit stops the rest of its scope without undo; the scope goes on.
	Exit Kind = "exit"
	// Finish stops everything else without undo and ends the instance, with Code as its reason.
	Finish Kind = "finish"
	// HandOver finishes and starts Children.Process with the one item that Handler lists.
	HandOver Kind = "handover"
)

// Node is one step, gateway, event or scope.
type Node struct {
	// ID is unique in the graph. State and history refer to it.
	ID string `json:"id"`
	// Label is what people see, if that is not ID.
	Label string `json:"label,omitempty"`
	Kind  Kind   `json:"kind"`
	// Scope is the ID of the enclosing Scope node, "" at the top.
	Scope string `json:"scope,omitempty"`
	// Hidden marks a node that a builder added; passing it is not logged.
	Hidden bool `json:"hidden,omitempty"`
	// Next are the ways on. A node that is no gateway takes all of them.
	Next []Edge `json:"next,omitempty"`
	// Triggers are the events that the node listens for while a token is in it.
	Triggers []Trigger `json:"triggers,omitempty"`

	Handler Ref           `json:"handler,omitzero"`
	Retry   Retry         `json:"retry,omitzero"`
	Timeout time.Duration `json:"timeout,omitempty"`
	Limits  []Limit       `json:"limits,omitempty"`
	// RejectWhenExhausted turns the last failed attempt into a rejection.
	RejectWhenExhausted bool `json:"rejectWhenExhausted,omitempty"`
	// Undo is the ID of the node that takes this one back. That node has no
	// edges, and names this one in UndoOf.
	Undo   string `json:"undo,omitempty"`
	UndoOf string `json:"undoOf,omitempty"`
	// NoReturn empties the undo list when the node completes.
	NoReturn bool `json:"noReturn,omitempty"`
	// Overdue is how long a token may stay here before it is reported.
	Overdue time.Duration `json:"overdue,omitempty"`

	Entries []string `json:"entries,omitempty"`
	// Need, if set, is how many Entries must complete. Each entry is then a Scope.
	Need     int       `json:"need,omitempty"`
	Children *Children `json:"children,omitempty"`
	Work     *WorkSpec `json:"offer,omitempty"`
	Code     string    `json:"code,omitempty"`
	Target   string    `json:"target,omitempty"`

	// Locals gives each run of a scope variables of its own; see Frame.
	Locals bool `json:"locals,omitempty"`
	// Finally are Call nodes inside a scope. They run in turn when its work has
	// ended or been stopped, unless the instance is terminated.
	Finally []string `json:"finally,omitempty"`
	// WhenStopped leaves one of them out if the work has ended by itself.
	WhenStopped bool `json:"whenStopped,omitempty"`
	// Passes makes a scope a multi-instance loop. Its one entry counts the passes,
	// and that step's edge is taken once for each. One more begins whenever the
	// loop has none, or the instance has fewer branches than this.
	Passes int `json:"passes,omitempty"`
	// Exclusive lets only one of the passes work at a time. The others may wait for people and events.
	Exclusive bool `json:"exclusive,omitempty"`
	// EndsPass counts the pass around the node as completed when a token enters.
	EndsPass bool `json:"endsPass,omitempty"`
	// Doors, if set, has a scope begin at only one of Entries, chosen by the node that leads to it.
	Doors map[string]string `json:"doors,omitempty"`
	// Outer is the scope that an Exit stops, or out to which a Compensate reaches, if that is not its own.
	Outer string `json:"outer,omitempty"`
}

// CodeCancel is the rejection that cancels a BPMN transaction. Only a trigger with this very code catches it.
const CodeCancel = "transaction cancelled"

// Edge leads to another node of the same scope.
type Edge struct {
	To    string `json:"to"`
	Label string `json:"label,omitempty"`
	// When is the condition, on the edges of a gateway only.
	When    Ref  `json:"when,omitzero"`
	Default bool `json:"default,omitempty"`
}

// Children describes the instances that a Spawn or HandOver node starts.
type Children struct {
	Process string `json:"process"`
	// Limit is how many run at once.
	Limit int `json:"limit,omitempty"`
	// Tolerate goes on when a child is rejected or cancelled.
	Tolerate bool `json:"tolerate,omitempty"`
	// Collect, if set, is given the ended children and changes the payload.
	Collect Ref `json:"collect,omitzero"`
	// Until, if set, is asked after each child ends whether to cancel the rest.
	Until Ref `json:"until,omitzero"`
	// UndoPastNoReturn undoes earlier work even if a child has passed a point of no return.
	UndoPastNoReturn bool `json:"undoPastNoReturn,omitempty"`
	// Computed says that Handler names the process. Process is then only a description.
	Computed bool `json:"computed,omitempty"`
	// KeepsWork treats a child that comes from a file like a scope: an event that
	// interrupts it, or a rejection of its own that is caught here, undoes nothing.
	// Collect then also runs before the child's rejection or escalation is raised.
	KeepsWork bool `json:"keepsWork,omitempty"`
}

// Role is the part that a piece of user code plays.
type Role string

// The roles of user code.
const (
	RoleCall      Role = "call"
	RoleTx        Role = "tx"
	RoleUndo      Role = "undo"
	RoleUndoTx    Role = "undo tx"
	RoleCondition Role = "condition"
	RoleDate      Role = "date"
	RoleApply     Role = "apply"
	RoleItems     Role = "items"
	RoleCollect   Role = "collect"
	RoleAssign    Role = "assign"
	RoleKey       Role = "key"
	RoleReply     Role = "reply"
)

// Ref names user code, which a worker finds by role and name.
type Ref struct {
	Role Role   `json:"role"`
	Name string `json:"name"`
	// Spec is set by file loaders: an expression, mapping or other recipe from
	// which their resolver builds the code.
	Spec string `json:"spec,omitempty"`
}

// IsZero reports whether r names nothing.
func (r Ref) IsZero() bool { return r == Ref{} }

func (r Ref) String() string { return fmt.Sprintf("%s %q", r.Role, r.Name) }

// Title is the node's name for people.
func (n *Node) Title() string {
	if n.Label != "" {
		return n.Label
	}
	return n.ID
}

// Trigger returns the trigger with this name, or nil.
func (n *Node) Trigger(name string) *Trigger {
	for i := range n.Triggers {
		if n.Triggers[i].Name == name {
			return &n.Triggers[i]
		}
	}
	return nil
}

// Successors lists the targets of the node's edges and triggers.
func (n *Node) Successors() []string {
	ids := make([]string, 0, len(n.Next)+len(n.Triggers))
	for _, edge := range n.Next {
		ids = append(ids, edge.To)
	}
	for _, trigger := range n.Triggers {
		ids = append(ids, trigger.Next)
	}
	return ids
}

// IsStep reports whether a token does work or waits in the node.
func (n *Node) IsStep() bool {
	switch n.Kind {
	case Call, Tx, Task, External, Wait, Spawn:
		return true
	}
	return false
}

// IsGateway reports whether the node's edges may carry conditions.
func (n *Node) IsGateway() bool {
	return n.Kind == Choice || n.Kind == Split || n.Kind == Join || n.Kind == Merge
}

// IsJoin reports whether the node is a gateway at which tokens wait for each other.
func (n *Node) IsJoin() bool { return n.Kind == Join || n.Kind == Merge }

func (n *Node) refs() []Ref {
	refs := []Ref{n.Handler}
	for _, edge := range n.Next {
		refs = append(refs, edge.When)
	}
	for _, trigger := range n.Triggers {
		refs = append(refs, trigger.Apply, trigger.Date, trigger.When)
	}
	for _, limit := range n.Limits {
		refs = append(refs, limit.Key)
	}
	if n.Children != nil {
		refs = append(refs, n.Children.Collect, n.Children.Until)
	}
	if n.Work != nil {
		refs = append(refs, n.Work.refs()...)
	}
	return refs
}
