CREATE TABLE nights AS
SELECT
    source, run_id, ended_at, model_version, objects, rejected, memes, hateful, hateful / nullif(memes, 0) AS hateful_rate,
    expected_low, expected_high, coalesce(in_baseline, false) AS in_baseline, flagged, passed, audited, audit_flagged
FROM camu.nights ORDER BY ended_at;

COMMENT ON TABLE nights IS
    'Each row is a scan that found new objects in a source, with the statistics that the drift check used at that time.';
COMMENT ON COLUMN nights.source IS 'The directory, S3 prefix or URI list that was scanned.';
COMMENT ON COLUMN nights.run_id IS
    'The id of the scan. Its counts include the objects of any failed scans since the source''s previous row.';
COMMENT ON COLUMN nights.ended_at IS 'The time at which the scan ended, in UTC.';
COMMENT ON COLUMN nights.model_version IS 'The version of the model that the scan used.';
COMMENT ON COLUMN nights.objects IS
    'The number of recent uploads. Backlog objects are excluded, so it is 0 for the first scan of a source.';
COMMENT ON COLUMN nights.rejected IS 'The number of recent uploads that were rejected.';
COMMENT ON COLUMN nights.memes IS 'The number of distinct memes among the recent uploads.';
COMMENT ON COLUMN nights.hateful IS
    'The number of those memes whose model verdict was `hateful`, regardless of labels.';
COMMENT ON COLUMN nights.hateful_rate IS 'The value of `hateful` divided by `memes`.';
COMMENT ON COLUMN nights.expected_low IS
    'The minimum hateful rate that would raise no alert. It is NULL for the first three nights.';
COMMENT ON COLUMN nights.expected_high IS
    'The maximum hateful rate that would raise no alert. It is NULL for the first three nights.';
COMMENT ON COLUMN nights.in_baseline IS 'Whether the row can be part of the baseline for later nights.';
COMMENT ON COLUMN nights.flagged IS
    'The number of memes, including backlog, that scored at or above the review or hateful threshold.';
COMMENT ON COLUMN nights.passed IS 'The number of memes, including backlog, that scored below the screening threshold.';
COMMENT ON COLUMN nights.audited IS 'The number of memes in `passed` that were also classified at full depth.';
COMMENT ON COLUMN nights.audit_flagged IS 'The number of memes in `audited` that were flagged at full depth.';
