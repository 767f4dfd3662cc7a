-- +goose Up
-- One value of one label. With encryption, value and term are keyed hashes.
CREATE TABLE steptable.process_label (
    instance_id uuid        NOT NULL REFERENCES steptable.process_instance ON DELETE CASCADE,
    since       timestamptz NOT NULL,
    name        text COLLATE "C" NOT NULL,
    value       text COLLATE "C" NOT NULL,
    -- The value in lower case, for search.
    term        text COLLATE "C" NOT NULL,
    PRIMARY KEY (instance_id, name, value)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX process_label_term ON steptable.process_label (term, instance_id);

-- A signal that was sent to a label, or a broadcast. Once delivered, the row only refuses duplicates.
CREATE TABLE steptable.process_label_signal (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at   timestamptz NOT NULL,
    expires_at   timestamptz NOT NULL,
    -- When to look for its recipient again. Null once it is delivered or has expired.
    check_at     timestamptz,
    delivered_at timestamptz,
    -- The first recipient, with which the row is deleted. No foreign key, as in process_inbox.
    instance_id  uuid,
    process      text        NOT NULL,
    -- Empty for a broadcast. It ends with its tenant's name, as a business key does.
    label        text        NOT NULL,
    -- As process_label.value.
    digest       text COLLATE "C" NOT NULL,
    signal       text        NOT NULL,
    message_id   text        NOT NULL,
    actor        text,
    value        text,
    body         jsonb,
    UNIQUE (digest, message_id, signal, label, process)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX process_label_signal_waiting ON steptable.process_label_signal (digest) WHERE check_at IS NOT NULL;
CREATE INDEX process_label_signal_check ON steptable.process_label_signal (check_at) WHERE check_at IS NOT NULL;
CREATE INDEX process_label_signal_unmatched ON steptable.process_label_signal (id) WHERE delivered_at IS NULL;
CREATE INDEX process_label_signal_ownerless ON steptable.process_label_signal (expires_at) WHERE instance_id IS NULL;
CREATE INDEX process_label_signal_owner ON steptable.process_label_signal (instance_id) WHERE instance_id IS NOT NULL;

-- A live instance's place in a queue. No foreign key: a place that vanished with its instance would not be passed on.
CREATE TABLE steptable.process_queue_member (
    instance_id uuid        PRIMARY KEY,
    -- The order of the starts.
    id          bigint      GENERATED ALWAYS AS IDENTITY,
    joined_at   timestamptz NOT NULL,
    -- Null while it waits for its turn.
    admitted_at timestamptz,
    -- It ends with its tenant's name, as a business key does.
    queue       text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX process_queue_member_waiting ON steptable.process_queue_member (queue, id) WHERE admitted_at IS NULL;
CREATE UNIQUE INDEX process_queue_member_admitted ON steptable.process_queue_member (queue) WHERE admitted_at IS NOT NULL;
