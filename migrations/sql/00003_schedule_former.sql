-- +goose Up
-- [{cron, time_zone, missed, overlap, until}], oldest first: the settings that a
-- schedule had while slots which it has yet to run came due.
ALTER TABLE steptable.process_schedule ADD COLUMN former jsonb;
