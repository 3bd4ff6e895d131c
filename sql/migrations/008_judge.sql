-- The text of the post that shows the object. Its score is a row of `scores` with the same post_hash.
ALTER TABLE objects ADD COLUMN post_text VARCHAR;

-- Append-only. The latest answer on each meme and post applies. judge_key hashes the model, the prompt and the policy.
-- The ruling is hateful, review, uncertain or benign. It is stored, so that a later release changes no verdict.
CREATE SEQUENCE judgment_ids;
CREATE TABLE judgments (
    judgment_id BIGINT NOT NULL DEFAULT nextval('judgment_ids'),
    sha256 VARCHAR NOT NULL,
    post_hash VARCHAR NOT NULL,
    judge_key VARCHAR NOT NULL,
    judge_model VARCHAR NOT NULL,
    policy_hash VARCHAR NOT NULL,
    ruling VARCHAR NOT NULL,
    probability DOUBLE NOT NULL,
    rule_id VARCHAR,
    target_groups VARCHAR[] NOT NULL,
    rationale VARCHAR NOT NULL,
    translation VARCHAR NOT NULL,
    run_id VARCHAR NOT NULL,
    judged_at TIMESTAMP NOT NULL
);
CREATE INDEX judgments_by_meme ON judgments (sha256);

-- The memes and posts that wait for the judge. The highest priority is first.
CREATE TABLE judge_queue (
    sha256 VARCHAR NOT NULL,
    post_hash VARCHAR NOT NULL,
    post_text VARCHAR,
    priority DOUBLE NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0
);
