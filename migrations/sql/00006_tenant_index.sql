-- +goose Up
-- Finds a tenant's instances, and its due work behind another tenant's backlog.
-- The collation lets a query choose this index over process_instance_due.
CREATE INDEX CONCURRENTLY process_instance_tenant ON steptable.process_instance (tenant, process COLLATE "C", process_version, priority, next_attempt_at)
    WHERE tenant IS NOT NULL;
