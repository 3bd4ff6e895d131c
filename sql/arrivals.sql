-- The objects and memes that were scanned in a source since its last row in `nights`. Requires the variables `source`,
-- `after` and `fresh_from`. If an upload time is missing or in the future, the scan time replaces it.
CREATE TEMP TABLE arrived_objects AS
SELECT sha256, least(uploaded_at, scanned_at) AS upload_time,
    coalesce(upload_time >= getvariable('fresh_from'), false) AS is_recent
FROM objects WHERE source = getvariable('source') AND scanned_at > getvariable('after');

CREATE TEMP TABLE arrived_scores AS
SELECT score_id, sha256, post_hash, model_version, depth, score, screen_score, image_score,
    unreadable OR unreliable_script IS NOT NULL AS unreadable
FROM scores SEMI JOIN arrived_objects USING (sha256) WHERE post_hash = '';

CREATE TEMP TABLE arrived_memes AS
WITH upload_counts AS (SELECT sha256, count(*) FILTER (is_recent) AS upload_count FROM arrived_objects GROUP BY sha256),
meme_labels AS (
    SELECT sha256, arg_max(hateful, precedence) AS label FROM select_applicable_labels('arrived_objects')
    WHERE NOT disputed AND (scope = 'meme' OR scope = 'source' AND target = getvariable('source')) GROUP BY sha256
)
SELECT sha256, coalesce(family, sha256) AS family, upload_count, model_version, depth, score, screen_score, unreadable,
    image_score, label
FROM select_current_scores('arrived_scores')
JOIN upload_counts USING (sha256)
LEFT JOIN reposts USING (sha256)
LEFT JOIN meme_labels USING (sha256);
