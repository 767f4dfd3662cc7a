-- +goose Up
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

-- An instance that was last seen on this version. No index finds finished
-- instances by version, so this saves the sweeper from searching again.
ALTER TABLE steptable.process_definition ADD COLUMN used_by uuid;
