CREATE TABLE verdicts AS SELECT * EXCLUDE (
    policy_source, score_id, label_seq, judge_key, screen_score, post_hash, post_text, previous_verdict, last_decision_seq, cause
) FROM current_verdicts;

COMMENT ON TABLE verdicts IS
    'Each row is an object with its current verdict. If a newer version was rejected, the row is that of the last classified one.';
COMMENT ON COLUMN verdicts.uri IS 'The URI of the object.';
COMMENT ON COLUMN verdicts.key IS 'The object''s S3 key, its path within the directory, or its entry in the URI list.';
COMMENT ON COLUMN verdicts.metadata IS 'The other columns of the object''s row in a URI list, as a JSON object.';
COMMENT ON COLUMN verdicts.source IS 'The directory, S3 prefix or URI list that was scanned.';
COMMENT ON COLUMN verdicts.sha256 IS 'The SHA-256 of the object''s content, which identifies the meme.';
COMMENT ON COLUMN verdicts.verdict IS 'The verdict: `hateful`, `review` or `benign`.';
COMMENT ON COLUMN verdicts.score IS
    'The model''s calibrated probability that the meme is hateful, or `post_score` if that is higher.';
COMMENT ON COLUMN verdicts.decided_by IS
    'The basis of the verdict: `model` for the score, `judge` if the VLM judge changed that verdict, `label` for a decision on this meme, or `repost` for a decision on another meme in its family.';
COMMENT ON COLUMN verdicts.depth IS 'The value `screen`, or `full` if the meme was also grounded and captioned.';
COMMENT ON COLUMN verdicts.text IS 'The OCR text of the meme. It is empty in quarantine.';
COMMENT ON COLUMN verdicts.caption IS 'The caption with the highest weight. It is NULL at screen depth.';
COMMENT ON COLUMN verdicts.model_version IS 'The version of the model that computed the score.';
COMMENT ON COLUMN verdicts.run_id IS 'The run that scanned the object.';
COMMENT ON COLUMN verdicts.uploaded_at IS 'The time at which the object was last modified, in UTC.';
COMMENT ON COLUMN verdicts.scanned_at IS 'The time at which the object was scanned, in UTC.';
COMMENT ON COLUMN verdicts.model_verdict IS 'The model''s verdict, regardless of labels.';
COMMENT ON COLUMN verdicts.label_sha256 IS
    'The SHA-256 of the meme whose label set the verdict: this meme, or one that it is a repost of.';
COMMENT ON COLUMN verdicts.unreadable IS
    'Whether the image has text that OCR detected but could not recognize. The model''s verdict is then never `benign`.';
COMMENT ON COLUMN verdicts.image_score IS
    'The strength of the strongest image signal, from 0 to 1, or NULL if none was applied. At the review threshold or above, the model''s verdict is at least `review`.';
COMMENT ON COLUMN verdicts.image_signal IS 'A sentence that describes the image signal that fired, or NULL if none did.';
COMMENT ON COLUMN verdicts.moderator IS 'The moderator whose decision set the verdict.';
COMMENT ON COLUMN verdicts.confirmed IS 'Whether a decision set the verdict, as opposed to a model.';
COMMENT ON COLUMN verdicts.quarantined IS 'Whether the meme is in quarantine. Its verdict is then `hateful`.';
COMMENT ON COLUMN verdicts.disputed IS 'Whether the verdict is contested, and the meme is queued for another decision.';
COMMENT ON COLUMN verdicts.rule_id IS 'The rule that the meme breaks, or NULL if none was named.';
COMMENT ON COLUMN verdicts.target_groups IS 'The groups that the meme attacks, or NULL if none was named.';
COMMENT ON COLUMN verdicts.rationale IS 'The reason for the verdict: the note of a decision, the judge''s reason, or a sentence about the evidence.';
COMMENT ON COLUMN verdicts.hateful_from IS 'The minimum score for `hateful` in this source, after any override.';
COMMENT ON COLUMN verdicts.review_from IS 'The minimum score for `review` in this source, after any override.';
COMMENT ON COLUMN verdicts.judge_score IS 'The VLM judge''s probability that the upload is hateful, or NULL if it was not asked.';
COMMENT ON COLUMN verdicts.translation IS 'What the text says according to the judge, if it is not English or is unreadable.';
COMMENT ON COLUMN verdicts.post_score IS 'The model''s score for the text of the post, or NULL if the object has none.';
COMMENT ON COLUMN verdicts.language IS
    'The ISO 639 code of the OCR text''s language. It is NULL if that is uncertain, or if the score predates release 0.5.0.';
COMMENT ON COLUMN verdicts.partial IS 'Whether the content is damaged, or is so long that only part of it was read.';
COMMENT ON COLUMN verdicts.frame_seconds IS
    'The time at which the highest-scoring text of an animation or a video appears. It is NULL for a still image.';
COMMENT ON COLUMN verdicts.unreliable_script IS
    'A script of the OCR text in which the score cannot clear the meme. The model''s verdict is then at least `review`.';
COMMENT ON COLUMN verdicts.matched_sha256 IS
    'A meme that is labelled hateful, of which this is a near-duplicate. The model''s verdict is then at least `review`.';
COMMENT ON COLUMN verdicts.matched_list IS
    'An imported hash list that has this meme. The model''s verdict is then at least `review`.';
COMMENT ON COLUMN verdicts.deleted_at IS 'The time at which a listing or an event showed the object to be deleted, in UTC.';
