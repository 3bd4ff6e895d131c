-- `size` is in bytes. deleted_at is when a listing or an event showed the object to be gone.
ALTER TABLE objects ADD COLUMN size BIGINT;
ALTER TABLE objects ADD COLUMN deleted_at TIMESTAMP;
ALTER TABLE objects ADD COLUMN is_content_erased BOOLEAN DEFAULT false;

-- A list could give an ETag with its quotation marks.
UPDATE objects SET version = trim(regexp_replace(version, '^W/"', ''), '"') WHERE ends_with(version, '"');

-- The sources in `[sources]`, as the last scan or publication saw them.
CREATE TABLE named_sources (
    name VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    has_policy BOOLEAN NOT NULL
);

-- The source whose own policy the judge applies. It is empty for the general policy.
ALTER TABLE judgments ADD COLUMN policy_source VARCHAR DEFAULT '';
ALTER TABLE judge_queue ADD COLUMN policy_source VARCHAR DEFAULT '';
