-- The number of distinct memes per day that each threshold would flag, over the last `days` (28) days with uploads.
WITH recent_days AS (
    SELECT DISTINCT day FROM daily_rates ORDER BY day DESC LIMIT coalesce(getvariable('days')::INTEGER, 28)
),
score_bins AS (
    SELECT floor(max_score * 20) AS bin, count(*) AS memes
    FROM (
        SELECT DISTINCT sha256, greatest(score, image_score) AS max_score FROM verdicts
        WHERE max_score >= 0.05 AND least(uploaded_at, scanned_at) >= (SELECT min(day) FROM recent_days)
    )
    GROUP BY bin
)
SELECT
    min_bin / 20 AS threshold,
    coalesce(sum(memes), 0) / (SELECT nullif(count(*), 0) FROM recent_days) AS flags_a_night
FROM range(1, 20) AS thresholds(min_bin) LEFT JOIN score_bins ON bin >= min_bin
GROUP BY min_bin
ORDER BY min_bin;
