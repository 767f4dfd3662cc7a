-- +goose Up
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
