-- The flagged uploads by `period` (week), rule and target group, over the `days` (90) days up to the latest upload.
-- An upload that attacks two groups has a row for each.
SELECT
    date_trunc(coalesce(getvariable('period')::VARCHAR, 'week'), least(uploaded_at, scanned_at))::DATE AS period,
    rule_id, target_group, count(*) AS flagged, count(*) FILTER (verdict = 'hateful') AS hateful,
    count(*) FILTER (confirmed) AS confirmed
FROM (
    SELECT *, unnest(if(len(target_groups) > 0, target_groups, [NULL])) AS target_group FROM verdicts
    WHERE verdict <> 'benign' AND least(uploaded_at, scanned_at)::DATE
        > (SELECT max(day) FROM daily_rates) - coalesce(getvariable('days')::INTEGER, 90))
GROUP BY ALL
ORDER BY 1 DESC, flagged DESC, rule_id, target_group;
