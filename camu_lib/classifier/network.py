"""The trainable network, which maps frozen activations to a logit."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from camu_lib.classifier.encoders.text_encoder import TextEncoder
from camu_lib.classifier.fusion import FusionHead
from camu_lib.classifier.linear_path import LinearFeatures, LinearPath, build_ngram_matrix
from camu_lib.classifier.scorer import build_caption_scorer, select_candidates
from camu_lib.classifier.states import MemeStates, compute_masked_mean, pad_sequences
from camu_lib.config.training_sections import Architecture
from camu_lib.store.manifest import ModelComponents


class NetworkOutput(NamedTuple):
    logits: Tensor  # (memes,)
    relevance: Tensor  # (memes, candidates), padded with -inf
    candidate_weights: Tensor  # (memes, candidates)
    features: LinearFeatures
    embeddings: tuple[Tensor, Tensor] | None = None  # image and selected text in one space, for memes with an image


class Network(nn.Module):
    """The logit is the text head's, which the linear path rescales and adds to, plus the fusion head's.

    weight_keys.py maps the attribute names of this module and its submodules to stored keys. The order in which they
    are created determines their seeded initialization.
    """

    def __init__(self, text_encoder: TextEncoder, architecture: Architecture, components: ModelComponents) -> None:
        super().__init__()
        image_dimensions, (pooled_size, _) = components.image_dimensions, text_encoder.dimensions
        self.pooled_image_size = image_dimensions[0] if image_dimensions else 0
        self.text_encoder = text_encoder
        self.candidate_norm = nn.LayerNorm(pooled_size)
        self.caption_scorer = build_caption_scorer(pooled_size, architecture.scorer_widths)
        self.text_head = nn.Linear(pooled_size, 1)
        self.linear_path = (
            LinearPath(self.pooled_image_size, pooled_size, components.text_offset_scale)
            if components.linear_path
            else None
        )
        self.fusion = (
            FusionHead(image_dimensions, text_encoder.dimensions, architecture.fusion_width)
            if image_dimensions and components.fusion
            else None
        )
        self.to(next(text_encoder.parameters()).device)
        self._pretrained_names = {name for name, weight in self.named_parameters() if not weight.requires_grad}

    def forward(self, memes: Sequence[MemeStates], temperature: float | None = None) -> NetworkOutput:
        encoded = self.text_encoder([state for meme in memes for state in meme.candidates])
        vectors = self.candidate_norm(encoded.pooled)
        device = vectors.device
        # indices[m, k] is the row in `vectors` of candidate k of meme m.
        indices, candidate_mask = pad_sequences(
            torch.arange(len(vectors)).split([len(meme.candidates) for meme in memes]), device
        )
        relevance = self.caption_scorer(vectors)[:, 0][indices].masked_fill(~candidate_mask, -torch.inf)
        weights = select_candidates(relevance, temperature)
        selected = (weights[..., None] * vectors[indices]).sum(1)
        features = self._build_features(memes, encoded.pooled[indices], self.text_head(selected)[:, 0])
        logits = self.linear_path(features) if self.linear_path else features.text_logit

        images = {row: meme.image for row, meme in enumerate(memes) if meme.image is not None}
        if self.fusion is None or not images:
            return NetworkOutput(logits, relevance, weights, features)
        rows = torch.tensor(list(images), device=device)
        patches = torch.stack([image.patches for image in images.values()]).to(device, torch.float32)
        image_indices, candidate_indices = candidate_mask[rows].nonzero(as_tuple=True)
        text_indices = indices[rows][image_indices, candidate_indices].tolist()
        tokens, token_mask = pad_sequences([encoded.tokens[index] for index in text_indices], device)
        pair_vectors = self.fusion.apply_cross_attention(patches[image_indices], tokens.float(), token_mask)
        weighted = pair_vectors * weights[rows][image_indices, candidate_indices, None]
        attended = weighted.new_zeros(len(rows), weighted.shape[1]).index_add(0, image_indices, weighted)
        embeddings = self.fusion.image_projection(features.image[rows]), self.fusion.text_projection(selected[rows])
        logits = logits.index_add(0, rows, self.fusion(attended, *embeddings))
        return NetworkOutput(logits, relevance, weights, features, embeddings)

    def get_saved_parameters(self) -> dict[str, nn.Parameter]:
        """Return the parameters that a model file holds: all but the frozen pretrained ones."""
        return {name: weight for name, weight in self.named_parameters() if name not in self._pretrained_names}

    def _build_features(self, memes: Sequence[MemeStates], pooled: Tensor, text_logit: Tensor) -> LinearFeatures:
        """Captions affect the features only through `text_logit`, so that one fit serves both depths."""
        device, size = pooled.device, self.pooled_image_size
        images = [meme.image.pooled.float() if meme.image and size else torch.zeros(size) for meme in memes]
        window_mask = torch.arange(pooled.shape[1]) < torch.tensor([meme.window_count for meme in memes])[:, None]
        return LinearFeatures(
            functional.normalize(torch.stack(images).to(device)),
            functional.normalize(compute_masked_mean(pooled, window_mask.to(device))),
            build_ngram_matrix([meme.ngrams for meme in memes]).to(device),
            text_logit,
        )
