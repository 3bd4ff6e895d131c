-- The verdicts that differ between the models `old` and `new` (the two newest with scores), after `camu rescore`.
WITH scoring_models AS (
    SELECT list(model_version ORDER BY created_at DESC) AS versions FROM models
    WHERE model_version IN (SELECT DISTINCT model_version FROM model_scores)
),
disputed_scores AS (FROM model_scores WHERE disputed)
SELECT
    old_scores.model_version AS old_model, new_scores.model_version AS new_model,
    old_scores.verdict AS old_verdict, new_scores.verdict AS new_verdict, count(*) AS memes,
    arg_max(sha256, abs(old_scores.score - new_scores.score)) AS most_changed
FROM disputed_scores old_scores JOIN disputed_scores new_scores USING (sha256)
WHERE old_scores.model_version = coalesce(getvariable('old')::VARCHAR, (SELECT versions[2] FROM scoring_models))
    AND new_scores.model_version = coalesce(getvariable('new')::VARCHAR, (SELECT versions[1] FROM scoring_models))
    AND old_scores.verdict <> new_scores.verdict
GROUP BY ALL
ORDER BY memes DESC, old_verdict, new_verdict;
