CREATE TABLE captions AS SELECT sha256, unnest(candidates, recursive := true) FROM current_scores;

COMMENT ON TABLE captions IS
    'Each row is a candidate text that the caption scorer weighted for a meme''s current score.';
COMMENT ON COLUMN captions.sha256 IS 'The SHA-256 of the meme.';
COMMENT ON COLUMN captions.source IS
    'The value `words` for a window of the OCR text, `judge` for the judge''s rationale, and otherwise the model name of the captioner.';
COMMENT ON COLUMN captions.text IS 'The window of OCR text, or the caption.';
COMMENT ON COLUMN captions.weight IS
    'The weight that the caption scorer gave the candidate. The weights of one meme sum to 1.';
