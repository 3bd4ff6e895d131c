CREATE TABLE rejections AS
SELECT uri, key, metadata, source, reason, detail, will_retry, run_id, scanned_at,
    if(will_retry AND deleted_at IS NULL, compute_retry_time(scanned_at, failures), NULL) AS retry_at, deleted_at
FROM camu.objects WHERE reason IS NOT NULL;

COMMENT ON TABLE rejections IS 'Each row is an object whose latest version could not be classified. An earlier version keeps its verdict.';
COMMENT ON COLUMN rejections.uri IS 'The URI of the object.';
COMMENT ON COLUMN rejections.key IS
    'The object''s S3 key, its path within the directory, or its entry in the URI list.';
COMMENT ON COLUMN rejections.metadata IS 'The other columns of the object''s row in a URI list, as a JSON object.';
COMMENT ON COLUMN rejections.source IS 'The directory, S3 prefix or URI list that was scanned.';
COMMENT ON COLUMN rejections.reason IS 'The reason code of the failure.';
COMMENT ON COLUMN rejections.detail IS 'The error message for this object.';
COMMENT ON COLUMN rejections.will_retry IS 'Whether a later scan retries this version of the object.';
COMMENT ON COLUMN rejections.run_id IS 'The run that last attempted to classify the object.';
COMMENT ON COLUMN rejections.scanned_at IS 'The time of the last attempt, in UTC.';
COMMENT ON COLUMN rejections.retry_at IS 'The time from which a scan retries the object, in UTC.';
COMMENT ON COLUMN rejections.deleted_at IS 'The time at which a listing or an event showed the object to be deleted, in UTC.';
