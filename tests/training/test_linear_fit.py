import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.nn import functional

from camu_lib.classifier.linear_path import LinearFeatures, LinearPath, build_ngram_matrix, hash_character_ngrams
from camu_lib.training.linear_fit import TEXT_OFFSET_SCALE, FeatureChunk, fit_linear_path

pytestmark = pytest.mark.slow


def generate_chunk(row_count, signal_field):
    """Only the feature named `signal_field` depends on the label."""
    hateful = (torch.arange(row_count) % 2).float()
    signals = {field: (2 * hateful - 1) * (field == signal_field) for field in LinearFeatures._fields}
    image, text = (torch.randn(row_count, 64) + 0.5 * signals[field][:, None] for field in ("image", "text"))
    ngrams = [
        hash_character_ngrams(f"{'turnip' if signal > 0 else 'mango'} x{index}")
        for index, signal in enumerate(signals["ngrams"])
    ]
    text_logit = 3 * signals["text_logit"] + torch.randn(row_count) - 1
    features = LinearFeatures(
        functional.normalize(image), functional.normalize(text), build_ngram_matrix(ngrams), text_logit
    )
    return FeatureChunk(features, hateful, torch.ones(row_count))


def fit_module(chunks, spool_directory, direction=None):
    fit = fit_linear_path(chunks, spool_directory, direction)
    linear_path = LinearPath(64, 64, TEXT_OFFSET_SCALE).requires_grad_(False)
    linear_path.load_state_dict(fit.state_dict)
    return linear_path, fit.optimism


@pytest.mark.parametrize("signal_field", LinearFeatures._fields)
def test_forty_labels_suffice_for_any_feature(tmp_path, signal_field):
    torch.manual_seed(0)
    linear_path, _ = fit_module([generate_chunk(20, signal_field), generate_chunk(20, signal_field)], tmp_path)
    held_out = generate_chunk(400, signal_field)
    assert roc_auc_score(held_out.hateful, linear_path(held_out.features)) > 0.95


def test_subtracting_optimism_removes_overfitting(tmp_path):
    torch.manual_seed(0)
    chunk = generate_chunk(200, signal_field=None)
    linear_path, optimism = fit_module([chunk], tmp_path)
    logits = linear_path(chunk.features)
    assert roc_auc_score(chunk.hateful, logits) > 0.65
    assert roc_auc_score(chunk.hateful, logits - optimism) < 0.58


def test_zero_shot_direction_ranks_images_when_labels_say_nothing_about_them(tmp_path):
    torch.manual_seed(0)
    chunk, held_out = generate_chunk(20, signal_field=None), generate_chunk(400, "image")
    chunk.features.image.zero_()
    for direction, low, high in ((None, 0.4, 0.6), (torch.full((64,), 0.03), 0.8, 1)):
        linear_path, _ = fit_module([chunk], tmp_path, direction)
        assert low < roc_auc_score(held_out.hateful, linear_path(held_out.features)) < high
