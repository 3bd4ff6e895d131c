"""The promotion rules, on synthetic predictions."""

import numpy as np
import pytest

from camu_lib.config.training_sections import PromotionSettings
from camu_lib.training.promotion import ModelPredictions, apply_promotion_rules

HATEFUL = np.arange(200) % 2 == 1
NOISE = np.random.default_rng(0).normal(size=200)


def build_predictions(separation, flagged_count=10, hateful_count=2, upload_count=200, label_count=200):
    scores = np.where(np.arange(200) < label_count, separation * HATEFUL + NOISE, np.nan)
    verdicts = {
        str(index): "hateful" if index < hateful_count else "review" if index < flagged_count else "benign"
        for index in range(upload_count)
    }
    return ModelPredictions(scores, verdicts)


@pytest.mark.parametrize(
    ("challenger", "champion_separation", "outcome", "reason"),
    [
        (build_predictions(2), 1, "promoted", "of 200 recent uploads it would flag 10 (the champion 10)"),
        (build_predictions(1), 1, "promoted", "out of sample on 200 labels"),
        (build_predictions(1), 1.1, "rejected", "worse than the champion"),
        (build_predictions(0.1), -1, "rejected", "not clearly better than chance"),
        (build_predictions(2, label_count=59), 1, "held", "too few labels"),
        (build_predictions(2, label_count=60), 1, "promoted", "on 60 labels"),
        (build_predictions(2, flagged_count=25), 1, "promoted", "flag 25"),
        (build_predictions(2, flagged_count=26), 1, "held", "flag 26 (the champion 10)"),
        (build_predictions(2, flagged_count=2), 1, "held", "flag 2 (the champion 10)"),
        (build_predictions(2, hateful_count=10), 1, "held", "call 10 hateful (the champion 2)"),
        (build_predictions(2, upload_count=99), 1, "held", "only 99 of 200 recent uploads"),
    ],
)
def test_promotion_outcome(challenger, champion_separation, outcome, reason):
    champion = build_predictions(champion_separation)
    result = apply_promotion_rules(HATEFUL, challenger, champion, 200, PromotionSettings())
    assert result.outcome == outcome
    assert reason in result.reason


def test_manual_promotion_holds_passing_challenger():
    settings = PromotionSettings(automatic=False)
    result = apply_promotion_rules(HATEFUL, build_predictions(2), build_predictions(1), 200, settings)
    assert result.outcome == "held"
    assert result.reason.startswith("it passed")


@pytest.mark.parametrize(
    ("challenger_auroc", "champion_auroc", "outcome"),
    [(0.95, 1, "promoted"), (0.94, 1, "held"), (0.8, 0.7, "promoted")],
)
def test_regression_set_gates_promotion(challenger_auroc, champion_auroc, outcome):
    challenger = build_predictions(2)._replace(regression_auroc=challenger_auroc)
    champion = build_predictions(1)._replace(regression_auroc=champion_auroc)
    result = apply_promotion_rules(HATEFUL, challenger, champion, 200, PromotionSettings())
    assert (result.outcome, "regression set" in result.reason) == (outcome, outcome == "held")
