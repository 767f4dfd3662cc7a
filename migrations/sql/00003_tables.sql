-- +goose Up
LOCK TABLE steptable.process_instance;

-- A tenant's business_key also ends with chr(31) and the tenant's name.
ALTER TABLE steptable.process_instance ADD COLUMN tenant text;

-- What is left of an erased key: its last instance, emptied. Retention keeps it.
CREATE TABLE steptable.process_erasure (
    instance_id uuid PRIMARY KEY,
    -- False until all else of its tree is gone.
    complete    boolean NOT NULL
);

CREATE INDEX process_erasure_incomplete ON steptable.process_erasure (instance_id) WHERE NOT complete;

-- The engine's own secrets, encrypted with the host's keys.
CREATE TABLE steptable.process_key (
    name       text PRIMARY KEY,
    secret     text NOT NULL,
    created_by xid8 NOT NULL DEFAULT pg_current_xact_id()
);

-- The types that Camunda's workers gave to variables, where JSON cannot tell
-- them: a Date, a small Long, a Java class. A family shares its root's.
CREATE TABLE steptable.process_variable_type (
    instance_id uuid  NOT NULL REFERENCES steptable.process_instance ON DELETE CASCADE,
    name        text  NOT NULL,
    type        jsonb NOT NULL,
    PRIMARY KEY (instance_id, name)
);

-- One row for each promise of each run of a scope.
CREATE TABLE steptable.process_promise (
    instance_id     uuid        NOT NULL REFERENCES steptable.process_instance ON DELETE CASCADE,
    started_at      timestamptz NOT NULL,
    due_at          timestamptz NOT NULL,
    -- When the scope's work ended. A missed promise has none while that goes on.
    ended_at        timestamptz,
    run             integer     NOT NULL,
    process_version integer     NOT NULL,
    process         text        NOT NULL,
    step            text        NOT NULL,
    name            text        NOT NULL,
    -- OPEN, KEPT, MISSED or DROPPED. One that is OPEN after due_at is missed too:
    -- its instance is paused, or no worker has come to it yet.
    status          text        NOT NULL,
    PRIMARY KEY (instance_id, run, name)
);

CREATE INDEX process_promise_missed ON steptable.process_promise (process, started_at, instance_id, run) WHERE status = 'MISSED';
CREATE INDEX process_promise_unended ON steptable.process_promise (due_at) WHERE ended_at IS NULL;

-- The files that people upload in forms. instance_id is null while a file waits for its instance to start.
CREATE TABLE steptable.process_task_file (
    id          uuid        PRIMARY KEY,
    instance_id uuid        REFERENCES steptable.process_instance ON DELETE CASCADE,
    number      bigint      GENERATED ALWAYS AS IDENTITY,
    uploaded_at timestamptz NOT NULL,
    size        bigint      NOT NULL,
    uploaded_by text        NOT NULL,
    name        text        NOT NULL,
    -- In base64.
    content     text        NOT NULL
);

CREATE INDEX process_task_file_instance ON steptable.process_task_file (instance_id, number);

