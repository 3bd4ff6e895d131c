CREATE TABLE masked_captions AS SELECT sha256, unnest(masked, recursive := true) FROM current_scores;

COMMENT ON TABLE masked_captions IS 'Each row is a captioner that produced no candidate for a meme''s current score.';
COMMENT ON COLUMN masked_captions.sha256 IS 'The SHA-256 of the meme.';
COMMENT ON COLUMN masked_captions.source IS 'The model name of the captioner.';
COMMENT ON COLUMN masked_captions.reason IS
    'The reason code: empty or, for Gemini, blocked_prompt, blocked_reply, refused, quota, over_cap, timeout or unavailable.';
