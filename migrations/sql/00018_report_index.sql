-- +goose Up
-- For reports. The hash comes before the time, so that reading its first few values
-- gives a random sample of a period. An instance enters it once, when it ends.
CREATE INDEX CONCURRENTLY process_instance_report ON steptable.process_instance (process, (uuid_hash(id) & 255), created_at)
    INCLUDE (id, finished_at, process_version, status, tenant) WHERE finished_at IS NOT NULL;
