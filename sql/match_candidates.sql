-- Pairs of a meme in the query `reposts` and a labelled meme in the query `originals` whose perceptual hashes
-- differ in at most `max_distance` bits. Such hashes almost always share one of their 16 bands, so
-- the search is an equality join.
WITH repost_bands AS (SELECT *, extract_band(band, word_0, word_1, word_2, word_3) AS bits FROM ({reposts}), range(16) t(band)),
original_bands AS (SELECT *, extract_band(band, word_0, word_1, word_2, word_3) AS bits FROM ({originals}), range(16) t(band)),
band_matches AS (
    SELECT
        r.sha256 AS repost_sha256, o.sha256 AS original_sha256,
        bit_count(xor(r.word_0, o.word_0))::INTEGER + bit_count(xor(r.word_1, o.word_1))
            + bit_count(xor(r.word_2, o.word_2)) + bit_count(xor(r.word_3, o.word_3)) AS distance
    FROM repost_bands r JOIN original_bands o USING (bits)
    WHERE distance <= $max_distance
)
SELECT repost_sha256, original_sha256, min(distance) AS distance
FROM band_matches
LEFT JOIN reposts repost_member ON repost_member.sha256 = repost_sha256
LEFT JOIN reposts original_member ON original_member.sha256 = original_sha256
WHERE coalesce(repost_member.family, repost_sha256) <> coalesce(original_member.family, original_sha256)
GROUP BY ALL
