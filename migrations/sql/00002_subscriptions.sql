-- +goose Up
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
