-- The verdict rule. A label overrides any score, and a score that is not a probability gives no verdict.
-- `needs_review` covers what the score cannot: unreadable text, an unreliable script, and a match with known hate.
-- An image signal is zero-shot evidence, so it gives at most `review`.
CREATE TEMP MACRO compute_verdict(score, image_score, needs_review, labelled_hateful, hateful_from, review_from) AS CASE
    WHEN labelled_hateful THEN 'hateful'
    WHEN NOT labelled_hateful THEN 'benign'
    WHEN score IS NULL OR score NOT BETWEEN 0 AND 1 THEN NULL
    WHEN score >= hateful_from THEN 'hateful'
    WHEN score >= review_from OR image_score >= review_from OR needs_review THEN 'review'
    ELSE 'benign'
END;

CREATE TEMP MACRO rank_verdict(verdict) AS CASE verdict WHEN 'benign' THEN 0 WHEN 'review' THEN 1 WHEN 'hateful' THEN 2 END;

-- The judge makes a meme hateful only if the model's scores flag it too, and never clears unreadable text or a match.
-- It lowers the model's `hateful` only to `review`, and only before it is published, since consumers would restore it.
CREATE TEMP MACRO apply_ruling(model_verdict, ruling, is_flagged_by_score, needs_moderator, is_published) AS CASE
    WHEN model_verdict = 'hateful' THEN if(ruling = 'benign' AND NOT is_published, 'review', 'hateful')
    WHEN ruling = 'hateful' AND is_flagged_by_score THEN 'hateful'
    WHEN ruling IN ('hateful', 'review') THEN 'review'
    WHEN ruling = 'benign' AND NOT needs_moderator THEN 'benign'
    ELSE model_verdict
END;

-- Sentences about the evidence other than the score. They are empty if there is none.
CREATE TEMP MACRO describe_evidence(image_signal, unreadable, unreliable_script, matched_sha256, matched_list) AS concat_ws(
    ' ',
    if(matched_sha256 IS NULL, NULL, 'It is a near-duplicate of a meme that was labelled hateful.'),
    'It matches the hash list ' || matched_list || '.',
    image_signal,
    if(unreadable, 'Some of its text could not be read.', NULL),
    'It has ' || unreliable_script || ' text, in which the model can miss hate.');

-- The rationale of a verdict that no decision set: the judge's if it agrees, and otherwise one made from the evidence.
CREATE TEMP MACRO describe_verdict(
    verdict, score, post_score, frame_seconds, evidence, hateful_from, review_from, judge_score, judge_rationale
) AS CASE
    WHEN (judge_score >= 0.5) = (verdict <> 'benign') THEN coalesce(
        nullif(judge_rationale, ''), if(verdict = 'benign', 'The judge found no hate.', 'The judge finds it hateful.'))
    ELSE coalesce(nullif(concat_ws(
        ' ',
        'The model finds that ' || CASE
            WHEN post_score >= score THEN 'its post '
            WHEN frame_seconds IS NULL THEN 'it '
            ELSE printf('its text at %d:%02d ', floor(frame_seconds / 60)::BIGINT, floor(frame_seconds % 60)::BIGINT)
        END || CASE
            WHEN score >= hateful_from THEN 'closely resembles hateful content.' WHEN score >= review_from THEN 'may be hateful.'
        END,
        nullif(evidence, ''),
        'The judge disagrees' || if(judge_score IS NULL, NULL, coalesce(': ' || nullif(judge_rationale, ''), '.'))
    ), ''), 'The model found no sign of hate.')
END;
