CREATE TABLE judgments AS
SELECT * EXCLUDE (judgment_id, judge_key) FROM camu.judgments ANTI JOIN quarantined_memes USING (sha256) ORDER BY judgment_id;

COMMENT ON TABLE judgments IS
    'Each row is an answer of the VLM judge. These are model-labelled, and are never part of `labels`.';
COMMENT ON COLUMN judgments.sha256 IS 'The SHA-256 of the meme.';
COMMENT ON COLUMN judgments.post_hash IS 'A hash of the post''s text, or an empty string if the object had none.';
COMMENT ON COLUMN judgments.judge_model IS 'The name of the judge''s model.';
COMMENT ON COLUMN judgments.policy_hash IS 'The hash of the policy that the judge applied.';
COMMENT ON COLUMN judgments.ruling IS 'What the answer counts as: `hateful`, `review`, `uncertain` or `benign`.';
COMMENT ON COLUMN judgments.probability IS 'The judge''s probability that the upload is hateful.';
COMMENT ON COLUMN judgments.rule_id IS 'The rule that it breaks, or NULL if the judge named none.';
COMMENT ON COLUMN judgments.target_groups IS 'The groups that it attacks.';
COMMENT ON COLUMN judgments.rationale IS 'The judge''s reason.';
COMMENT ON COLUMN judgments.translation IS 'What the text says, if it is not English or if OCR could not read it.';
COMMENT ON COLUMN judgments.run_id IS 'The run that asked the judge.';
COMMENT ON COLUMN judgments.judged_at IS 'The time of the answer, in UTC.';
COMMENT ON COLUMN judgments.policy_source IS 'The source whose own policy was applied. It is empty for the general policy.';
