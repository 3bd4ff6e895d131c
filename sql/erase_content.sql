-- Erases the posts of `expired_objects`, and the text of `expired_memes`, which no remaining object holds.
UPDATE objects SET post_text = NULL, is_content_erased = true WHERE uri IN (SELECT uri FROM expired_objects);

CREATE TEMP TABLE expired_uploads AS
SELECT sha256, post_hash FROM expired_objects WHERE post_hash <> ''
EXCEPT SELECT sha256, post_hash FROM objects WHERE NOT is_content_erased;
INSERT INTO expired_uploads SELECT DISTINCT sha256, post_hash FROM scores SEMI JOIN expired_memes USING (sha256);

-- The key 'erased' makes a scan classify the meme again if it returns, and makes a rescore skip it.
UPDATE scores SET text = '', caption = NULL, candidates = [], detections = [], stage_outputs = [], extractor_key = 'erased'
WHERE (sha256, post_hash) IN (SELECT (sha256, post_hash) FROM expired_uploads);
UPDATE judgments SET rationale = '', translation = '' WHERE (sha256, post_hash) IN (SELECT (sha256, post_hash) FROM expired_uploads);
DELETE FROM judge_queue WHERE (sha256, post_hash) IN (SELECT (sha256, post_hash) FROM expired_uploads);
DELETE FROM readings WHERE sha256 IN (FROM expired_memes);
UPDATE labels SET text = NULL WHERE sha256 IN (FROM expired_memes);
UPDATE undone_labels SET text = NULL WHERE sha256 IN (FROM expired_memes);

-- The judge's rationale can quote the meme.
UPDATE verdict_history SET rationale = NULL WHERE NOT confirmed AND uri IN (SELECT uri FROM expired_objects);

INSERT INTO erasures VALUES (uuid());
