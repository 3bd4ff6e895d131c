-- The `top` (50) memes whose uploads grew most in the last `days` (1) days with uploads, against the period before.
-- Reposts are counted with the labelled meme that they match.
WITH periods AS (
    SELECT max(least(uploaded_at, scanned_at)) AS ended_at, to_days(coalesce(getvariable('days')::INTEGER, 1)) AS length
    FROM verdicts
),
uploads AS (
    SELECT coalesce(label_sha256, sha256) AS sha256, least(uploaded_at, scanned_at) > ended_at - length AS is_recent, uri
    FROM verdicts, periods WHERE least(uploaded_at, scanned_at) > ended_at - 2 * length
),
clusters AS (
    SELECT
        sha256, count(*) FILTER (is_recent) AS recent_uploads, count(*) FILTER (NOT is_recent) AS previous_uploads,
        recent_uploads - previous_uploads AS growth, min(uri) AS uri
    FROM uploads GROUP BY sha256 HAVING count(*) FILTER (is_recent) > 1 AND growth > 0
    ORDER BY growth DESC, sha256 LIMIT coalesce(getvariable('top')::INTEGER, 50)
)
SELECT clusters.*, verdict, confirmed, text FROM clusters JOIN verdicts USING (uri) ORDER BY growth DESC, clusters.sha256;
