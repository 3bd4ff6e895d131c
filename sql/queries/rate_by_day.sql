-- The model's hateful rate, and the rate after decisions, by day and source, over the `days` (90) days up to the latest upload.
SELECT
    day, source, sum(memes) AS memes, sum(hateful) AS hateful, sum(hateful) / sum(memes) AS hateful_rate,
    sum(final_hateful) AS final_hateful, sum(final_hateful) / sum(memes) AS final_hateful_rate
FROM daily_rates
WHERE day > (SELECT max(day) FROM daily_rates) - coalesce(getvariable('days')::INTEGER, 90)
GROUP BY day, source
ORDER BY day DESC, source;
