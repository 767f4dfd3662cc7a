-- +goose Up
-- Lets a successor find the signals that were addressed to the instance which handed over to it.
CREATE INDEX CONCURRENTLY process_inbox_pending_key ON steptable.process_inbox (business_key)
    WHERE delivered_at IS NULL AND kind = 'signal';

-- Lists the tenants that have work for a topic. Their rows' topic ends with chr(31) and the tenant's name.
CREATE INDEX CONCURRENTLY process_external_task_tenants ON steptable.process_external_task (topic COLLATE "C")
    WHERE status = 'OPEN' AND locked_until IS NULL AND strpos(topic, chr(31)) > 0;
