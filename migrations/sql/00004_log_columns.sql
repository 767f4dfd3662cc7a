-- +goose Up
LOCK TABLE steptable.process_step_log;

-- {from: {status, step}, to: {status, step}}: how a repair moved the instance.
ALTER TABLE steptable.process_step_log ADD COLUMN transition jsonb;

-- Set on DECIDED entries: the decision's version, its inputs, the rules that matched and its output.
ALTER TABLE steptable.process_step_log ADD COLUMN decision jsonb;

-- Each schema counts ids for itself, so the audit trail of several goes by time.
-- Only with shards: CREATE INDEX process_step_log_timeline ON steptable.process_step_log (occurred_at, id) WHERE actor IS NOT NULL;
