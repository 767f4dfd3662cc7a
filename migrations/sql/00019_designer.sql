-- +goose Up
-- The designer's drafts. kind is 'flow' or 'table'. process is whose designers may change it:
-- a flow's own key, or that of the flow that a table was made for. summary is the part of
-- document that lists need, and source the other tool's file that it was read from.
CREATE TABLE steptable.process_design (
    kind       text        NOT NULL,
    key        text        NOT NULL,
    process    text        NOT NULL,
    revision   bigint      NOT NULL,
    updated_by text        NOT NULL,
    updated_at timestamptz NOT NULL,
    summary    text        NOT NULL,
    document   text        NOT NULL,
    source     bytea,
    PRIMARY KEY (kind, key)
);

-- Each publication and rollback. version is the process's or the decision's, and file what was deployed.
CREATE TABLE steptable.process_design_release (
    kind         text        NOT NULL,
    key          text        NOT NULL,
    number       integer     NOT NULL,
    process      text        NOT NULL,
    version      integer     NOT NULL,
    rollback     boolean     NOT NULL,
    published_by text        NOT NULL,
    published_at timestamptz NOT NULL,
    note         text        NOT NULL,
    changes      text        NOT NULL,
    summary      text        NOT NULL,
    document     text        NOT NULL,
    source       bytea,
    file         bytea       NOT NULL,
    PRIMARY KEY (kind, key, number),
    FOREIGN KEY (kind, key) REFERENCES steptable.process_design
);

-- Who filed each request. token is that of the form, so that sending it twice makes one request.
CREATE TABLE steptable.process_request (
    instance_id uuid PRIMARY KEY REFERENCES steptable.process_instance ON DELETE CASCADE,
    requester   text NOT NULL,
    token       text NOT NULL,
    UNIQUE (requester, token)
);

CREATE INDEX process_request_of ON steptable.process_request (requester, instance_id);

-- The last number that each prefix has given out.
CREATE TABLE steptable.process_request_number (
    prefix text PRIMARY KEY,
    last   bigint NOT NULL
);
