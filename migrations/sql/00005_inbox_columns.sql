-- +goose Up
LOCK TABLE steptable.process_inbox;

-- A question is a signal whose sender waits. Its answer is {value}, or {denial, code, reason}.
ALTER TABLE steptable.process_inbox ADD COLUMN question boolean, ADD COLUMN answer jsonb;
