-- +goose Up
-- Lists the tenants that have work for a topic. Their rows' topic ends with chr(31) and the tenant's name.
CREATE INDEX CONCURRENTLY process_external_task_tenants ON steptable.process_external_task (topic COLLATE "C")
    WHERE status = 'OPEN' AND locked_until IS NULL AND strpos(topic, chr(31)) > 0;
