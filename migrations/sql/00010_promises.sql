-- +goose Up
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
