CREATE TABLE detections AS SELECT sha256, unnest(detections, recursive := true) FROM current_scores;

COMMENT ON TABLE detections IS 'Each row is a detection in the image of a meme that was classified at full depth.';
COMMENT ON COLUMN detections.sha256 IS 'The SHA-256 of the meme.';
COMMENT ON COLUMN detections.source IS 'The model name of the detector.';
COMMENT ON COLUMN detections.name IS 'The name of the detected class.';
COMMENT ON COLUMN detections.confidence IS 'The detector''s confidence, from 0 to 1.';
COMMENT ON COLUMN detections.box IS
    'The bounding box as left, top, right and bottom, in fractions of the image''s width and height.';
