-- For each pair of moderators, the memes that both decided, the share on which they agree, and Cohen's kappa.
-- Appeals are excluded, because they are selected for disagreement.
WITH rulings AS (
    SELECT
        coalesce(sha256, text) AS subject, scope, CASE scope WHEN 'source' THEN source WHEN 'object' THEN uri ELSE '' END AS target,
        decided_by, arg_max(label, decided_at) AS outcome
    FROM label_history WHERE decided_by IS NOT NULL AND kind <> 'appeal' AND label <> 'undone'
    GROUP BY ALL HAVING outcome IN ('hateful', 'benign')
),
pairs AS (
    SELECT
        a.decided_by AS moderator, b.decided_by AS other_moderator, count(*) AS memes,
        avg((a.outcome = b.outcome)::INTEGER) AS agreement,
        avg((a.outcome = 'hateful')::INTEGER) AS rate, avg((b.outcome = 'hateful')::INTEGER) AS other_rate,
        rate * other_rate + (1 - rate) * (1 - other_rate) AS chance_agreement
    FROM rulings a JOIN rulings b USING (subject, scope, target) WHERE a.decided_by < b.decided_by GROUP BY 1, 2
)
SELECT moderator, other_moderator, memes, agreement, (agreement - chance_agreement) / nullif(1 - chance_agreement, 0) AS kappa
FROM pairs
ORDER BY memes DESC, moderator, other_moderator;
