CREATE TABLE review_queue AS
WITH items AS (
    FROM select_review_items('current_verdicts')
    UNION ALL BY NAME
    SELECT
        hash_object_version(uri, version) AS sha256, uri, 1 AS copies, 'rejected' AS reason, '' AS text,
        0.05 AS expected_harm, source, [source] AS sources, least(uploaded_at, scanned_at) AS uploaded_at, scanned_at,
        metadata, post_text, false AS is_post_flagged, 'It could not be classified: ' || detail || '.' AS rationale
    FROM camu.objects o WHERE is_queued_rejection(o.reason, may_be_viewable, failures) AND deleted_at IS NULL
),
ranked AS (
    SELECT *, reason IN ('random', 'cleared') AS is_sample, row_number() OVER (
        PARTITION BY is_sample ORDER BY reason IN ('flagged', 'rejected'), if(is_sample, 0, expected_harm) DESC, reverse(sha256)
    ) AS rank
    FROM items
)
-- One sampled meme follows every 19 others, so that even the head of the queue contains a random sample.
SELECT row_number() OVER (ORDER BY rank * if(is_sample, 19, 1), is_sample) AS position, * EXCLUDE (rank, is_sample)
FROM ranked ORDER BY position;

COMMENT ON TABLE review_queue IS
    'Each row is a meme that needs a moderator''s decision. Rows are in order of priority.';
COMMENT ON COLUMN review_queue.position IS
    'The position in the queue, starting at 1. Disputed memes are first, and then those with the highest `expected_harm`. Every twentieth is a sample.';
COMMENT ON COLUMN review_queue.sha256 IS 'The SHA-256 of the meme, or for a rejected object that of its URI and version.';
COMMENT ON COLUMN review_queue.uri IS
    'The URI of the undecided object that is most likely hateful, or of the newest among equals.';
COMMENT ON COLUMN review_queue.score IS 'The score of that object.';
COMMENT ON COLUMN review_queue.verdict IS 'The verdict of that object.';
COMMENT ON COLUMN review_queue.copies IS 'The number of objects that hold the meme.';
COMMENT ON COLUMN review_queue.reason IS
    'The value `flagged`, `disputed` or `escalated`; `rejected` for an object that was not classified but may be viewable; `random` for a sampled benign meme; or `cleared` for a sample of those that the judge cleared.';
COMMENT ON COLUMN review_queue.text IS 'The OCR text of the meme.';
COMMENT ON COLUMN review_queue.label IS 'An empty column in which the moderator enters the decision.';
COMMENT ON COLUMN review_queue.expected_harm IS
    'The probability of hate, times `copies`, times a factor from 1 to 5 that grows by one for each week since the upload.';
COMMENT ON COLUMN review_queue.source IS 'The source of the object.';
COMMENT ON COLUMN review_queue.sources IS 'The sources of all objects that hold the meme.';
COMMENT ON COLUMN review_queue.uploaded_at IS 'The time of the meme''s first upload, in UTC.';
COMMENT ON COLUMN review_queue.scanned_at IS 'The time at which the object was scanned, in UTC.';
COMMENT ON COLUMN review_queue.metadata IS 'The metadata of the object, as a JSON object.';
COMMENT ON COLUMN review_queue.post_text IS 'The text of the object''s post.';
COMMENT ON COLUMN review_queue.is_post_flagged IS 'Whether the model flags the post, and scores it above the meme.';
COMMENT ON COLUMN review_queue.rationale IS 'The reason for the verdict, as in `verdicts`.';
COMMENT ON COLUMN review_queue.rule_id IS 'The rule, as in `verdicts`.';
COMMENT ON COLUMN review_queue.target_groups IS 'The target groups, as in `verdicts`.';
COMMENT ON COLUMN review_queue.translation IS 'The judge''s translation, as in `verdicts`.';
COMMENT ON COLUMN review_queue.language IS 'The language of the OCR text, as in `verdicts`.';
COMMENT ON COLUMN review_queue.dispute_note IS 'The latest note of a moderator who disputed or escalated the meme.';
COMMENT ON COLUMN review_queue.disputed_by IS 'The moderators who disputed or escalated the meme.';
COMMENT ON COLUMN review_queue.partial IS 'Whether only part of the content was classified, as in `verdicts`.';
COMMENT ON COLUMN review_queue.frame_seconds IS 'The time of the highest-scoring text, as in `verdicts`.';
COMMENT ON COLUMN review_queue.matched_sha256 IS 'The hateful meme of which it is a near-duplicate, as in `verdicts`.';
