-- The appeals and reversals by `period` (month), by the rule and by the moderator that were appealed.
SELECT
    date_trunc(coalesce(getvariable('period')::VARCHAR, 'month'), decided_at)::DATE AS period, appealed_rule_id,
    was_automated, appealed_moderator, count(*) AS appeals, count(*) FILTER (reversed) AS reversals,
    avg(reversed::INTEGER) AS reversal_rate
FROM appeals
GROUP BY ALL
ORDER BY 1 DESC, 5 DESC, 2, 3, 4;
