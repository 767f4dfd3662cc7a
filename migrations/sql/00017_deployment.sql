-- +goose Up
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
