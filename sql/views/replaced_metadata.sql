CREATE TABLE replaced_metadata AS FROM camu.replaced_metadata;

COMMENT ON TABLE replaced_metadata IS
    'Each row is metadata that a URI list gave an object, and that a row with other values has replaced in `verdicts`.';
COMMENT ON COLUMN replaced_metadata.uri IS 'The URI of the object.';
COMMENT ON COLUMN replaced_metadata.metadata IS 'The replaced metadata, as a JSON object.';
