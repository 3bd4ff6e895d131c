-- Turns the rejections at `decided_uris` into classified objects. Their score is 0 and unreadable, so their verdict is
-- `review` if the decision is retracted. Each replaces the row of an earlier, classified version.
CREATE OR REPLACE TEMP TABLE adopted_objects AS
SELECT * REPLACE (
    hash_object_version(uri, version) AS sha256, NULL::VARCHAR AS reason, NULL::VARCHAR AS detail, false AS will_retry,
    false AS may_be_viewable, 0 AS failures)
FROM objects o WHERE o.reason IS NOT NULL AND uri IN (SELECT unnest(getvariable('decided_uris')));

DELETE FROM objects WHERE uri IN (SELECT uri FROM adopted_objects);
INSERT INTO objects BY NAME FROM adopted_objects;
INSERT INTO scores BY NAME
SELECT
    sha256, run_id, (SELECT arg_max(model_version, created_at) FROM models) AS model_version, 'screen' AS depth,
    0 AS score, 0 AS screen_score, '' AS text, [] AS candidates, [] AS detections, true AS unreadable, true AS partial,
    'rejected' AS extractor_key, getvariable('now') AS scored_at
FROM adopted_objects;
