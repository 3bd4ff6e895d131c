-- One row for each meme in `verdict_table` that needs a decision, with the object that is most likely hateful.
CREATE OR REPLACE TEMP MACRO select_review_items(verdict_table) AS TABLE
WITH objects AS MATERIALIZED (
    SELECT
        *,
        -- A low score is unreliable if OCR could not recognize some of the text, or if an image signal fired.
        greatest(score, if(unreadable OR unreliable_script NOT NULL, 0.05, 0), if(coalesce(matched_sha256, matched_list) IS NULL, 0, 0.5),
            if(image_signal IS NULL, 0, least(image_score, 0.5))) AS model_probability,
        coalesce((model_probability + judge_score) / 2, model_probability) AS probability,
        least(uploaded_at, scanned_at) AS upload_time
    FROM query_table(verdict_table)
    WHERE deleted_at IS NULL AND (disputed AND NOT quarantined OR NOT confirmed AND (
        verdict <> 'benign'
        OR sha256 IN (SELECT sha256 FROM camu.spot_checks)
        -- One in 20 of the memes that the judge has cleared.
        OR decided_by = 'judge' AND sha256[17:18] < '0d'))
),
disputes AS (
    SELECT sha256, arg_max(hateful IS NULL, seq) AS is_escalated, arg_max(note, seq) AS dispute_note,
        list(DISTINCT decided_by) FILTER (decided_by IS NOT NULL) AS disputed_by
    FROM camu.labels WHERE disputed GROUP BY sha256
),
totals AS (
    SELECT sha256, count(*) AS copies, list(DISTINCT source) AS sources, min(upload_time) AS first_upload_time
    FROM (SELECT sha256, source, least(uploaded_at, scanned_at) AS upload_time FROM query_table(verdict_table) WHERE deleted_at IS NULL)
    SEMI JOIN objects USING (sha256) GROUP BY sha256
)
SELECT
    sha256, uri, score, verdict, copies,
    CASE
        WHEN disputed THEN if(is_escalated, 'escalated', 'disputed')
        WHEN verdict <> 'benign' THEN 'flagged'
        ELSE if(decided_by = 'judge', 'cleared', 'random')
    END AS reason,
    text, NULL::VARCHAR AS label,
    -- Exposure grows with the time that an upload stays up. The factor is 2 after a week, and at most 5.
    probability * copies * (1 + least(epoch(getvariable('now') - first_upload_time) / 604800, 4)) AS expected_harm,
    source, sources, first_upload_time AS uploaded_at, scanned_at, metadata, post_text,
    coalesce(post_score >= score AND post_score >= review_from, false) AS is_post_flagged,
    rationale, rule_id, target_groups, translation, language,
    if(disputed, dispute_note, NULL) AS dispute_note, if(disputed, disputed_by, NULL) AS disputed_by,
    partial, frame_seconds, matched_sha256
FROM (SELECT DISTINCT ON (sha256) * FROM objects ORDER BY disputed DESC, rank_verdict(verdict) DESC, probability DESC, upload_time DESC, uri)
JOIN totals USING (sha256)
LEFT JOIN disputes USING (sha256);
