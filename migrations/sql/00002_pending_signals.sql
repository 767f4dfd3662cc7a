-- +goose Up
-- Lets a successor find the signals that were addressed to the instance which handed over to it.
CREATE INDEX CONCURRENTLY process_inbox_pending_key ON steptable.process_inbox (business_key)
    WHERE delivered_at IS NULL AND kind = 'signal';
