CREATE TABLE verdict_history AS
SELECT * EXCLUDE (score_id, label_seq, disputed, last_decision_seq) FROM camu.verdict_history ORDER BY seq;

COMMENT ON TABLE verdict_history IS
    'Each row is an event: a change of an object''s verdict, or of the decision behind it. The view is append-only; consumers read it in order of `seq`.';
COMMENT ON COLUMN verdict_history.seq IS
    'The sequence number. It increases by one with each event, and by more after `camu restore`.';
COMMENT ON COLUMN verdict_history.uri IS
    'The URI of the object. It is empty after `camu forget` has erased the object.';
COMMENT ON COLUMN verdict_history.sha256 IS 'The SHA-256 of the object''s meme after the event.';
COMMENT ON COLUMN verdict_history.previous_verdict IS 'The verdict before the event, or NULL if the object had none.';
COMMENT ON COLUMN verdict_history.verdict IS
    'The verdict after the event. It is NULL only if the cause is `forgotten` or `rejection`.';
COMMENT ON COLUMN verdict_history.cause IS
    'The cause: scan, label, repost, dispute, judge, match (with a hateful meme or a hash list), rescore (which includes a rollback), threshold, or metadata for a hateful object whose metadata changed. It is forgotten in a row that `camu forget` has cleared. Only releases before 0.5.0 wrote rejection.';
COMMENT ON COLUMN verdict_history.model_version IS 'The version of the model that computed the score.';
COMMENT ON COLUMN verdict_history.changed_at IS 'The time of the event, in UTC.';
COMMENT ON COLUMN verdict_history.decided_by IS 'The basis of the verdict, as in `verdicts`.';
COMMENT ON COLUMN verdict_history.moderator IS 'The moderator whose decision set the verdict.';
COMMENT ON COLUMN verdict_history.confirmed IS 'Whether a decision set the verdict, as opposed to a model.';
COMMENT ON COLUMN verdict_history.quarantined IS 'Whether the meme is in quarantine.';
COMMENT ON COLUMN verdict_history.rule_id IS 'The rule that the meme breaks, or NULL if none was named.';
COMMENT ON COLUMN verdict_history.target_groups IS 'The groups that the meme attacks, or NULL if none was named.';
COMMENT ON COLUMN verdict_history.rationale IS 'The reason for the verdict, as in `verdicts`.';
COMMENT ON COLUMN verdict_history.source IS 'The directory, S3 prefix or URI list that was scanned.';
COMMENT ON COLUMN verdict_history.key IS 'The object''s key, as in `verdicts`.';
COMMENT ON COLUMN verdict_history.score IS 'The model''s score at the time of the event.';
COMMENT ON COLUMN verdict_history.uploaded_at IS 'The time at which the object was last modified, in UTC.';
COMMENT ON COLUMN verdict_history.metadata IS 'The object''s metadata at the time of the event, as a JSON object.';
