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
    -- An instance that was last seen on this version. No index finds finished
    -- instances by version, so this saves the sweeper from searching again.
    used_by     uuid,
    -- json, not jsonb: the fields of a form keep their order.
    graph       json        NOT NULL,
    PRIMARY KEY (process, version),
    UNIQUE (process, fingerprint)
);

-- The columns that every step changes come last, because PostgreSQL leaves the
-- unchanged front of a row out of the WAL. The free space keeps those updates
-- on their page, where they touch no index. A page's rows tend to move together,
-- and a statement beside theirs still sees the last version, so it takes three.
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
    -- json, not jsonb: it is half the size, and much quicker to store.
    state           json        NOT NULL,
    payload         jsonb       NOT NULL
) WITH (fillfactor = 33, autovacuum_vacuum_scale_factor = 0.02, autovacuum_analyze_scale_factor = 0.02);

-- No plan depends on these, and sorting them would be most of the work of ANALYZE.
ALTER TABLE steptable.process_instance
    ALTER metadata SET STATISTICS 0, ALTER state SET STATISTICS 0, ALTER payload SET STATISTICS 0;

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

ALTER TABLE steptable.process_step_log ALTER detail SET STATISTICS 0, ALTER change SET STATISTICS 0;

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

---- Subscriptions.

CREATE TABLE steptable.process_subscriber (
    name text PRIMARY KEY
);

-- Log entries that a subscriber has yet to handle. They are written with the
-- entry itself, so no order of commits can leave a gap.
CREATE TABLE steptable.process_event (
    subscriber  text    NOT NULL,
    instance_id uuid    NOT NULL,
    seq         integer NOT NULL,
    PRIMARY KEY (subscriber, instance_id, seq)
);

-- Leases on work that one replica does at a time: a subscription, or a sweep.
-- Apart from process_subscriber, which every write reads and so must not churn.
CREATE TABLE steptable.process_turn (
    name       text PRIMARY KEY,
    holder     uuid        NOT NULL,
    expires_at timestamptz NOT NULL
);

---- Work for people and outside workers.

-- A task's row decides who may act on it. It stays, closed, as long as its instance.
CREATE TABLE steptable.process_task (
    instance_id  uuid        NOT NULL REFERENCES steptable.process_instance ON DELETE CASCADE,
    run          integer     NOT NULL,
    process      text        NOT NULL,
    business_key text        NOT NULL,
    step         text        NOT NULL,
    station      text,
    status       text        NOT NULL,
    opened_at    timestamptz NOT NULL,
    due_at       timestamptz,
    touched_at   timestamptz NOT NULL,
    closed_at    timestamptz,
    closed_by    text,
    state        jsonb       NOT NULL,
    PRIMARY KEY (instance_id, run)
);

CREATE INDEX process_task_open ON steptable.process_task (instance_id, run) WHERE closed_at IS NULL;
CREATE INDEX process_task_scan ON steptable.process_task (station, lower(business_key)) WHERE station IS NOT NULL;
CREATE INDEX process_task_tally ON steptable.process_task (station, closed_at) WHERE station IS NOT NULL AND status = 'DONE';

-- Each list that a task appears in, so that a page is a short scan of one index.
CREATE TABLE steptable.process_task_listing (
    reader      text COLLATE "C" NOT NULL,
    list        text COLLATE "C" NOT NULL,
    listed_at   timestamptz NOT NULL,
    instance_id uuid        NOT NULL,
    run         integer     NOT NULL,
    -- Members of the reader's group who have already answered.
    hidden_from text[]      NOT NULL,
    PRIMARY KEY (reader, list, listed_at, instance_id, run),
    FOREIGN KEY (instance_id, run) REFERENCES steptable.process_task ON DELETE CASCADE
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX process_task_listing_task ON steptable.process_task_listing (instance_id, run);

-- Work for outside workers.
CREATE TABLE steptable.process_external_task (
    instance_id   uuid        NOT NULL REFERENCES steptable.process_instance ON DELETE CASCADE,
    run           integer     NOT NULL,
    step          text        NOT NULL,
    topic         text        NOT NULL,
    priority      smallint    NOT NULL,
    status        text        NOT NULL,
    opened_at     timestamptz NOT NULL,
    worker_id     text,
    -- Who the worker authenticated as.
    account       text,
    locked_until  timestamptz,
    -- The instance no longer wants it, and waits for the worker that has it.
    recalled      boolean     NOT NULL DEFAULT false,
    losses        integer     NOT NULL DEFAULT 0,
    retries       integer,
    error_message text,
    error_details text,
    -- For an undo, the run that it takes back.
    undoing       jsonb,
    -- NULL stands for the instance's payload.
    input         jsonb,
    result        jsonb,
    -- Variables that only the step's output mappings see.
    locals        jsonb,
    PRIMARY KEY (instance_id, run)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX process_external_task_ready ON steptable.process_external_task (topic, priority DESC, opened_at)
    WHERE status = 'OPEN' AND locked_until IS NULL;
CREATE INDEX process_external_task_open ON steptable.process_external_task (instance_id, run) WHERE status = 'OPEN';

---- Sweeps and schedules.

CREATE TABLE steptable.process_sweep_job (
    job         text PRIMARY KEY,
    -- It moves on only when a sweep ends, so one that is cut short is run again.
    next_run_at timestamptz NOT NULL
);

CREATE TABLE steptable.process_sweep (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job         text        NOT NULL,
    started_at  timestamptz NOT NULL,
    finished_at timestamptz NOT NULL,
    error       text,
    report      jsonb       NOT NULL
);

-- What all sweeps so far have repaired or removed.
CREATE TABLE steptable.process_sweep_total (
    kind  text PRIMARY KEY,
    total bigint NOT NULL
);

CREATE TABLE steptable.process_schedule (
    process          text        NOT NULL,
    name             text        NOT NULL,
    cron             text        NOT NULL,
    time_zone        text        NOT NULL,
    missed           text        NOT NULL,
    overlap          text        NOT NULL,
    -- The timer start of a definition file that this schedule stands for.
    node             text,
    payload          jsonb       NOT NULL,
    next_run_at      timestamptz NOT NULL,
    last_run_at      timestamptz,
    last_instance_id uuid,
    skipped          bigint      NOT NULL DEFAULT 0,
    note             text,
    PRIMARY KEY (process, name)
);

---- Limits.

-- A step's place under one limit, or in the queue for it. No foreign key: a
-- permit that vanished with its instance would not be passed on.
CREATE TABLE steptable.process_permit (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    instance_id uuid        NOT NULL,
    run         integer     NOT NULL,
    try         integer     NOT NULL,
    name        text        NOT NULL,
    -- JSON, or empty for a limit with no key.
    key         text        NOT NULL,
    -- A rate's period in microseconds, or 0 for a number at once.
    per         bigint      NOT NULL,
    size        integer     NOT NULL,
    priority    smallint    NOT NULL,
    -- queued, then called, then running or (for a rate) spent.
    stage       text        NOT NULL,
    changed_at  timestamptz NOT NULL,
    -- When a spent permit is free again, or another is next looked at. Null while queued.
    check_at    timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX process_permit_queue ON steptable.process_permit (name, key, per, priority DESC, id) WHERE stage = 'queued';
CREATE INDEX process_permit_taken ON steptable.process_permit (name, key, per) WHERE stage <> 'queued';
CREATE INDEX process_permit_owner ON steptable.process_permit (instance_id, run) WHERE stage <> 'spent';
CREATE INDEX process_permit_check ON steptable.process_permit (check_at) WHERE check_at IS NOT NULL;
