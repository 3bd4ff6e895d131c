-- The `top` (50) memes whose label contradicts the model's verdict, with the largest errors first.
SELECT v.sha256, model_verdict, label, score, l.decided_by, l.decided_at, min(uri) AS uri, v.text
FROM verdicts v JOIN labels l USING (sha256)
WHERE v.decided_by = 'label' AND model_verdict <> 'review' AND model_verdict <> label
GROUP BY v.sha256, model_verdict, label, score, l.decided_by, l.decided_at, v.text
ORDER BY if(label = 'hateful', 1 - score, score) DESC, v.sha256
LIMIT coalesce(getvariable('top')::INTEGER, 50);
