-- +goose Up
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
