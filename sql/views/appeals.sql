CREATE TABLE appeals AS
WITH appeal_events AS (
    SELECT label_seq, uri, previous_verdict, verdict, seq FROM camu.verdict_history
    WHERE label_seq IN (SELECT seq FROM camu.labels WHERE kind = 'appeal') AND cause IN ('label', 'repost')
    QUALIFY row_number() OVER (PARTITION BY label_seq, uri ORDER BY seq) = 1
),
-- The event of the appealed object if the appeal names one, and otherwise that of any object that it changed.
appealed_objects AS (
    SELECT DISTINCT ON (e.label_seq) e.* FROM appeal_events e JOIN camu.labels l ON l.seq = e.label_seq
    ORDER BY e.uri IS DISTINCT FROM l.uri, e.seq
),
earlier_events AS (
    SELECT a.label_seq, arg_max_null(h.moderator, h.seq) AS moderator, arg_max_null(h.rule_id, h.seq) AS rule_id,
        arg_max(h.confirmed, h.seq) AS confirmed
    FROM appealed_objects a JOIN camu.verdict_history h ON h.uri = a.uri AND h.seq < a.seq GROUP BY a.label_seq
)
SELECT
    l.sha256, coalesce(l.uri, a.uri) AS uri, l.decided_at, l.decided_by AS moderator,
    a.previous_verdict AS appealed_verdict, NOT e.confirmed AS was_automated, e.moderator AS appealed_moderator,
    e.rule_id AS appealed_rule_id, if(l.hateful, 'hateful', 'benign') AS outcome,
    coalesce((appealed_verdict = 'hateful') <> l.hateful, false) AS reversed
FROM camu.labels l
LEFT JOIN appealed_objects a ON a.label_seq = l.seq
LEFT JOIN earlier_events e ON e.label_seq = l.seq
WHERE l.kind = 'appeal' AND l.hateful IS NOT NULL AND NOT starts_with(l.subject, 'repost:')
ORDER BY l.decided_at, l.seq;

COMMENT ON TABLE appeals IS 'Each row is a decision of the kind `appeal`, with the verdict that was appealed.';
COMMENT ON COLUMN appeals.sha256 IS 'The SHA-256 of the meme.';
COMMENT ON COLUMN appeals.uri IS 'The URI of the appealed object.';
COMMENT ON COLUMN appeals.decided_at IS 'The time at which the appeal was decided, in UTC.';
COMMENT ON COLUMN appeals.moderator IS 'The moderator who decided the appeal.';
COMMENT ON COLUMN appeals.appealed_verdict IS 'The verdict before the appeal, or NULL if the appeal changed no object.';
COMMENT ON COLUMN appeals.was_automated IS 'Whether a model had set the appealed verdict, as opposed to a decision.';
COMMENT ON COLUMN appeals.appealed_moderator IS 'The moderator whose decision was appealed.';
COMMENT ON COLUMN appeals.appealed_rule_id IS 'The rule of the appealed verdict.';
COMMENT ON COLUMN appeals.outcome IS 'The outcome of the appeal: `hateful` or `benign`.';
COMMENT ON COLUMN appeals.reversed IS 'Whether the appeal changed the verdict from `hateful`, or to it.';
