-- +goose Up
-- The types that Camunda's workers gave to variables, where JSON cannot tell
-- them: a Date, a small Long, a Java class. A family shares its root's.
CREATE TABLE steptable.process_variable_type (
    instance_id uuid  NOT NULL REFERENCES steptable.process_instance ON DELETE CASCADE,
    name        text  NOT NULL,
    type        jsonb NOT NULL,
    PRIMARY KEY (instance_id, name)
);
