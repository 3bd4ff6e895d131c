-- The `top` (50) values of the metadata `field` (user) with more than one hateful upload.
SELECT offender, count(*) AS hateful_uploads, count(DISTINCT sha256) AS memes, max(uploaded_at) AS last_upload
FROM (
    SELECT DISTINCT uri, metadata ->> lower(coalesce(getvariable('field')::VARCHAR, 'user')) AS offender, sha256, uploaded_at
    FROM (
        SELECT uri, metadata, sha256, uploaded_at FROM verdicts WHERE verdict = 'hateful'
        UNION ALL
        SELECT uri, r.metadata, sha256, uploaded_at FROM verdicts JOIN replaced_metadata r USING (uri)
        WHERE verdict = 'hateful')
)
WHERE offender <> ''
GROUP BY offender HAVING count(*) > 1
ORDER BY hateful_uploads DESC, offender
LIMIT coalesce(getvariable('top')::INTEGER, 50);
