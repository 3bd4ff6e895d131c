CREATE TABLE threshold_changes AS SELECT * EXCLUDE (seq) FROM camu.threshold_changes ORDER BY seq;

COMMENT ON TABLE threshold_changes IS 'Each row is a change of the threshold overrides that are in force.';
COMMENT ON COLUMN threshold_changes.source IS 'The source that the overrides apply to, or NULL for every source.';
COMMENT ON COLUMN threshold_changes.hateful IS 'The minimum score for `hateful`, or NULL for that of the model.';
COMMENT ON COLUMN threshold_changes.review IS 'The minimum score for `review`, or NULL for that of the model.';
COMMENT ON COLUMN threshold_changes.command IS 'What applied the overrides: `scan`, `publish` or `upgrade`.';
COMMENT ON COLUMN threshold_changes.changed_at IS 'The time of the change, in UTC.';
