from random import Random

import pytest

from camu_lib.training.data.splits import deduplicate_families, partition_labels
from camu_lib.types import Label


@pytest.mark.parametrize("seed", range(40))
def test_partition_is_disjoint_and_comparison_is_out_of_sample(seed):
    rng = Random(seed)
    validation_rate, fitted_rate = rng.choice([0, 0.2, 1]), rng.choice([0, 0.5, 0.9])
    labels = [
        Label(
            None, "", hateful, "validation" if rng.random() < validation_rate else "train", family=f"{hateful} {index}"
        )
        for hateful in (True, False)
        for index in range(rng.choice([10, 59, 60, 300, 700]))
    ]
    fitted_families = {label.family for label in labels if rng.random() < fitted_rate}
    partition = partition_labels(deduplicate_families(labels), fitted_families)
    assert sorted(label.family for subset in partition for label in subset) == sorted(label.family for label in labels)
    assert not fitted_families & {label.family for label in partition.comparison}
    train_counts, validation_counts, comparison_counts = (
        [sum(label.hateful == hateful for label in subset) for hateful in (True, False)] for subset in partition
    )
    assert min(*train_counts, *validation_counts) >= 5
    assert comparison_counts == [0, 0] or min(comparison_counts) >= 30


def test_deduplication_keeps_latest_label_of_family():
    earlier, later = Label("a", None, True, family="a"), Label("b", None, False, family="a")
    assert deduplicate_families([earlier, later]) == [later]
