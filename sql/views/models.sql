CREATE TABLE models AS
SELECT m.*, model_version = getvariable('champion') AS champion, hateful_from, review_from
FROM camu.models m JOIN model_thresholds USING (model_version) ORDER BY created_at;

COMMENT ON TABLE models IS 'Each row is a model that was trained in this CAMU_HOME or used in a scan.';
COMMENT ON COLUMN models.model_version IS 'The version that identifies the model.';
COMMENT ON COLUMN models.created_at IS 'The time at which the model was trained, in UTC.';
COMMENT ON COLUMN models.hateful_threshold IS
    'The minimum score for `hateful` in the model''s manifest. The settings can override it.';
COMMENT ON COLUMN models.review_threshold IS
    'The minimum score for `review` in the model''s manifest. The settings can override it.';
COMMENT ON COLUMN models.manifest IS 'The model''s encoders, revisions, calibration and metrics, as JSON.';
COMMENT ON COLUMN models.champion IS 'Whether scans currently use the model.';
COMMENT ON COLUMN models.hateful_from IS 'The minimum score for `hateful`, after the override that was applied last.';
COMMENT ON COLUMN models.review_from IS 'The minimum score for `review`, after the override that was applied last.';
