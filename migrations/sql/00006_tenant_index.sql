-- +goose Up
-- Finds a tenant's instances, and its due work behind another tenant's backlog.
CREATE INDEX CONCURRENTLY process_instance_tenant ON steptable.process_instance (tenant, process, process_version, priority, next_attempt_at)
    WHERE tenant IS NOT NULL;
