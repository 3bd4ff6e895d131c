-- Derives verdicts from scores, decisions and thresholds. The arguments name tables, so that the same rule applies to
-- the few rows that a change touches and to the whole database.

-- The standing decisions and open disputes that concern the memes of `meme_table`, one row for each meme in the family.
-- The row with the highest precedence applies: a quarantine, then the narrowest scope, then the meme's own, then the latest.
CREATE OR REPLACE TEMP MACRO select_applicable_labels(meme_table) AS TABLE
WITH family_labels AS (
    SELECT l.*, coalesce(family, sha256) AS family, CASE scope WHEN 'source' THEN source WHEN 'object' THEN uri END AS target
    FROM camu.labels l LEFT JOIN camu.reposts USING (sha256)
    WHERE coalesce(family, sha256) IN (
        SELECT coalesce(family, sha256) FROM query_table(meme_table) LEFT JOIN camu.reposts USING (sha256))
),
standing_labels AS (
    SELECT *, seq IN (SELECT seq FROM select_quarantined_memes()) AS is_quarantine FROM family_labels
    QUALIFY is_quarantine OR if(
        disputed,
        row_number() OVER (PARTITION BY subject, scope, target ORDER BY decided_at DESC, seq DESC) = 1,
        row_number() OVER (PARTITION BY subject, scope, target, disputed ORDER BY decided_at DESC, seq DESC) = 1
            AND hateful IS NOT NULL)
)
SELECT
    l.* EXCLUDE (sha256), coalesce(members.sha256, l.sha256) AS sha256,
    subject = coalesce(members.sha256, l.sha256) AS is_direct,
    (is_quarantine, scope = 'object', scope = 'source', is_direct, decided_at, seq) AS precedence
FROM standing_labels l LEFT JOIN camu.reposts members USING (family)
WHERE scope <> 'object' OR is_direct;

