// Package camunda is the wire format of Camunda 7's external-task REST API,
// shared by the server and the client. It imports nothing of the engine.
package camunda

import "encoding/json"

// DateLayout is how the protocol writes a time.
const DateLayout = "2006-01-02T15:04:05.000-0700"

// The extension properties that every task carries.
const (
	IdempotencyKey = "idempotencyKey"
	ForwardKey     = "forwardKey"
	OutcomeUnknown = "outcomeUnknown"
)

// Fetch is the body of fetchAndLock. All durations in this package are milliseconds.
type Fetch struct {
	WorkerID             string  `json:"workerId"`
	MaxTasks             int     `json:"maxTasks"`
	AsyncResponseTimeout int64   `json:"asyncResponseTimeout,omitempty"`
	Topics               []Topic `json:"topics"`
}

// Topic is one subscription of a Fetch.
type Topic struct {
	TopicName    string `json:"topicName"`
	LockDuration int64  `json:"lockDuration"`
	// Variables is nil for all of them.
	Variables []string `json:"variables,omitzero"`
	// DeserializeValues asks for lists and objects as they are, not as JSON in a string.
	DeserializeValues bool `json:"deserializeValues,omitempty"`

	BusinessKey                 string                     `json:"businessKey,omitempty"`
	ProcessDefinitionID         string                     `json:"processDefinitionId,omitempty"`
	ProcessDefinitionIDIn       []string                   `json:"processDefinitionIdIn,omitempty"`
	ProcessDefinitionKey        string                     `json:"processDefinitionKey,omitempty"`
	ProcessDefinitionKeyIn      []string                   `json:"processDefinitionKeyIn,omitempty"`
	ProcessDefinitionVersionTag string                     `json:"processDefinitionVersionTag,omitempty"`
	ProcessVariables            map[string]json.RawMessage `json:"processVariables,omitempty"`
	TenantIDIn                  []string                   `json:"tenantIdIn,omitempty"`
	WithoutTenantID             bool                       `json:"withoutTenantId,omitempty"`
}

// Task is a locked task. Fields with no value are null, not absent.
type Task struct {
	ID                   string            `json:"id"`
	TopicName            string            `json:"topicName"`
	WorkerID             string            `json:"workerId"`
	ActivityID           string            `json:"activityId"`
	ActivityInstanceID   string            `json:"activityInstanceId"`
	ExecutionID          string            `json:"executionId"`
	ProcessInstanceID    string            `json:"processInstanceId"`
	ProcessDefinitionID  string            `json:"processDefinitionId"`
	ProcessDefinitionKey string            `json:"processDefinitionKey"`
	VersionTag           *string           `json:"processDefinitionVersionTag"`
	TenantID             *string           `json:"tenantId"`
	BusinessKey          string            `json:"businessKey"`
	CreateTime           string            `json:"createTime"`
	LockExpirationTime   string            `json:"lockExpirationTime"`
	Priority             int               `json:"priority"`
	Suspended            bool              `json:"suspended"`
	Retries              *int              `json:"retries"`
	ErrorMessage         *string           `json:"errorMessage"`
	ErrorDetails         *string           `json:"errorDetails"`
	Variables            Variables         `json:"variables"`
	ExtensionProperties  map[string]string `json:"extensionProperties"`
}

// Report is the body of every request about one task; each uses some of its fields.
type Report struct {
	WorkerID       string    `json:"workerId"`
	Variables      Variables `json:"variables,omitempty"`
	LocalVariables Variables `json:"localVariables,omitempty"`
	ErrorCode      string    `json:"errorCode,omitempty"`
	ErrorMessage   string    `json:"errorMessage,omitempty"`
	ErrorDetails   string    `json:"errorDetails,omitempty"`
	Retries        *int32    `json:"retries,omitempty"`
	RetryTimeout   *int64    `json:"retryTimeout,omitempty"`
	LockDuration   int64     `json:"lockDuration,omitempty"`
	NewDuration    int64     `json:"newDuration,omitempty"`
}

// Start is the body of a request to start an instance.
type Start struct {
	BusinessKey           string            `json:"businessKey"`
	Variables             Variables         `json:"variables"`
	WithVariablesInReturn bool              `json:"withVariablesInReturn"`
	StartInstructions     []json.RawMessage `json:"startInstructions"`
}

// Instance is a process instance.
type Instance struct {
	ID            string     `json:"id"`
	DefinitionID  string     `json:"definitionId"`
	DefinitionKey string     `json:"definitionKey"`
	BusinessKey   string     `json:"businessKey"`
	Ended         bool       `json:"ended"`
	Suspended     bool       `json:"suspended"`
	TenantID      *string    `json:"tenantId"`
	Links         []struct{} `json:"links"`
	Variables     Variables  `json:"variables,omitzero"`
}

// Message is the body of a request to correlate a message.
type Message struct {
	MessageName           string    `json:"messageName"`
	BusinessKey           string    `json:"businessKey"`
	ProcessInstanceID     string    `json:"processInstanceId"`
	TenantID              string    `json:"tenantId"`
	CorrelationKeys       Variables `json:"correlationKeys"`
	LocalCorrelationKeys  Variables `json:"localCorrelationKeys"`
	ProcessVariables      Variables `json:"processVariables"`
	ProcessVariablesLocal Variables `json:"processVariablesLocal"`
	TriggeredScope        Variables `json:"processVariablesToTriggeredScope"`
	All                   bool      `json:"all"`
	ResultEnabled         bool      `json:"resultEnabled"`
}

// Correlation is one recipient of a Message: an Execution that waited, or a ProcessInstance that it started.
type Correlation struct {
	ResultType      string     `json:"resultType"`
	Execution       *Execution `json:"execution"`
	ProcessInstance *Instance  `json:"processInstance"`
}

// Execution stands for an instance that has received a message.
type Execution struct {
	ID                string  `json:"id"`
	ProcessInstanceID string  `json:"processInstanceId"`
	Ended             bool    `json:"ended"`
	TenantID          *string `json:"tenantId"`
}

// Modification is the body of a request to change an instance's variables.
type Modification struct {
	Modifications Variables `json:"modifications"`
	Deletions     []string  `json:"deletions"`
}

// Error is a refusal: its body, and the HTTP status that goes with it.
type Error struct {
	Status  int    `json:"-"`
	Type    string `json:"type"`
	Message string `json:"message"`
	Code    *int   `json:"code"`
}

func (e *Error) Error() string { return e.Message }
