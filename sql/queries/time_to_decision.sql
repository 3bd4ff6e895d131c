-- The hours from an upload to a moderator's first decision on it, by `period` (week) of that decision and by source.
-- An upload of a meme that already had a decision is not counted.
WITH first_decisions AS (
    SELECT
        source, min(changed_at) AS decided_at, epoch(min(changed_at) - least(uploaded_at, min(changed_at))) / 3600 AS hours
    FROM verdict_history WHERE confirmed AND uploaded_at IS NOT NULL
    GROUP BY source, uri, sha256, uploaded_at HAVING arg_min(cause, seq) <> 'scan'
)
SELECT
    date_trunc(coalesce(getvariable('period')::VARCHAR, 'week'), decided_at)::DATE AS period, source, count(*) AS uploads,
    median(hours) AS median_hours, quantile_cont(hours, 0.95) AS p95_hours, max(hours) AS max_hours
FROM first_decisions
GROUP BY ALL
ORDER BY 1 DESC, source;