-- One row for each classified object. `cause` is NULL unless the row differs from the object's latest event.
CREATE OR REPLACE TEMP MACRO derive_verdicts(object_table, score_table, judgment_table, event_table) AS TABLE
WITH applicable_labels AS MATERIALIZED (FROM select_applicable_labels(object_table)),
decisions AS (
    SELECT
        o.uri, arg_max(disputed, precedence) AS disputed,
        arg_max(
            {seq: seq, hateful: hateful, is_direct: is_direct, subject: subject, moderator: decided_by, rule_id: rule_id,
                target_groups: target_groups, note: note, uri: l.uri, is_quarantine: is_quarantine},
            precedence) FILTER (NOT disputed) AS decision
    FROM query_table(object_table) o JOIN applicable_labels l USING (sha256)
    WHERE CASE scope WHEN 'source' THEN target = o.source WHEN 'object' THEN target = o.uri ELSE true END
    GROUP BY o.uri
),
near_matches AS MATERIALIZED (FROM camu.near_duplicates WHERE sha256 IN (SELECT sha256 FROM query_table(object_table))),
-- A decision on one post, or in another source, says nothing about a near-duplicate.
hateful_matches AS (
    SELECT uri, min(original_sha256) AS matched_sha256 FROM (
        SELECT o.uri, original_sha256
        FROM query_table(object_table) o JOIN near_matches USING (sha256)
        JOIN (
            FROM camu.labels
            WHERE NOT disputed AND sha256 IN (SELECT original_sha256 FROM near_matches)
            QUALIFY row_number() OVER (
                PARTITION BY subject, scope, if(scope = 'source', source, NULL) ORDER BY decided_at DESC, seq DESC) = 1
        ) l ON l.sha256 = original_sha256
        WHERE hateful IS NOT NULL AND (scope = 'meme' OR scope = 'source' AND l.source = o.source)
        GROUP BY ALL HAVING arg_max(hateful, scope = 'source'))
    GROUP BY uri
),
matched_lists AS (
    SELECT sha256, min(list_name) AS matched_list FROM camu.list_matches
    WHERE sha256 IN (SELECT sha256 FROM query_table(object_table)) GROUP BY sha256
),
previous_events AS (
    FROM query_table(event_table) WHERE seq IN (SELECT max(seq) FROM query_table(event_table) GROUP BY uri)
),
current_score_ids AS MATERIALIZED (SELECT score_id FROM select_current_scores(score_table)),
post_scores AS (FROM query_table(score_table) SEMI JOIN current_score_ids USING (score_id) WHERE post_hash <> ''),
meme_scores AS (FROM query_table(score_table) SEMI JOIN current_score_ids USING (score_id) WHERE post_hash = ''),
current_judgments AS (
    FROM query_table(judgment_table)
    WHERE judgment_id IN (SELECT max(judgment_id) FROM query_table(judgment_table) GROUP BY sha256, post_hash, policy_source)
),
overrides AS MATERIALIZED (FROM select_active_thresholds()),
inputs AS (
    SELECT
        o.uri, o.key, o.metadata, o.source, o.sha256, o.run_id, o.uploaded_at, o.scanned_at, o.post_text, o.post_hash,
        o.deleted_at, coalesce(named.source, '') AS policy_source,
        s.depth, s.text, s.language, s.caption, s.model_version, s.screen_score, s.image_signal,
        s.partial, s.frame_seconds, s.unreliable_script, matched_sha256, matched_list,
        greatest(s.score_id, post.score_id) AS score_id, post.score AS post_score,
        coalesce(if(t.seq IS NULL, defaults.hateful, t.hateful), hateful_threshold) AS hateful_from,
        coalesce(if(t.seq IS NULL, defaults.review, t.review), review_threshold) AS review_from,
        -- The input that changed last is the cause of a new verdict.
        CASE greatest(coalesce(t.changed_at, defaults.changed_at), j.judged_at, s.scored_at, post.scored_at, promoted_at)
            WHEN j.judged_at THEN 'judge' WHEN coalesce(t.changed_at, defaults.changed_at) THEN 'threshold' ELSE 'rescore'
        END AS latest_input,
        -- A decision that the meme is benign does not cover a flagged post that the moderator did not see.
        coalesce(
            NOT d.decision.hateful AND d.decision.uri IS DISTINCT FROM o.uri AND (post.score >= review_from OR post.unreadable),
            false) AS has_unseen_post,
        if(has_unseen_post, post.score, greatest(s.score, post.score)) AS score,
        if(has_unseen_post, NULL, s.image_score) AS image_score,
        s.unreadable AND NOT has_unseen_post OR coalesce(post.unreadable, false) AS unreadable,
        coalesce(matched_sha256, matched_list) IS NOT NULL AS has_match,
        if(has_unseen_post, NULL, d.decision) AS decision, coalesce(d.disputed, false) AS has_open_dispute,
        j.judge_key, j.ruling, j.probability AS judge_score, j.rule_id AS judge_rule_id,
        j.target_groups AS judge_target_groups, j.rationale AS judge_rationale, j.translation,
        p.verdict AS previous_verdict, p.sha256 AS previous_sha256,
        p.label_seq AS previous_label_seq, p.rule_id AS previous_rule_id, p.metadata AS previous_metadata,
        p.disputed AS was_disputed, p.rationale AS previous_rationale, p.last_decision_seq,
        coalesce(p.verdict = 'hateful' AND p.sha256 = o.sha256, false) AS was_hateful
    FROM query_table(object_table) o
    JOIN meme_scores s ON s.sha256 = o.sha256
    JOIN camu.models m ON m.model_version = s.model_version
    CROSS JOIN (
        SELECT max(hateful) AS hateful, max(review) AS review, max(changed_at) AS changed_at
        FROM overrides WHERE source IS NULL) defaults
    CROSS JOIN (SELECT max(decided_at) AS promoted_at FROM camu.promotions WHERE last_score_id IS NOT NULL)
    LEFT JOIN overrides t ON t.source = o.source
    LEFT JOIN post_scores post ON post.sha256 = o.sha256 AND post.post_hash = o.post_hash
    LEFT JOIN camu.named_sources named ON named.source = o.source AND named.has_policy
    LEFT JOIN current_judgments j
        ON j.sha256 = o.sha256 AND j.post_hash = o.post_hash AND j.policy_source = coalesce(named.source, '')
    LEFT JOIN hateful_matches ON hateful_matches.uri = o.uri
    LEFT JOIN matched_lists ON matched_lists.sha256 = o.sha256
    LEFT JOIN decisions d ON d.uri = o.uri
    LEFT JOIN previous_events p ON p.uri = o.uri
),
model_results AS (
    SELECT
        * REPLACE (if(image_score >= review_from, image_signal, NULL) AS image_signal),
        compute_verdict(
            score, image_score, unreadable OR has_match OR unreliable_script IS NOT NULL, NULL, hateful_from, review_from
        ) AS model_verdict,
        decision.seq AS label_seq, decision.seq IS NOT NULL AS confirmed,
        coalesce(decision.is_quarantine, false) AS quarantined
    FROM inputs
),
judge_results AS (
    SELECT *,
        apply_ruling(model_verdict, ruling, greatest(score, image_score) >= review_from, unreadable OR has_match, was_hateful)
            AS judge_verdict
    FROM model_results WHERE model_verdict IS NOT NULL OR confirmed
),
results AS (
    SELECT
        *,
        CASE
            WHEN confirmed THEN if(decision.hateful, 'hateful', 'benign')
            WHEN has_open_dispute THEN if(was_hateful OR judge_verdict = 'hateful', 'hateful', 'review')
            ELSE judge_verdict
        END AS verdict,
        CASE
            WHEN confirmed THEN if(decision.is_direct, 'label', 'repost')
            WHEN judge_verdict <> model_verdict THEN 'judge'
            ELSE 'model'
        END AS decided_by,
        has_open_dispute OR coalesce(NOT confirmed AND judge_verdict = 'hateful' AND ruling = 'benign', false) AS disputed,
        if(confirmed, decision.rule_id, judge_rule_id) AS rule_id,
        if(confirmed, decision.target_groups, nullif(judge_target_groups, [])) AS target_groups
    FROM judge_results
)
SELECT
    uri, key, metadata, source, sha256, verdict, score, decided_by, depth,
    if(quarantined, '', text) AS text, if(quarantined, NULL, caption) AS caption,
    model_version, run_id, uploaded_at, scanned_at, model_verdict,
    if(starts_with(decision.subject, 'repost:'), NULL, decision.subject) AS label_sha256,
    unreadable, image_score, image_signal, decision.moderator AS moderator, confirmed, quarantined, disputed,
    rule_id, target_groups,
    CASE
        WHEN confirmed THEN coalesce(
            decision.note,
            'A moderator decided that ' || if(decision.is_direct, 'it', 'a repost of it')
                || if(quarantined, ' must be quarantined.', ' is ' || verdict || '.'))
        WHEN verdict <> judge_verdict THEN 'It is disputed, and waits for a decision.'
        ELSE describe_verdict(
            verdict, score, post_score, frame_seconds,
            describe_evidence(image_signal, unreadable, unreliable_script, matched_sha256, matched_list),
            hateful_from, review_from, judge_score, judge_rationale)
    END AS rationale,
    judge_score, if(quarantined, NULL, nullif(translation, '')) AS translation, post_score, language, hateful_from, review_from,
    partial, frame_seconds, unreliable_script, matched_sha256, matched_list, deleted_at,
    -- The rest is private.
    policy_source, score_id, label_seq, judge_key, screen_score, post_hash, post_text, previous_verdict, last_decision_seq,
    CASE
        WHEN sha256 IS DISTINCT FROM previous_sha256 THEN 'scan'
        WHEN label_seq IS DISTINCT FROM previous_label_seq OR confirmed AND rule_id IS DISTINCT FROM previous_rule_id
            THEN if(decided_by = 'repost', 'repost', 'label')
        -- A consumer may need the metadata, such as the id of a post, to act on the object.
        WHEN verdict = previous_verdict
            THEN if(verdict = 'hateful' AND metadata::VARCHAR <> previous_metadata::VARCHAR, 'metadata', NULL)
        WHEN has_open_dispute OR was_disputed AND NOT disputed THEN 'dispute'
        WHEN verdict = 'review' AND has_match AND previous_verdict = 'benign'
            OR verdict = 'benign' AND NOT has_match AND regexp_matches(previous_rationale, '^It (is a near-dup|matches the hash)')
            THEN 'match'
        ELSE latest_input
    END AS cause
FROM results;

CREATE OR REPLACE TEMP MACRO derive_all_verdicts() AS TABLE
FROM derive_verdicts('camu.objects', 'camu.scores', 'camu.judgments', 'camu.verdict_history');
