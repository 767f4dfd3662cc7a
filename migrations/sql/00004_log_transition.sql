-- +goose Up
-- {from: {status, step}, to: {status, step}}: how a repair moved the instance.
ALTER TABLE steptable.process_step_log ADD COLUMN transition jsonb;
