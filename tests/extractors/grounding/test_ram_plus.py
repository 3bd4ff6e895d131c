"""The expected values come from the authors' code: GitHub's xinyu1205/recognize-anything, at commit 7cb804a."""

import hashlib
import math

import pytest
import torch

from camu_lib.extractors.grounding.ram_plus import RamPlus
from tests.support.tiny_paper_models import TAGS, generate_ram_weights, generate_seeded_tensor, list_ram_shapes

SWIN_LARGE_CONFIG = {
    "embed_dim": 192,
    "depths": (2, 2, 18, 2),
    "head_counts": (6, 12, 24, 48),
    "window_size": 12,
    "width": 768,
    "mlp_width": 3072,
    "tag_count": 4585,
}
# Of the sorted keys and shapes in the state dict of their `RAM_plus(vit="swin_l", image_size=384)`.
UPSTREAM_SHAPES_SHA256 = "c470322e66af128fcf7f39f08556bd4bde1a54f589b91b6d2ae0cf1ec790dead"
# Their class's output after their `load_checkpoint_swinlarge` has loaded `generate_ram_weights`, by `is_published`.
UPSTREAM_LOGITS = {
    True: [
        [0.06581, -0.64816, -0.33881, -0.32028, 0.07856, -1.17078],
        [-0.92681, -2.22531, -1.63566, -1.76851, -1.03091, -1.39438],
    ],
    False: [
        [-0.29416, -0.65319, -0.27681, 0.09444, 0.09446, -0.99522],
        [-1.26866, -2.22308, -1.62625, -1.68439, -0.97347, -1.6146],
    ],
}
parametrize_checkpoint_form = pytest.mark.parametrize(
    "is_published", [True, False], ids=["published", "saved-by-upstream-class"]
)


def compute_logits(weights):
    return RamPlus(weights, len(TAGS))(generate_seeded_tensor("pixels", (2, 3, 64, 64)))


def test_checkpoint_keys_match_upstream():
    shapes = list_ram_shapes(**SWIN_LARGE_CONFIG, is_published=False)
    assert hashlib.sha256(repr(sorted(shapes.items())).encode()).hexdigest() == UPSTREAM_SHAPES_SHA256


@parametrize_checkpoint_form
def test_full_size_checkpoint_loads(is_published):
    shapes = list_ram_shapes(**SWIN_LARGE_CONFIG, is_published=is_published)
    with torch.device("meta"):
        model = RamPlus({key: torch.empty(shape) for key, shape in shapes.items()}, SWIN_LARGE_CONFIG["tag_count"])
    assert model.image_size == 384


@parametrize_checkpoint_form
@pytest.mark.parametrize("head_name", ["tagging_head", "vision_multi"])
def test_logits_match_upstream(is_published, head_name):
    weights = generate_ram_weights(is_published=is_published)
    logits = compute_logits({key.replace("tagging_head", head_name): weight for key, weight in weights.items()})
    torch.testing.assert_close(logits, torch.tensor(UPSTREAM_LOGITS[is_published]), atol=1e-4, rtol=0)


def test_absent_reweight_scale_has_its_initial_value():
    weights = generate_ram_weights(is_published=True)
    assert weights.keys() & {"logit_scale", "reweight_scale"} == {"logit_scale"}
    assert RamPlus(weights, len(TAGS)).reweight_scale.item() == pytest.approx(math.log(1 / 0.07))


def test_missing_or_unexpected_key_is_rejected():
    weights = generate_ram_weights()
    with pytest.raises(RuntimeError, match=r"Unexpected.*extra"):
        RamPlus(weights | {"extra": torch.zeros(1)}, len(TAGS))
    del weights["visual_encoder.norm.bias"]
    with pytest.raises(RuntimeError, match=r"Missing.*norm\.bias"):
        RamPlus(weights, len(TAGS))
