-- The estimated number of hateful memes that the model classified as benign, from the labelled spot checks.
SELECT
    count(label) AS reviewed,
    count(*) FILTER (label = 'hateful') AS hateful,
    coalesce(sum(weight) FILTER (label = 'hateful'), 0) / sum(weight) FILTER (label IS NOT NULL) AS miss_rate,
    round(sum(weight))::BIGINT AS benign_memes,
    round(miss_rate * benign_memes)::BIGINT AS estimated_misses,
    pow(sum(weight) FILTER (label IS NOT NULL), 2) / sum(weight * weight) FILTER (label IS NOT NULL)
        AS effective_sample_size
FROM spot_checks LEFT JOIN (SELECT sha256, label FROM labels) USING (sha256);
