CREATE TABLE model_scores AS
WITH rescored AS (SELECT sha256 FROM camu.scores GROUP BY sha256 HAVING min(model_version) <> max(model_version)),
latest_scores AS (
    SELECT max(score_id) AS score_id FROM camu.scores SEMI JOIN rescored USING (sha256)
    WHERE post_hash = '' GROUP BY sha256, model_version
),
model_verdicts AS (
    SELECT
        sha256, model_version, score,
        compute_verdict(score, image_score, unreadable OR unreliable_script NOT NULL, NULL, hateful_from, review_from) AS verdict, scored_at
    FROM camu.scores SEMI JOIN latest_scores USING (score_id) JOIN model_thresholds USING (model_version)
),
disputes AS (SELECT sha256, min(verdict) <> max(verdict) AS disputed FROM model_verdicts GROUP BY sha256)
FROM model_verdicts JOIN disputes USING (sha256) ORDER BY disputed;

COMMENT ON TABLE model_scores IS
    'Each row is one model''s latest score for a meme that more than one model has scored.';
COMMENT ON COLUMN model_scores.sha256 IS 'The SHA-256 of the meme.';
COMMENT ON COLUMN model_scores.model_version IS 'The version of the model that computed the score.';
COMMENT ON COLUMN model_scores.score IS 'The model''s calibrated probability that the meme is hateful.';
COMMENT ON COLUMN model_scores.verdict IS 'The model''s verdict at the current thresholds, regardless of labels.';
COMMENT ON COLUMN model_scores.scored_at IS 'The time at which the score was computed, in UTC.';
COMMENT ON COLUMN model_scores.disputed IS 'Whether any two models give the meme different verdicts.';
