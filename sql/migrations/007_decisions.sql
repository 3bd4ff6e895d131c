-- An object is now identified by (uri, version). A URI has at most one classified row and one rejected row, so that a
-- rejected version leaves the verdict of the previous one in place. `failures` counts the attempts of every retried
-- rejection. A score is identified by its meme and by the hash of the post's text, which is empty if there is none.
ALTER TABLE objects ADD COLUMN post_hash VARCHAR DEFAULT '';
ALTER TABLE scores ADD COLUMN post_hash VARCHAR DEFAULT '';

-- Metadata keys are in lower case, and neither keys nor values have surrounding spaces.
UPDATE objects SET metadata = normalized.metadata FROM (
    SELECT uri, json_group_object(name, value) AS metadata FROM (
        SELECT uri, lower(trim(entry.key)) AS name,
            arg_max(if(entry.type = 'VARCHAR', to_json(trim(entry.value ->> '$')), entry.value), entry.id) AS value
        FROM (SELECT uri, metadata FROM objects WHERE regexp_matches(metadata, '\p{Lu}[^"]*":|" +[^ ]| "[,:}]')),
            json_each(metadata) entry
        GROUP BY uri, name)
    GROUP BY uri
) normalized WHERE objects.uri = normalized.uri;

-- Each value of objects.metadata that another row of a URI list has replaced.
CREATE TABLE replaced_metadata (
    uri VARCHAR NOT NULL,
    metadata JSON NOT NULL
);

-- `kind` is review, appeal or import. `scope` is meme, source or object; the last two require `source` and `uri`.
-- `quarantined` is true in a quarantine, false in its release, and NULL in any other decision.
-- A disputed row sets no verdict. It queues the meme until there is a later decision.
-- A row whose subject starts with 'repost:' holds the outcome of an erased meme, for the reposts of that meme.
ALTER TABLE labels ADD COLUMN rule_id VARCHAR;
ALTER TABLE labels ADD COLUMN target_groups VARCHAR[];
ALTER TABLE labels ADD COLUMN note VARCHAR;
ALTER TABLE labels ADD COLUMN metadata JSON;
ALTER TABLE labels ADD COLUMN kind VARCHAR DEFAULT 'import';
ALTER TABLE labels ADD COLUMN scope VARCHAR DEFAULT 'meme';
ALTER TABLE labels ADD COLUMN source VARCHAR;
ALTER TABLE labels ADD COLUMN uri VARCHAR;
ALTER TABLE labels ADD COLUMN quarantined BOOLEAN;
ALTER TABLE labels ADD COLUMN disputed BOOLEAN DEFAULT false;
ALTER TABLE labels ADD COLUMN is_dated BOOLEAN DEFAULT true;
UPDATE labels SET is_dated = decided_at <> imported_at, kind = if(origin = 'camu labels retract', 'review', 'import');

-- `camu forget` refuses a meme that has a row whose released_at is NULL.
CREATE TABLE legal_holds (
    sha256 VARCHAR NOT NULL,
    held_by VARCHAR NOT NULL,
    note VARCHAR,
    held_at TIMESTAMP NOT NULL,
    released_by VARCHAR,
    released_at TIMESTAMP
);

-- Append-only. A row whose source is NULL applies to every source. A NULL threshold leaves the model's own in force.
CREATE SEQUENCE threshold_change_seqs;
CREATE TABLE threshold_changes (
    seq BIGINT NOT NULL DEFAULT nextval('threshold_change_seqs'),
    source VARCHAR,
    hateful DOUBLE,
    review DOUBLE,
    command VARCHAR NOT NULL,
    changed_at TIMESTAMP NOT NULL
);
-- Earlier releases stored the active overrides only in the snapshot, and in the settings of each run.
INSERT INTO threshold_changes BY NAME
SELECT overrides[1] AS hateful, overrides[2] AS review, 'upgrade' AS command, getvariable('now') AS changed_at
FROM (SELECT coalesce(getvariable('snapshot_overrides'), (
    SELECT json_extract_string(arg_max(settings, started_at), ['$.thresholds.hateful', '$.thresholds.review'])::DOUBLE[]
    FROM runs)) AS overrides)
WHERE coalesce(overrides[1], overrides[2]) IS NOT NULL;

-- The newest score when the model became the champion. The model's own scores then outrank all scores up to that one.
ALTER TABLE promotions ADD COLUMN last_score_id BIGINT;

