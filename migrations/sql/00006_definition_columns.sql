-- +goose Up
LOCK TABLE steptable.process_schedule, steptable.process_definition;

-- [{cron, time_zone, missed, overlap, until}], oldest first: the settings that a
-- schedule had while slots which it has yet to run came due.
ALTER TABLE steptable.process_schedule ADD COLUMN former jsonb;

-- The shapes of the Go types of its payload and signals, as the last binary to
-- register it had them. They are no part of the fingerprint.
ALTER TABLE steptable.process_definition ADD COLUMN shapes jsonb;
