-- The `top` (50) hateful memes with the most uploads. Reposts are counted with the labelled meme that they match.
SELECT
    coalesce(label_sha256, sha256) AS sha256, count(*) AS copies, min(uploaded_at) AS first_upload,
    max(uploaded_at) AS last_upload, min(uri) AS uri, arg_min(text, uri) AS text
FROM verdicts
WHERE verdict = 'hateful'
GROUP BY 1
ORDER BY copies DESC, 1
LIMIT coalesce(getvariable('top')::INTEGER, 50);
