"""The linear path: a logistic regression on both encoders' pooled vectors and on hashed character n-grams."""

import re
import zlib
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

NGRAM_BUCKET_COUNT = 2**14
NGRAM_SIZES = (3, 4, 5)


class LinearFeatures(NamedTuple):
    """Each tensor has one row for each meme."""

    image: Tensor  # unit length, or zero if there is no image
    text: Tensor  # unit length
    ngrams: Tensor  # sparse, unit length
    text_logit: Tensor


def hash_character_ngrams(text: str) -> Tensor:
    """Return the bucket indices of each word's n-grams, which capture names and slang that the text encoder misses."""
    words = [f" {word} " for word in re.findall(r"\w+", text)]
    ngrams = {
        word[start : start + size] for word in words for size in NGRAM_SIZES for start in range(len(word) - size + 1)
    }
    buckets = {zlib.crc32(ngram.encode()) % NGRAM_BUCKET_COUNT for ngram in ngrams}
    return torch.tensor(sorted(buckets), dtype=torch.int64)


def build_ngram_matrix(rows: list[Tensor]) -> Tensor:
    counts = torch.tensor([len(row) for row in rows])
    indices = torch.stack([torch.arange(len(rows)).repeat_interleave(counts), torch.cat(rows)])
    values = counts.float().rsqrt().repeat_interleave(counts)
    return torch.sparse_coo_tensor(
        indices, values, (len(rows), NGRAM_BUCKET_COUNT), is_coalesced=True, check_invariants=False
    )


def compute_text_offset(text_logit: Tensor, scale: float) -> Tensor:
    """Near zero unless the text is likely hateful. Its coefficient is fixed, so labels that omit hate preserve it."""
    return functional.softplus(scale * text_logit)


def build_dense_columns(features: LinearFeatures) -> Tensor:
    """Concatenate the image vector, the text vector, the text logit and the intercept column."""
    logit = features.text_logit[:, None]
    return torch.cat([features.image, features.text, logit, torch.ones_like(logit)], 1)


class LinearPath(nn.Module):
    def __init__(self, image_dimensions: int, text_dimensions: int, text_offset_scale: float) -> None:
        super().__init__()
        self.text_offset_scale = text_offset_scale
        self.dense_weight = nn.Parameter(torch.zeros(image_dimensions + text_dimensions + 2))
        self.ngram_weight = nn.Parameter(torch.zeros(NGRAM_BUCKET_COUNT))

    def forward(self, features: LinearFeatures) -> Tensor:
        offset = compute_text_offset(features.text_logit, self.text_offset_scale)
        return offset + build_dense_columns(features) @ self.dense_weight + features.ngrams @ self.ngram_weight
