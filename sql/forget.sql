-- Erases the objects in `erased_objects` and the memes in `erased_memes`.

-- Also record the empty version, which a deleted object has if a URI list still names it.
INSERT INTO forgotten
SELECT hash_object_version(uri, unnest([version, ''])), greatest(uploaded_at, getvariable('now'))
FROM objects SEMI JOIN erased_objects USING (uri);
-- What was derived from a post's text is erased with the last object that has that text.
CREATE TEMP TABLE erased_posts AS
SELECT sha256 || post_hash FROM scores WHERE post_hash <> '' AND sha256 IN (
    SELECT sha256 FROM verdict_history SEMI JOIN erased_objects USING (uri))
EXCEPT SELECT sha256 || post_hash FROM objects WHERE uri NOT IN (FROM erased_objects);
DELETE FROM scores WHERE post_hash <> '' AND sha256 || post_hash IN (FROM erased_posts);
DELETE FROM judgments WHERE sha256 || post_hash IN (FROM erased_posts);
DELETE FROM judge_queue WHERE sha256 || post_hash IN (FROM erased_posts);
DELETE FROM objects WHERE uri IN (FROM erased_objects);
DELETE FROM replaced_metadata WHERE uri IN (FROM erased_objects);

-- Clear the rows instead of deleting them, so that seq has no gaps and is never reused.
UPDATE verdict_history SET
    uri = '', sha256 = NULL, previous_verdict = NULL, verdict = NULL, cause = 'forgotten', model_version = NULL,
    score_id = NULL, label_seq = NULL, decided_by = NULL, moderator = NULL, confirmed = false, quarantined = false,
    disputed = false, rule_id = NULL, target_groups = NULL, rationale = NULL, source = NULL, key = NULL, score = NULL,
    uploaded_at = NULL, metadata = NULL, last_decision_seq = NULL
WHERE uri IN (FROM erased_objects) OR sha256 IN (FROM erased_memes);

-- Other objects' events quote the decisions on an erased meme, and the note of one that was made on an erased object.
CREATE TEMP VIEW all_labels AS FROM camu.labels UNION ALL BY NAME FROM camu.undone_labels;
UPDATE verdict_history SET moderator = NULL, rule_id = NULL, target_groups = NULL, rationale = NULL
WHERE label_seq IN (SELECT seq FROM all_labels WHERE sha256 IN (FROM erased_memes));
UPDATE verdict_history SET rationale = NULL WHERE label_seq IN (SELECT seq FROM all_labels WHERE uri IN (FROM erased_objects));
DELETE FROM undone_labels WHERE uri IN (FROM erased_objects) OR sha256 IN (FROM erased_memes);
DELETE FROM labels WHERE scope = 'object' AND uri IN (FROM erased_objects);
UPDATE labels SET uri = NULL, note = NULL, metadata = NULL WHERE uri IN (FROM erased_objects);

-- A family has the split of its first label, and must keep it after that label is deleted.
UPDATE labels SET split = current.split FROM select_current_labels() current
WHERE labels.subject = current.subject
AND current.family IN (SELECT family FROM reposts SEMI JOIN erased_memes USING (sha256));

-- A repost is another upload, so it keeps the outcome of an erased meme's decision, and nothing else of it.
UPDATE labels SET
    sha256 = heir, subject = 'repost:' || seq, label_id = uuid(), text = NULL, decided_by = NULL, rule_id = NULL,
    target_groups = NULL, note = NULL, metadata = NULL, uri = NULL, origin = 'camu forget'
FROM (
    SELECT seq AS inherited_seq, min(sha256) AS heir FROM select_applicable_labels('erased_memes')
    WHERE NOT disputed AND sha256 NOT IN (FROM erased_memes) GROUP BY seq
) WHERE seq = inherited_seq AND sha256 IN (FROM erased_memes);

-- Erasing the release from a quarantine must not put the rest of the family back in it.
UPDATE labels SET quarantined = NULL
WHERE quarantined AND sha256 IN (
    SELECT sha256 FROM reposts WHERE family IN (SELECT family FROM reposts SEMI JOIN erased_memes USING (sha256)))
AND sha256 NOT IN (SELECT sha256 FROM select_quarantined_memes());

-- A family whose id is an erased meme's hash gets the hash of another member as its id.
CREATE TEMP TABLE renamed_families AS
SELECT family, min(sha256) AS new_family FROM reposts ANTI JOIN erased_memes USING (sha256)
WHERE family IN (FROM erased_memes) GROUP BY family;
INSERT INTO fitted (model_version, family)
SELECT model_version, coalesce(new_family, reposts.family) FROM fitted
JOIN reposts ON reposts.sha256 = fitted.family
LEFT JOIN renamed_families ON renamed_families.family = reposts.family
WHERE fitted.family IN (FROM erased_memes);
DELETE FROM fitted WHERE family IN (FROM erased_memes);
DELETE FROM reposts WHERE sha256 IN (FROM erased_memes);
UPDATE reposts SET family = new_family FROM renamed_families WHERE reposts.family = renamed_families.family;

DELETE FROM scores WHERE sha256 IN (FROM erased_memes);
DELETE FROM readings WHERE sha256 IN (FROM erased_memes);
DELETE FROM labels WHERE sha256 IN (FROM erased_memes);
DELETE FROM judgments WHERE sha256 IN (FROM erased_memes);
DELETE FROM judge_queue WHERE sha256 IN (FROM erased_memes);
DELETE FROM legal_holds WHERE sha256 IN (FROM erased_memes);
DELETE FROM fingerprints WHERE sha256 IN (FROM erased_memes);
DELETE FROM labelled_fingerprints WHERE sha256 IN (FROM erased_memes);
DELETE FROM match_candidates WHERE repost_sha256 IN (FROM erased_memes) OR original_sha256 IN (FROM erased_memes);
DELETE FROM variant_hashes WHERE sha256 IN (FROM erased_memes);
DELETE FROM near_duplicates WHERE sha256 IN (FROM erased_memes) OR original_sha256 IN (FROM erased_memes);
DELETE FROM pdq_hashes WHERE sha256 IN (FROM erased_memes);
DELETE FROM list_matches WHERE sha256 IN (FROM erased_memes);
DELETE FROM spot_checks WHERE sha256 IN (FROM erased_memes);

INSERT INTO erasures VALUES (uuid());
