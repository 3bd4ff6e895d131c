-- What the views in sql/views/ select from, besides the stored tables and `current_verdicts`.
CREATE TEMP TABLE quarantined_memes AS FROM select_quarantined_memes();

-- The snapshot has no text from a quarantined meme.
CREATE TEMP TABLE current_score_ids AS
SELECT score_id FROM select_current_scores('camu.scores') ANTI JOIN quarantined_memes USING (sha256) WHERE post_hash = '';
CREATE TEMP VIEW current_scores AS FROM camu.scores SEMI JOIN current_score_ids USING (score_id);

-- Each model's thresholds, with the overrides that were applied last.
CREATE TEMP VIEW model_thresholds AS
SELECT model_version, coalesce(hateful, hateful_threshold) AS hateful_from, coalesce(review, review_threshold) AS review_from
FROM camu.models LEFT JOIN (FROM camu.threshold_changes ORDER BY seq DESC LIMIT 1) ON true;
