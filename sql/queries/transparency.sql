-- The transparency figures from the UTC date `from` up to the date `to`, which is excluded. The default is all time.
-- An upload is flagged when it leaves `benign` or first gets another verdict, and actioned when it becomes `hateful`.
-- An action is automated unless a decision on that meme, or on one that it is a repost of, caused it.
WITH period AS (
    SELECT
        coalesce(getvariable('from')::TIMESTAMP, '-infinity') AS started_at,
        coalesce(getvariable('to')::TIMESTAMP, 'infinity') AS ended_at
),
uploads AS (
    SELECT
        bool_or(verdict <> 'benign' AND (cause = 'scan' OR previous_verdict = 'benign')) AS is_flagged,
        arg_min(confirmed, seq) FILTER (verdict = 'hateful' AND (cause = 'scan' OR previous_verdict <> 'hateful')) AS is_manual,
        bool_or(previous_verdict = 'hateful' AND verdict <> 'hateful' AND cause <> 'scan') AS is_restored
    FROM verdict_history, period
    WHERE changed_at >= started_at AND changed_at < ended_at AND (verdict <> 'benign' OR previous_verdict = 'hateful')
    GROUP BY uri, sha256
)
FROM (
    SELECT
        count(*) FILTER (is_flagged) AS flagged, count(is_manual) AS actioned,
        count(*) FILTER (NOT is_manual) AS actioned_automatically, count(*) FILTER (is_manual) AS actioned_by_moderators,
        count(*) FILTER (is_restored) AS restored
    FROM uploads
), (
    SELECT count(*) AS appealed, count(*) FILTER (reversed) AS reversed FROM appeals, period
    WHERE decided_at >= started_at AND decided_at < ended_at
);
