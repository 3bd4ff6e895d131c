CREATE TABLE stage_outputs AS
SELECT sha256, stage, value::JSON AS value
FROM (SELECT sha256, unnest(stage_outputs, recursive := true) FROM current_scores);

COMMENT ON TABLE stage_outputs IS
    'Each row is the output of an extractor that has no view of its own, for a meme''s current score.';
COMMENT ON COLUMN stage_outputs.sha256 IS 'The SHA-256 of the meme.';
COMMENT ON COLUMN stage_outputs.stage IS 'The name of the stage, such as `tag`.';
COMMENT ON COLUMN stage_outputs.value IS 'The output of the stage, as JSON.';
