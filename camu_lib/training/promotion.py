"""Determines whether a challenger may replace the champion automatically."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from camu_lib.config.training_sections import PromotionSettings
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.judging.cascade import Cascade
from camu_lib.store.scores import sample_recent_memes
from camu_lib.training.champions import PromotionResult, read_fitted_families, store_out_of_fold_scores
from camu_lib.training.data.splits import MIN_COMPARISON_COUNT
from camu_lib.training.evaluation import score_labels
from camu_lib.training.metrics import BoolArray, FloatArray, estimate_auroc
from camu_lib.types import Label, Verdict, get_successes

FLAG_COUNT_TOLERANCE = 5  # a difference this small can be sampling noise
MIN_UPLOAD_COVERAGE = 0.5  # the fraction of the sampled uploads that both models must classify
# For each compared volume: its key in the promotion evidence, the verdicts that it counts, and its message format.
VOLUME_CHECKS = (("flagged", ("hateful", "review"), "flag {}"), ("hateful", ("hateful",), "call {} hateful"))


class ModelPredictions(NamedTuple):
    label_scores: FloatArray
    upload_verdicts: dict[str, Verdict | None]  # by SHA-256
    regression_auroc: float = 1  # the default is for a model that was trained before release 0.4.0


def compare_models(
    runner: StageRunner, challenger: Path, champion: Path, labels: Sequence[Label], optimism: Mapping[str, float]
) -> PromotionResult:
    """Both models run as they would in a scan: on OCR text, at `scan.depth`, and with the threshold overrides.

    `optimism` is the challenger's, by family. Its out-of-fold scores are stored for when it is the champion.
    """
    settings = runner.settings
    upload_hashes = sample_recent_memes(settings.home, settings.promotion.uploads_sampled) if labels else []
    return apply_promotion_rules(
        np.array([label.hateful for label in labels], bool),
        _compute_predictions(runner, challenger, labels, upload_hashes, optimism),
        _compute_predictions(runner, champion, labels, upload_hashes, {}),
        len(upload_hashes),
        settings.promotion,
    )


def apply_promotion_rules(
    hateful: BoolArray,
    challenger: ModelPredictions,
    champion: ModelPredictions,
    sampled_count: int,
    settings: PromotionSettings,
) -> PromotionResult:
    is_scored = np.isfinite(challenger.label_scores) & np.isfinite(champion.label_scores)
    hateful = hateful[is_scored]
    evidence: dict[str, float] = {"hateful_labels": int(hateful.sum()), "benign_labels": int((~hateful).sum())}
    if min(evidence.values()) < MIN_COMPARISON_COUNT:
        reason = (
            f"too few labels to compare it with the champion: that takes {MIN_COMPARISON_COUNT} of each class that the "
            f"champion can score out of sample, and {MIN_COMPARISON_COUNT} more to train on"
        )
        return PromotionResult("held", reason, evidence)

    auroc = estimate_auroc(hateful, challenger.label_scores[is_scored])
    champion_auroc = estimate_auroc(hateful, champion.label_scores[is_scored])
    evidence.update(auroc=auroc.value, auroc_low=auroc.low, auroc_high=auroc.high, champion_auroc=champion_auroc.value)
    auroc_summary = f"AUROC {auroc} against the champion's {champion_auroc}, out of sample on {len(hateful):,} labels"
    if not auroc.low > 0.5:
        return PromotionResult("rejected", f"it is not clearly better than chance: {auroc_summary}", evidence)
    if auroc.value < champion_auroc.value:
        return PromotionResult("rejected", f"it ranks worse than the champion: {auroc_summary}", evidence)
    evidence["regression_auroc"] = challenger.regression_auroc
    if challenger.regression_auroc < (minimum := min(settings.min_regression_auroc, champion.regression_auroc)):
        reason = (
            f"it confuses explicit hate with harmless mentions of a group: its AUROC on the regression set is "
            f"{challenger.regression_auroc:.3f}, and the minimum is {minimum:.3f}; {auroc_summary}"
        )
        return PromotionResult("held", reason, evidence)

    hashes = challenger.upload_verdicts.keys() & champion.upload_verdicts.keys()
    evidence["uploads"] = len(hashes)
    if len(hashes) < MIN_UPLOAD_COVERAGE * sampled_count:
        reason = f"only {len(hashes)} of {sampled_count} recent uploads could be tried; {auroc_summary}"
        return PromotionResult("held", reason, evidence)
    clauses, is_volume_similar = [], True
    for key, verdicts, message_format in VOLUME_CHECKS:
        count, champion_count = (
            sum(model.upload_verdicts[sha256] in verdicts for sha256 in hashes) for model in (challenger, champion)
        )
        evidence |= {key: count, f"champion_{key}": champion_count}
        clauses.append(f"{message_format.format(count)} (the champion {champion_count})")
        max_count = settings.flag_ratio * min(count, champion_count) + FLAG_COUNT_TOLERANCE
        is_volume_similar &= max(count, champion_count) <= max_count
    volume_summary = (
        f"of {len(hashes)} recent uploads it would {' and '.join(clauses)}" if hashes else "no uploads are scanned yet"
    )
    if not is_volume_similar:
        reason = f"it would change the moderators' load too much: {volume_summary}; {auroc_summary}"
        return PromotionResult("held", reason, evidence)
    summary = f"{auroc_summary}; {volume_summary}"
    if not settings.automatic:
        return PromotionResult("held", f"it passed, but promotion.automatic is off: {summary}", evidence)
    return PromotionResult("promoted", summary, evidence)


def _compute_predictions(
    runner: StageRunner,
    model_directory: Path,
    labels: Sequence[Label],
    upload_hashes: Sequence[str],
    optimism: Mapping[str, float],
) -> ModelPredictions:
    cascade = Cascade(runner, model_directory, runner.settings.scan.depth)
    verdicts: dict[str, Verdict | None] = {}
    for results in runner.map_in_batches(cascade.reclassify_memes, upload_hashes, "Classified %d of %d recent uploads"):
        classifications = get_successes(results)
        verdicts.update(zip(classifications, cascade.compute_verdicts(list(classifications.values())), strict=True))
    label_scores = _score_out_of_sample(cascade, labels, optimism)
    return ModelPredictions(label_scores, verdicts, cascade.manifest.metrics.get("regression_auroc", 1))


def _score_out_of_sample(cascade: Cascade, labels: Sequence[Label], optimism: Mapping[str, float]) -> FloatArray:
    home, version, (slope, _) = cascade.settings.home, cascade.manifest.version, cascade.manifest.calibration
    stored = read_fitted_families(home, version)
    unscored = [label for label in labels if stored.get(label.family) is None]
    logits = logit(score_labels(cascade, unscored, ocr=True))
    logits -= slope * np.array([optimism.get(label.family, 0) for label in unscored])
    computed = dict(zip((label.family for label in unscored), expit(logits).tolist(), strict=True))
    store_out_of_fold_scores(home, version, {family: computed[family] for family in computed.keys() & optimism.keys()})
    return np.array([computed.get(label.family, stored.get(label.family)) for label in labels], float)
