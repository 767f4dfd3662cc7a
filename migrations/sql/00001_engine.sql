-- +goose Up
CREATE TABLE steptable.process_schema (
    version integer PRIMARY KEY
);
INSERT INTO steptable.process_schema VALUES (1);

CREATE TABLE steptable.process_definition (
    id          bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    process     text        NOT NULL,
    version     integer     NOT NULL,
    fingerprint text        NOT NULL,
    -- The version with the highest activation takes starts by name.
    activation  bigint      NOT NULL,
    created_at  timestamptz NOT NULL,
    used_at     timestamptz NOT NULL,
    -- json, not jsonb: the fields of a form keep their order.
    graph       json        NOT NULL,
    PRIMARY KEY (process, version),
    UNIQUE (process, fingerprint)
);

-- The columns that every step changes come last, because PostgreSQL leaves the
-- unchanged front of a row out of the WAL. The free space keeps those updates
-- on their page, where they touch no index.
CREATE TABLE steptable.process_instance (
    id              uuid PRIMARY KEY,
    created_at      timestamptz NOT NULL,
    process_version integer     NOT NULL,
    generation      integer     NOT NULL,
    priority        smallint    NOT NULL,
    state_format    smallint    NOT NULL,
    undoable        boolean     NOT NULL DEFAULT false,
    process         text        NOT NULL,
    business_key    text        NOT NULL,
    parent_id       uuid,
    parent_run      integer,
    parent_item     integer,
    successor_id    uuid,
    metadata        jsonb,
    lease_token     uuid,
    next_attempt_at timestamptz,
    claimed_at      timestamptz,
    finished_at     timestamptz,
    status          text        NOT NULL,
    reason          text,
    last_error      text,
    attempts        integer     NOT NULL DEFAULT 0,
    version         bigint      NOT NULL DEFAULT 1,
    updated_at      timestamptz NOT NULL,
    current_step    text        NOT NULL,
    state           jsonb       NOT NULL,
    payload         jsonb       NOT NULL
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.02, autovacuum_analyze_scale_factor = 0.02);

CREATE UNIQUE INDEX process_instance_key ON steptable.process_instance (business_key, process, generation);
CREATE INDEX process_instance_search ON steptable.process_instance (lower(business_key) text_pattern_ops);
CREATE INDEX process_instance_due ON steptable.process_instance (process, process_version, priority, next_attempt_at)
    WHERE next_attempt_at IS NOT NULL;
CREATE INDEX process_instance_live ON steptable.process_instance (status, process, process_version, id)
    WHERE finished_at IS NULL;
CREATE INDEX process_instance_finished ON steptable.process_instance (finished_at)
    WHERE finished_at IS NOT NULL;
CREATE INDEX process_instance_children ON steptable.process_instance (parent_id, parent_run, parent_item)
    WHERE parent_id IS NOT NULL;
CREATE INDEX process_instance_undoable ON steptable.process_instance (parent_id, parent_run, finished_at, parent_item)
    WHERE undoable;

CREATE TABLE steptable.process_step_log (
    id          bigint GENERATED ALWAYS AS IDENTITY,
    instance_id uuid        NOT NULL REFERENCES steptable.process_instance ON DELETE CASCADE,
    occurred_at timestamptz NOT NULL,
    duration    interval,
    seq         integer     NOT NULL,
    run         integer,
    attempt     integer,
    step        text        NOT NULL,
    outcome     text        NOT NULL,
    detail      text,
    actor       text,
    change      jsonb,
    PRIMARY KEY (instance_id, seq)
);

CREATE INDEX process_step_log_audit ON steptable.process_step_log (id) WHERE actor IS NOT NULL;

-- No foreign key: its check would lock the instance, and a sender never waits for one.
CREATE TABLE steptable.process_inbox (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    instance_id  uuid        NOT NULL,
    kind         text        NOT NULL,
    process      text,
    business_key text,
    signal       text,
    message_id   text,
    actor        text,
    body         jsonb       NOT NULL,
    created_at   timestamptz NOT NULL,
    delivered_at timestamptz,
    consumed_at  timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX process_inbox_pending ON steptable.process_inbox (instance_id, id) WHERE delivered_at IS NULL;
CREATE INDEX process_inbox_signals ON steptable.process_inbox (instance_id, consumed_at) WHERE kind = 'signal';
CREATE UNIQUE INDEX process_inbox_once ON steptable.process_inbox (business_key, process, signal, message_id)
    WHERE kind = 'signal';

-- The payloads of children that have not started yet.
CREATE TABLE steptable.process_item (
    instance_id uuid    NOT NULL REFERENCES steptable.process_instance ON DELETE CASCADE,
    run         integer NOT NULL,
    item        integer NOT NULL,
    payload     jsonb   NOT NULL,
    PRIMARY KEY (instance_id, run, item)
);

CREATE TABLE steptable.process_worker (
    id         uuid PRIMARY KEY,
    host       text        NOT NULL,
    started_at timestamptz NOT NULL,
    seen_at    timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    -- [{process, version, missing}]: it serves the versions with nothing missing.
    versions   jsonb       NOT NULL
);
