-- +goose Up
-- The shapes of the Go types of its payload and signals, as the last binary to
-- register it had them. They are no part of the fingerprint.
ALTER TABLE steptable.process_definition ADD COLUMN shapes jsonb;