-- One value of one label. With encryption, value and term are keyed hashes.
CREATE TABLE steptable.process_label (
    instance_id uuid        NOT NULL REFERENCES steptable.process_instance ON DELETE CASCADE,
    since       timestamptz NOT NULL,
    name        text COLLATE "C" NOT NULL,
    value       text COLLATE "C" NOT NULL,
    -- The value in lower case, for search.
    term        text COLLATE "C" NOT NULL,
    PRIMARY KEY (instance_id, name, value)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX process_label_term ON steptable.process_label (term, instance_id);

-- A signal that was sent to a label, or a broadcast. Once delivered, the row only refuses duplicates.
CREATE TABLE steptable.process_label_signal (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at   timestamptz NOT NULL,
    expires_at   timestamptz NOT NULL,
    -- When to look for its recipient again. Null once it is delivered or has expired.
    check_at     timestamptz,
    delivered_at timestamptz,
    -- The first recipient, with which the row is deleted. No foreign key, as in process_inbox.
    instance_id  uuid,
    process      text        NOT NULL,
    -- Empty for a broadcast. It ends with its tenant's name, as a business key does.
    label        text        NOT NULL,
    -- As process_label.value.
    digest       text COLLATE "C" NOT NULL,
    signal       text        NOT NULL,
    message_id   text        NOT NULL,
    actor        text,
    value        text,
    body         jsonb,
    UNIQUE (digest, message_id, signal, label, process)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX process_label_signal_waiting ON steptable.process_label_signal (digest) WHERE check_at IS NOT NULL;
CREATE INDEX process_label_signal_check ON steptable.process_label_signal (check_at) WHERE check_at IS NOT NULL;
CREATE INDEX process_label_signal_unmatched ON steptable.process_label_signal (id) WHERE delivered_at IS NULL;
CREATE INDEX process_label_signal_ownerless ON steptable.process_label_signal (expires_at) WHERE instance_id IS NULL;
CREATE INDEX process_label_signal_owner ON steptable.process_label_signal (instance_id) WHERE instance_id IS NOT NULL;

-- A live instance's place in a queue. No foreign key: a place that vanished with its instance would not be passed on.
CREATE TABLE steptable.process_queue_member (
    instance_id uuid        PRIMARY KEY,
    -- The order of the starts.
    id          bigint      GENERATED ALWAYS AS IDENTITY,
    joined_at   timestamptz NOT NULL,
    -- Null while it waits for its turn.
    admitted_at timestamptz,
    -- It ends with its tenant's name, as a business key does.
    queue       text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX process_queue_member_waiting ON steptable.process_queue_member (queue, id) WHERE admitted_at IS NULL;
CREATE UNIQUE INDEX process_queue_member_admitted ON steptable.process_queue_member (queue) WHERE admitted_at IS NOT NULL;

CREATE TABLE steptable.process_decision_file (
    digest text PRIMARY KEY,
    source bytea NOT NULL
);

CREATE TABLE steptable.process_decision (
    key         text        NOT NULL,
    version     integer     NOT NULL,
    fingerprint text        NOT NULL,
    -- The version with the highest activation is the current one.
    activation  bigint      NOT NULL,
    name        text        NOT NULL,
    tag         text        NOT NULL,
    -- The file that deployed this version last.
    file        text        NOT NULL REFERENCES steptable.process_decision_file,
    deployed_at timestamptz NOT NULL,
    PRIMARY KEY (key, version),
    UNIQUE (key, fingerprint),
    UNIQUE (key, activation)
);

-- Each time that a file became the current version. For a decision, process is the decision's key.
CREATE TABLE steptable.process_deployment (
    id          bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Made by the client, so that a repeated commit is recorded once.
    request     uuid        NOT NULL,
    deployed_at timestamptz NOT NULL,
    version     integer     NOT NULL,
    decision    boolean     NOT NULL,
    process     text        NOT NULL,
    actor       text
);

CREATE INDEX process_deployment_latest ON steptable.process_deployment (process, decision, id);

-- The designer's drafts. kind is 'flow' or 'table'. process is whose designers may change it:
-- a flow's own key, or that of the flow that a table was made for. summary is the part of
-- document that lists need, and source the other tool's file that it was read from.
CREATE TABLE steptable.process_design (
    kind       text        NOT NULL,
    key        text        NOT NULL,
    process    text        NOT NULL,
    revision   bigint      NOT NULL,
    updated_by text        NOT NULL,
    updated_at timestamptz NOT NULL,
    summary    text        NOT NULL,
    document   text        NOT NULL,
    source     bytea,
    PRIMARY KEY (kind, key)
);

-- Each publication and rollback. version is the process's or the decision's, and file what was deployed.
CREATE TABLE steptable.process_design_release (
    kind         text        NOT NULL,
    key          text        NOT NULL,
    number       integer     NOT NULL,
    process      text        NOT NULL,
    version      integer     NOT NULL,
    rollback     boolean     NOT NULL,
    published_by text        NOT NULL,
    published_at timestamptz NOT NULL,
    note         text        NOT NULL,
    changes      text        NOT NULL,
    summary      text        NOT NULL,
    document     text        NOT NULL,
    source       bytea,
    file         bytea       NOT NULL,
    PRIMARY KEY (kind, key, number),
    FOREIGN KEY (kind, key) REFERENCES steptable.process_design
);

-- Who filed each request. token is that of the form, so that sending it twice makes one request.
CREATE TABLE steptable.process_request (
    instance_id uuid PRIMARY KEY REFERENCES steptable.process_instance ON DELETE CASCADE,
    requester   text NOT NULL,
    token       text NOT NULL,
    UNIQUE (requester, token)
);

CREATE INDEX process_request_of ON steptable.process_request (requester, instance_id);

-- The last number that each prefix has given out.
CREATE TABLE steptable.process_request_number (
    prefix text PRIMARY KEY,
    last   bigint NOT NULL
);
