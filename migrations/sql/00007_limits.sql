-- +goose Up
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
