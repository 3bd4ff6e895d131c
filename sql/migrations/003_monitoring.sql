-- What each scan of a source found among the objects settled since the one before. Counts of memes are of distinct ones.
CREATE TABLE nights (
    source VARCHAR NOT NULL,
    run_id VARCHAR NOT NULL,
    after TIMESTAMP NOT NULL,       -- its objects were scanned after this,
    ended_at TIMESTAMP NOT NULL,    -- and up to this
    fresh_from TIMESTAMP,           -- older uploads are backlog; NULL in a first scan, where all are
    newest_upload TIMESTAMP NOT NULL,
    model_version VARCHAR NOT NULL,
    hateful_threshold DOUBLE NOT NULL,
    -- Of the fresh uploads.
    objects BIGINT NOT NULL,
    rejected BIGINT NOT NULL,
    memes BIGINT NOT NULL,
    hateful BIGINT NOT NULL,
    -- Of all its memes: those flagged, those under the screen threshold, those of them deepened, and of those flagged.
    flagged BIGINT NOT NULL,
    passed BIGINT NOT NULL,
    audited BIGINT NOT NULL,
    audit_flagged BIGINT NOT NULL,
    -- The drift check's state, NULL with no fresh memes, and the range that it expected.
    level DOUBLE,
    doubt DOUBLE,
    in_baseline BOOLEAN,
    expected_low DOUBLE,
    expected_high DOUBLE
);

-- Benign memes drawn at random for review. Each stands for `weight` of its scan's benign memes.
CREATE TABLE spot_checks (
    sha256 VARCHAR NOT NULL,
    run_id VARCHAR NOT NULL,
    weight DOUBLE NOT NULL
);

-- The key names what happened, so that nothing is raised twice.
CREATE SEQUENCE alert_ids;
CREATE TABLE alerts (
    alert_id BIGINT NOT NULL DEFAULT nextval('alert_ids'),
    key VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    source VARCHAR,
    run_id VARCHAR,
    raised_at TIMESTAMP NOT NULL,
    message VARCHAR NOT NULL,
    query VARCHAR NOT NULL,
    details JSON NOT NULL
);

-- A row for each channel that was set when the alert was raised.
CREATE TABLE deliveries (
    alert_id BIGINT NOT NULL,
    channel VARCHAR NOT NULL,
    delivered_at TIMESTAMP,
    error VARCHAR
);

-- A range of verdict_history is recorded before its file is written, so that a retry writes the same file.
CREATE TABLE exports (
    destination VARCHAR NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    written BOOLEAN NOT NULL
);
