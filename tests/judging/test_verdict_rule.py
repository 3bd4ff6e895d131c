import math

import pytest

from camu_lib.judging.verdict_rule import apply_verdict_rule
from camu_lib.types import Classification, Thresholds


@pytest.mark.parametrize(("unreadable", "lowest_verdict"), [(False, "benign"), (True, "review")])
def test_scores_map_to_verdicts(unreadable, lowest_verdict):
    scores = [0.0, 0.299, 0.3, 0.699, 0.7, 1.0, math.nan, 1.2, -0.1]
    expected = [lowest_verdict, lowest_verdict, "review", "review", "hateful", "hateful", None, None, None]
    classifications = [
        Classification("", "", "screen", score, score, "", None, (), (), (), unreadable) for score in scores
    ]
    assert apply_verdict_rule(classifications, Thresholds(hateful=0.7, review=0.3, screen=0.1)) == expected


@pytest.mark.parametrize(
    ("image_score", "expected"), [(None, "benign"), (0.299, "benign"), (0.3, "review"), (1.0, "review")]
)
def test_image_score_gives_at_most_review(image_score, expected):
    classification = Classification("", "", "screen", 0.0, 0.0, "", None, (), (), image_score=image_score)
    assert apply_verdict_rule([classification], Thresholds(hateful=0.7, review=0.3, screen=0.1)) == [expected]
