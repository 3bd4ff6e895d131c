"""Partitions the labels into training, validation and the comparison with the champion."""

import hashlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from camu_lib.types import CamuError, Label

# Each count is per class.
MIN_LABEL_COUNT = 10
MIN_COMPARISON_COUNT, MAX_COMPARISON_COUNT = 30, 300
MIN_VALIDATION_COUNT, SUFFICIENT_VALIDATION_COUNT = 5, 50
HOLDOUT_FRACTION = 0.1  # of a class, for the comparison and again for validation


class Partition(NamedTuple):
    train: list[Label]
    validation: list[Label]
    comparison: list[Label]  # empty if too few labels can be held out


def require_both_classes(labels: Sequence[Label]) -> None:
    hateful_count = sum(bool(label.hateful) for label in labels)
    benign_count = len(labels) - hateful_count
    if min(hateful_count, benign_count) < MIN_LABEL_COUNT:
        raise CamuError(
            f"too few labels to train on: outside the test split there are {hateful_count} hateful and "
            f"{benign_count} benign, not counting reposts; the minimum is {MIN_LABEL_COUNT} of each"
        )


def deduplicate_families(labels: Sequence[Label]) -> list[Label]:
    """Keep the latest label of each family, so that a viral meme counts once. Order them by the family's hash."""
    latest = {label.family: label for label in labels}
    return [latest[family] for family in sorted(latest, key=lambda family: hashlib.sha256(family.encode()).digest())]


def partition_labels(labels: Sequence[Label], champion_families: Collection[str]) -> Partition:
    """A label keeps its split unless another subset is too small.

    `labels` has one label for each family. `champion_families` are those that the champion was fitted to, and has no
    out-of-fold score for.
    """
    require_both_classes(labels)
    classes = [[label for label in labels if label.hateful == hateful] for hateful in (True, False)]
    unseen = [[label for label in class_labels if label.family not in champion_families] for class_labels in classes]
    can_compare = min(map(len, unseen)) >= MIN_COMPARISON_COUNT and min(map(len, classes)) >= 2 * MIN_COMPARISON_COUNT
    comparison_families: set[str] = set()
    validation_families: set[str] = set()
    for class_labels, unseen_labels in zip(classes, unseen, strict=True):
        holdout_count = round(HOLDOUT_FRACTION * len(class_labels))
        required_count = min(max(holdout_count, MIN_VALIDATION_COUNT), SUFFICIENT_VALIDATION_COUNT)
        if can_compare:
            ordered = _order_for_comparison(unseen_labels, max(0, _count_validation(class_labels) - required_count))
            comparison_count = min(max(holdout_count, MIN_COMPARISON_COUNT), MAX_COMPARISON_COUNT)
            comparison_families.update(label.family for label in ordered[:comparison_count])
        remaining = [label for label in class_labels if label.family not in comparison_families]
        remaining.sort(key=lambda label: label.split == "train")
        validation_count = max(required_count, min(_count_validation(remaining), len(remaining) // 2))
        validation_families.update(label.family for label in remaining[:validation_count])
    held_out_families = comparison_families | validation_families
    return Partition(
        train=[label for label in labels if label.family not in held_out_families],
        validation=[label for label in labels if label.family in validation_families],
        comparison=[label for label in labels if label.family in comparison_families],
    )


def add_judge_labels(
    labels: Sequence[Label], judge_labels: Sequence[Label], champion_families: Collection[str]
) -> tuple[Partition, bool]:
    """Partition moderators' labels, and add the judge's to the training subset. They never enter the comparison.

    If moderators' labels are too few, the judge's also calibrate the model, and the second value is true.
    """
    if judge_labels and any(
        sum(label.hateful == value for label in labels) < MIN_LABEL_COUNT for value in (True, False)
    ):
        all_labels = [*labels, *judge_labels]
        return partition_labels(all_labels, {label.family for label in all_labels}), True
    partition = partition_labels(labels, champion_families)
    return partition._replace(train=[*partition.train, *judge_labels]), False


def _order_for_comparison(labels: Sequence[Label], surplus_count: int) -> list[Label]:
    """Put up to `surplus_count` validation labels first, then the training labels, then the rest."""
    # Ordinary rows are never surplus, because the thresholds are fitted to them.
    surplus = [label.family for label in labels if label.split == "validation" and not label.ordinary][:surplus_count]
    surplus_families = set(surplus)
    return sorted(labels, key=lambda label: (label.family not in surplus_families, label.split != "train"))


def _count_validation(labels: Sequence[Label]) -> int:
    return sum(label.split == "validation" for label in labels)
