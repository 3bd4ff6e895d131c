CREATE TABLE daily_rates AS
SELECT
    day, source, model_version, count(*) AS memes, count(*) FILTER (model_verdict = 'hateful') AS hateful,
    hateful / memes AS hateful_rate, count(*) FILTER (model_verdict = 'review') AS review, sum(copies)::BIGINT AS objects,
    count(*) FILTER (is_hateful) AS final_hateful, final_hateful / memes AS final_hateful_rate
FROM (
    SELECT least(uploaded_at, scanned_at)::DATE AS day, source, model_version, sha256, count(*) AS copies,
        arg_max(model_verdict, rank_verdict(model_verdict)) AS model_verdict, bool_or(verdict = 'hateful') AS is_hateful
    FROM verdicts GROUP BY ALL
) GROUP BY ALL ORDER BY ALL;

COMMENT ON TABLE daily_rates IS
    'Each row aggregates one day''s uploads to one source whose current scores are from one model.';
COMMENT ON COLUMN daily_rates.day IS
    'The UTC date of the upload, or of the scan if the upload time is unknown or later.';
COMMENT ON COLUMN daily_rates.source IS 'The directory, S3 prefix or URI list that was scanned.';
COMMENT ON COLUMN daily_rates.model_version IS 'The version of the model that computed the current scores.';
COMMENT ON COLUMN daily_rates.memes IS 'The number of distinct memes.';
COMMENT ON COLUMN daily_rates.hateful IS
    'The number of those memes whose model verdict is `hateful`, regardless of labels.';
COMMENT ON COLUMN daily_rates.hateful_rate IS 'The value of `hateful` divided by `memes`.';
COMMENT ON COLUMN daily_rates.review IS
    'The number of those memes whose model verdict is `review`, regardless of labels.';
COMMENT ON COLUMN daily_rates.objects IS 'The number of uploaded objects, including duplicates.';
COMMENT ON COLUMN daily_rates.final_hateful IS 'The number of those memes whose verdict is `hateful`, after decisions.';
COMMENT ON COLUMN daily_rates.final_hateful_rate IS 'The value of `final_hateful` divided by `memes`.';
