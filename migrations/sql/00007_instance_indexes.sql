-- +goose Up
-- Finds a tenant's instances, and its due work behind another tenant's backlog.
-- The collation lets a query choose this index over process_instance_due.
CREATE INDEX CONCURRENTLY process_instance_tenant ON steptable.process_instance (tenant, process COLLATE "C", process_version, priority, next_attempt_at)
    WHERE tenant IS NOT NULL;

-- For reports. The hash comes before the time, so that reading its first few values gives a
-- random sample of a period. It leaves out running instances, so that steps do not write
-- to it, and "|| ''" keeps the planner from choosing it for any other statement.
CREATE INDEX CONCURRENTLY process_instance_report ON steptable.process_instance (process, (uuid_hash(id) & 255), created_at, tenant, process_version)
    INCLUDE (id, finished_at, status) WHERE status || '' <> 'RUNNING';
