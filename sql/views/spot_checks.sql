CREATE TABLE spot_checks AS FROM camu.spot_checks;

COMMENT ON TABLE spot_checks IS
    'Each row is a meme that the model classified as benign, and that was sampled at random for the review queue.';
COMMENT ON COLUMN spot_checks.sha256 IS 'The SHA-256 of the meme.';
COMMENT ON COLUMN spot_checks.run_id IS 'The scan that sampled the meme.';
COMMENT ON COLUMN spot_checks.weight IS
    'The sampling weight: the number of that scan''s benign memes that this one represents.';
