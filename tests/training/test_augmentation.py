from random import Random

from camu_lib.training.data.augmentation import augment_text


def sample_augmentations(hateful):
    return [augment_text("Women are people, you know.", hateful, ["Nice day."], Random(seed)) for seed in range(2000)]


def test_synthetic_captions_are_independent_of_label():
    hateful, benign = sample_augmentations(True), sample_augmentations(False)
    assert [bool(evidence.captions) for evidence in hateful] == [bool(evidence.captions) for evidence in benign]


def test_only_benign_text_is_dropped():
    assert all(len(evidence.ocr.text) > 15 for evidence in sample_augmentations(True))
    assert any(evidence.ocr.text == "" for evidence in sample_augmentations(False))
