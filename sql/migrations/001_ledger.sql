-- Every object that a scan took on, at its last seen version. One row holds a meme or a reason, never both.
CREATE TABLE objects (
    uri VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    version VARCHAR NOT NULL,
    uploaded_at TIMESTAMP,
    metadata JSON NOT NULL,
    source VARCHAR NOT NULL,
    run_id VARCHAR NOT NULL,
    scanned_at TIMESTAMP NOT NULL,
    sha256 VARCHAR,
    reason VARCHAR,
    detail VARCHAR,
    will_retry BOOLEAN NOT NULL,
    CHECK ((sha256 IS NULL) <> (reason IS NULL))
);

-- Append-only. A meme's current score is its last.
CREATE SEQUENCE score_ids;
CREATE TABLE scores (
    score_id BIGINT NOT NULL DEFAULT nextval('score_ids'),
    sha256 VARCHAR NOT NULL,
    model_version VARCHAR NOT NULL,
    depth VARCHAR NOT NULL,
    score DOUBLE NOT NULL,
    screen_score DOUBLE NOT NULL,
    text VARCHAR NOT NULL,
    caption VARCHAR,
    candidates STRUCT(source VARCHAR, text VARCHAR, weight DOUBLE)[] NOT NULL,
    detections STRUCT(source VARCHAR, name VARCHAR, confidence DOUBLE, box DOUBLE[])[] NOT NULL,
    run_id VARCHAR NOT NULL,
    scored_at TIMESTAMP NOT NULL
);

-- What a stage found. The key hashes the stage's version, weights, settings and inputs.
CREATE TABLE readings (
    key VARCHAR PRIMARY KEY,
    sha256 VARCHAR NOT NULL,
    stage VARCHAR NOT NULL,
    value JSON NOT NULL
);

-- Append-only. The subject is the meme's SHA-256, or a hash of the text when there is no picture.
-- hateful is NULL in a retraction.
CREATE SEQUENCE label_seqs;
CREATE TABLE labels (
    seq BIGINT NOT NULL DEFAULT nextval('label_seqs'),
    label_id VARCHAR NOT NULL,
    subject VARCHAR NOT NULL,
    sha256 VARCHAR,
    text VARCHAR,
    hateful BOOLEAN,
    split VARCHAR NOT NULL,
    decided_by VARCHAR,
    decided_at TIMESTAMP NOT NULL,
    ordinary BOOLEAN NOT NULL,
    weight DOUBLE NOT NULL,
    origin VARCHAR NOT NULL,
    imported_at TIMESTAMP NOT NULL
);

-- A picture has a hash for itself and for what is inside each of its borders, or none if it is nearly blank.
CREATE SEQUENCE fingerprint_ids;
CREATE TABLE fingerprints (
    id BIGINT NOT NULL DEFAULT nextval('fingerprint_ids'),
    sha256 VARCHAR NOT NULL,
    hash VARCHAR NOT NULL,
    labelled BOOLEAN NOT NULL,
    searched BOOLEAN NOT NULL DEFAULT false
);

-- Memes that are copies of one another. A family is named after one of its members.
CREATE TABLE reposts (
    sha256 VARCHAR NOT NULL,
    family VARCHAR NOT NULL
);

CREATE TABLE models (
    model_version VARCHAR PRIMARY KEY,
    created_at TIMESTAMP NOT NULL,
    hateful_threshold DOUBLE NOT NULL,
    review_threshold DOUBLE NOT NULL,
    manifest JSON NOT NULL
);

-- The labels that trained or calibrated a model. No comparison with it may use them.
CREATE TABLE fitted (
    model_version VARCHAR NOT NULL,
    family VARCHAR NOT NULL
);

CREATE SEQUENCE promotion_seqs;
CREATE TABLE promotions (
    seq BIGINT NOT NULL DEFAULT nextval('promotion_seqs'),
    model_version VARCHAR NOT NULL,
    outcome VARCHAR NOT NULL,
    reason VARCHAR NOT NULL,
    evidence JSON NOT NULL,
    decided_by VARCHAR NOT NULL,
    decided_at TIMESTAMP NOT NULL
);

CREATE TABLE runs (
    run_id VARCHAR PRIMARY KEY,
    kind VARCHAR NOT NULL,
    status VARCHAR NOT NULL,
    started_at TIMESTAMP NOT NULL,
    finished_at TIMESTAMP,
    counts JSON NOT NULL,
    seconds JSON NOT NULL,
    summary VARCHAR,
    error VARCHAR,
    settings JSON NOT NULL
);

-- Append-only. score_id and label_seq are what the verdict rested on, so that the next change can name its cause.
CREATE TABLE verdict_history (
    seq BIGINT NOT NULL,
    uri VARCHAR NOT NULL,
    sha256 VARCHAR,
    previous_verdict VARCHAR,
    verdict VARCHAR,
    cause VARCHAR NOT NULL,
    model_version VARCHAR,
    changed_at TIMESTAMP NOT NULL,
    score_id BIGINT,
    label_seq BIGINT
);
