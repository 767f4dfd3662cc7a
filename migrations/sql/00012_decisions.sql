-- +goose Up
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
-- Set on DECIDED entries: the decision's version, its inputs, the rules that matched and its output.
ALTER TABLE steptable.process_step_log ADD COLUMN decision jsonb;