-- last_decision_seq is the object's latest event, up to this one, that a moderator caused or that has a decision.
CREATE TABLE events AS
SELECT
    h.*,
    if(h.verdict IS NULL, NULL, CASE l.sha256 = h.sha256 WHEN true THEN 'label' WHEN false THEN 'repost' ELSE 'model' END)
        AS decided_by,
    l.decided_by AS moderator, l.seq IS NOT NULL AS confirmed, false AS quarantined, false AS disputed,
    NULL::VARCHAR AS rule_id, NULL::VARCHAR[] AS target_groups, NULL::VARCHAR AS rationale, o.source, o.key, s.score,
    if(o.sha256 = h.sha256, o.uploaded_at, NULL) AS uploaded_at, if(o.sha256 = h.sha256, o.metadata, NULL) AS metadata,
    NULL::BIGINT AS last_decision_seq
FROM verdict_history h
LEFT JOIN objects o USING (uri)
LEFT JOIN scores s USING (score_id)
LEFT JOIN labels l ON l.seq = h.label_seq
ORDER BY h.seq;
DROP TABLE verdict_history;
ALTER TABLE events RENAME TO verdict_history;

-- A verdict whose replacement was rejected, and that the feed has not lifted, gets its row back. Its version is lost.
INSERT INTO objects BY NAME
SELECT o.* REPLACE ('unknown' AS version, h.sha256 AS sha256, NULL AS reason, NULL AS detail, false AS will_retry)
FROM objects o JOIN (
    SELECT DISTINCT ON (uri) uri, sha256 FROM verdict_history
    WHERE uri IN (SELECT uri FROM objects WHERE reason IS NOT NULL) ORDER BY seq DESC
) h USING (uri)
WHERE h.sha256 IS NOT NULL;

-- It has one row. A restore advances it past every seq that the lost database can have published.
CREATE TABLE feed_position AS SELECT coalesce(max(seq), 0)::BIGINT AS last_seq FROM verdict_history;

-- A perceptual hash is now four integers, the most significant first. Those of labelled memes have their own table.
-- Rows of `fingerprints` from next_fingerprint_id on have yet to be compared with such a hash. It is NULL once all have.
CREATE TEMP TABLE old_fingerprints AS
SELECT id, sha256, labelled, searched,
    ('0x' || hash[1:16])::UBIGINT AS word_0, ('0x' || hash[17:32])::UBIGINT AS word_1,
    ('0x' || hash[33:48])::UBIGINT AS word_2, ('0x' || hash[49:64])::UBIGINT AS word_3
FROM fingerprints;
DROP TABLE fingerprints;
CREATE TABLE fingerprints (
    id BIGINT NOT NULL DEFAULT nextval('fingerprint_ids'),
    sha256 VARCHAR NOT NULL,
    word_0 UBIGINT NOT NULL, word_1 UBIGINT NOT NULL, word_2 UBIGINT NOT NULL, word_3 UBIGINT NOT NULL
);
CREATE TABLE labelled_fingerprints (
    id BIGINT NOT NULL DEFAULT nextval('fingerprint_ids'),
    sha256 VARCHAR NOT NULL,
    word_0 UBIGINT NOT NULL, word_1 UBIGINT NOT NULL, word_2 UBIGINT NOT NULL, word_3 UBIGINT NOT NULL,
    next_fingerprint_id BIGINT
);
INSERT INTO fingerprints SELECT * EXCLUDE (labelled, searched) FROM old_fingerprints WHERE NOT labelled ORDER BY id;
INSERT INTO labelled_fingerprints
SELECT * EXCLUDE (labelled, searched), (SELECT if(bool_and(searched), NULL, 0) FROM old_fingerprints)
FROM old_fingerprints WHERE labelled ORDER BY id;

-- Pairs with similar perceptual hashes, whose pixels have yet to be compared.
CREATE TABLE match_candidates (
    repost_sha256 VARCHAR NOT NULL,
    original_sha256 VARCHAR NOT NULL,
    distance INTEGER NOT NULL
);

-- Each index adds to the cost of every write, and `readings` is read by meme, so its primary key is replaced.
CREATE TABLE unkeyed_readings AS FROM readings;
DROP TABLE readings;
ALTER TABLE unkeyed_readings RENAME TO readings;

CREATE INDEX readings_by_meme ON readings (sha256);
CREATE INDEX scores_by_meme ON scores (sha256);
CREATE INDEX objects_by_meme ON objects (sha256);
CREATE INDEX objects_by_uri ON objects (uri);
CREATE INDEX events_by_uri ON verdict_history (uri);
