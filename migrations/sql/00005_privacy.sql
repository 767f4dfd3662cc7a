-- +goose Up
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
