-- The current state, derived from the append-only tables. Every connection to the private database runs this script.

-- Identifies an erased object without revealing its URI.
CREATE TEMP MACRO hash_object_version(uri, version) AS sha256(uri || ' ' || version);

-- Whether a rejected object goes to the review queue, where `hash_object_version` stands in for its SHA-256.
-- An upload that crashes a stage in three scans may have been made to.
CREATE TEMP MACRO is_queued_rejection(reason, may_be_viewable, failures) AS
    may_be_viewable OR reason IN ('stage_failed', 'invalid_result') AND failures >= 3;

-- A rejection is retried by the next two scans. The delay then doubles from 2 days to 32, so that an object that always
-- fails does not cost every scan a request, a worker restart or part of its failure budget.
CREATE TEMP MACRO compute_retry_time(scanned_at, failures) AS
    scanned_at + to_days(if(failures < 3, 0, 2 << least(failures - 3, 4))::INTEGER);

-- The latest score of each meme and post. A model that becomes the champion again outranks all scores up to that time,
-- so a rollback writes no scores.
CREATE TEMP MACRO select_current_scores(score_table) AS TABLE
FROM query_table(score_table) WHERE score_id IN (
    SELECT arg_max(score_id, if(score_id <= last_score_id, (last_score_id::HUGEINT << 24) + seq, score_id::HUGEINT << 24)
        * 4294967296 + score_id)
    FROM query_table(score_table) LEFT JOIN (
        SELECT model_version, max(seq) AS seq, max(last_score_id) AS last_score_id FROM camu.promotions
        WHERE last_score_id IS NOT NULL GROUP BY model_version
    ) USING (model_version)
    GROUP BY sha256, post_hash);

-- The latest decision with the scope `meme` on each subject; hateful is NULL after a retraction.
-- A family has the split of its first label.
CREATE TEMP MACRO select_current_labels() AS TABLE
SELECT * REPLACE (
    if(disputed, NULL, hateful) AS hateful,
    arg_max(disputed, (decided_at, seq)) OVER (PARTITION BY subject) AS disputed,
    arg_min(split, seq) OVER (PARTITION BY family) AS split,
    arg_max(text, (decided_at, seq)) FILTER (text IS NOT NULL) OVER (PARTITION BY subject) AS text
)
FROM (
    SELECT l.*, coalesce(r.family, l.subject) AS family FROM camu.labels l LEFT JOIN camu.reposts r USING (sha256)
    WHERE scope = 'meme'
) decisions
QUALIFY row_number() OVER (PARTITION BY subject ORDER BY decisions.disputed, decided_at DESC, seq DESC) = 1
    AND NOT starts_with(subject, 'repost:');

-- Each meme whose family is in quarantine, with the seq of that decision.
CREATE TEMP MACRO select_quarantined_memes() AS TABLE
SELECT coalesce(members.sha256, family) AS sha256, seq FROM (
    SELECT coalesce(family, sha256) AS family, max(seq) AS seq
    FROM camu.labels LEFT JOIN camu.reposts USING (sha256) WHERE quarantined IS NOT NULL
    GROUP BY 1 HAVING arg_max(quarantined, seq)
) LEFT JOIN camu.reposts members USING (family);

-- The overrides in force. The row whose source is NULL applies to each source that has no row.
CREATE TEMP MACRO select_active_thresholds() AS TABLE
SELECT DISTINCT ON (source) * FROM camu.threshold_changes
WHERE seq >= (SELECT coalesce(max(seq), 0) FROM camu.threshold_changes WHERE source IS NULL) ORDER BY seq DESC;

-- The 16 bits of a perceptual hash at index `band`, prefixed with that index.
CREATE TEMP MACRO extract_band(band, word_0, word_1, word_2, word_3) AS band * 65536 + (
    (CASE band // 4 WHEN 0 THEN word_0 WHEN 1 THEN word_1 WHEN 2 THEN word_2 ELSE word_3 END >> (band % 4 * 16)::UBIGINT)
    & 65535::UBIGINT)::BIGINT;
