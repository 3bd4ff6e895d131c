"""Zero-shot evidence: compares an image's embedding with prompt embeddings that are stored in the model."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from camu_lib.classifier.states import ImageStates
from camu_lib.store.manifest import Manifest

SIGNAL_KEY_PREFIX = "image_signals."  # persisted; the tensor has one direction for each of the signal's conditions
MARGIN_PER_LOGIT = 0.01  # about the standard deviation of a margin on ordinary memes
# The error of an int8 embedding along a unit direction has a standard deviation of about 0.003 on real memes.
ESTIMATE_TOLERANCE = 0.012


class SignalScore(NamedTuple):
    """The strongest signal for one image."""

    score: float
    description: str
    upper_bound: float | None  # of the exact embedding's score, if this one is from an estimate


def split_signal_directions(weights: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the network's weights, and the signals' directions. Both keep their stored keys."""
    directions = {key: value for key, value in weights.items() if key.startswith(SIGNAL_KEY_PREFIX)}
    return {key: value for key, value in weights.items() if key not in directions}, directions


def score_image_signals(
    manifest: Manifest, directions: Mapping[str, Tensor], image: ImageStates, text_logit: float
) -> SignalScore:
    """A signal's score equals the model's `review` threshold when its weakest condition is exactly met."""
    embedding, rows = functional.normalize(image.pooled.float(), dim=0), []
    for signal in manifest.image_signals:
        matrix = directions[SIGNAL_KEY_PREFIX + signal.name].float()
        offsets = torch.tensor([item.text_weight * text_logit - item.threshold for item in signal.conditions])
        margins = matrix @ embedding + offsets
        rows.append(torch.stack([margins.min(), (margins + ESTIMATE_TOLERANCE * matrix.norm(dim=1)).min()]))
    margins, indices = torch.stack(rows).double().max(0)
    score, bound = (margins.new_tensor(manifest.thresholds.review).logit() + margins / MARGIN_PER_LOGIT).sigmoid()
    description = manifest.image_signals[int(indices[0])].description
    return SignalScore(float(score), description, float(bound) if image.is_estimate else None)
