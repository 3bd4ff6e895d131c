-- `partial` marks damaged content, or content that was read only in part. frame_seconds is when the highest-scoring
-- text of an animation or a video appears. unreliable_script names a script in which the model's recall is unknown.
-- extractor_key hashes the versions of the extractors. It is 'rejected' in the placeholder score of a rejected object
-- that a moderator has decided.
ALTER TABLE scores ADD COLUMN partial BOOLEAN DEFAULT false;
ALTER TABLE scores ADD COLUMN frame_seconds DOUBLE;
ALTER TABLE scores ADD COLUMN unreliable_script VARCHAR;
ALTER TABLE scores ADD COLUMN extractor_key VARCHAR DEFAULT '';

-- Whether a browser may show a rejected object, which then goes to the review queue.
ALTER TABLE objects ADD COLUMN may_be_viewable BOOLEAN DEFAULT false;
-- This release decodes more, so the next scan retries what earlier ones could not decode.
UPDATE objects SET will_retry = true, failures = 0 WHERE reason IN ('damaged', 'too_large', 'not_a_picture');

-- The concatenated perceptual hashes of a hateful meme's crops. next_fingerprint_id is as in labelled_fingerprints.
CREATE SEQUENCE known_hash_ids;
CREATE TABLE variant_hashes (
    id BIGINT NOT NULL DEFAULT nextval('known_hash_ids'),
    sha256 VARCHAR NOT NULL,
    hashes BLOB NOT NULL,
    next_fingerprint_id BIGINT
);

-- A row has an effect while its original is labelled hateful.
CREATE TABLE near_duplicates (
    sha256 VARCHAR NOT NULL,
    original_sha256 VARCHAR NOT NULL
);

-- The PDQ hashes of the scanned memes, those of the imported lists (one in each row), and the matches between them.
CREATE TABLE pdq_hashes (
    sha256 VARCHAR NOT NULL,
    hash BLOB NOT NULL
);
CREATE TABLE listed_hashes (
    id BIGINT NOT NULL DEFAULT nextval('known_hash_ids'),
    list_name VARCHAR NOT NULL,
    hashes BLOB NOT NULL
);
CREATE TABLE list_matches (
    sha256 VARCHAR NOT NULL,
    list_name VARCHAR NOT NULL,
    hashes BLOB NOT NULL
);
