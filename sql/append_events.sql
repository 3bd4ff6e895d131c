-- Appends an event for each row of `changed_verdicts`, which has the columns of `derive_verdicts`.
INSERT INTO camu.verdict_history BY NAME
SELECT
    last_seq + row_number() OVER (ORDER BY scanned_at, uri) AS seq,
    uri, sha256, previous_verdict, verdict, cause, model_version, getvariable('now') AS changed_at, score_id, label_seq,
    decided_by, moderator, confirmed, quarantined, disputed, rule_id, target_groups, rationale, source, key, score,
    uploaded_at, metadata,
    if(confirmed OR cause = 'label', seq, last_decision_seq) AS last_decision_seq
FROM changed_verdicts, camu.feed_position
ORDER BY seq;

UPDATE camu.feed_position SET last_seq = last_seq + (SELECT count(*) FROM changed_verdicts);
