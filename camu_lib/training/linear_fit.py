"""Fits the linear path. Cross-validation on the training rows selects its regularization."""

from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from camu_lib.classifier.linear_path import NGRAM_BUCKET_COUNT, LinearFeatures, build_dense_columns, compute_text_offset

FOLD_COUNT = 5
# Each prior is an L2 penalty and the mean of the text logit's coefficient. A high mean suits labels that define hate as
# the starter's do, and zero suits labels that follow another policy.
PRIORS = tuple(product((0.4, 1.2, 3.0), (0.0, 0.25)))
IMAGE_PRIOR_VARIANCE, TEXT_PRIOR_VARIANCE, NGRAM_PRIOR_VARIANCE = 0.45, 0.15, 0.4  # fractions of the total
TEXT_LOGIT_SCALE, INTERCEPT_SCALE = 0.1, 0.3
TEXT_OFFSET_SCALE = 2.0  # a larger one preserves more of the starter's ranking, and fits the labels less well
# The prior of the image coefficients along the zero-shot direction, in logits for each unit of cosine similarity.
ZERO_SHOT_PRIOR_MEAN, ZERO_SHOT_PRIOR_SCALE = 22.0, 14.0
MIN_FEATURE_VARIANCE = 0.005  # prevents amplifying rounding errors when all rows are equal
AVERAGING_TEMPERATURE = 2.0  # nats, summed over all rows
MAX_ITERATIONS = 60


class FeatureChunk(NamedTuple):
    features: LinearFeatures
    hateful: Tensor
    sample_weights: Tensor


class LinearFit(NamedTuple):
    state_dict: dict[str, Tensor]  # for LinearPath
    optimism: Tensor  # each row's in-sample logit minus its out-of-fold logit


def fit_linear_path(
    chunks: Iterable[FeatureChunk], spool_directory: Path, zero_shot_direction: Tensor | None = None
) -> LinearFit:
    """Each fold of each prior is a column of one problem. Chunks are spooled to disk, so memory use is constant."""
    paths, means, scales = _spool_chunks(chunks, spool_directory)
    dense_count = len(means)
    held_out_folds = torch.arange(FOLD_COUNT + 1).repeat(len(PRIORS))  # a prior's last column holds out no row
    penalties, text_logit_means = torch.tensor(PRIORS).repeat_interleave(FOLD_COUNT + 1, 0).T
    direction = torch.zeros(0) if zero_shot_direction is None else zero_shot_direction.float()
    direction = functional.pad(direction, (0, dense_count - len(direction)))[:, None]  # the image columns are first
    # The standardized deviations from the prior means: of the dense and n-gram coefficients, then along `direction`.
    parameters = torch.zeros(dense_count + NGRAM_BUCKET_COUNT + 1, len(held_out_folds), requires_grad=True)

    def compute_coefficients() -> tuple[Tensor, Tensor]:
        dense = parameters[:dense_count] * scales[:, None]
        dense += direction * (ZERO_SHOT_PRIOR_MEAN + ZERO_SHOT_PRIOR_SCALE * parameters[-1])
        dense[-2] += text_logit_means
        dense = torch.cat([dense[:-1], dense[-1:] - means[:-1] @ dense[:-1]])  # the intercept centres the columns
        return dense, parameters[dense_count:-1] * NGRAM_PRIOR_VARIANCE**0.5

    def compute_objective() -> Tensor:
        optimizer.zero_grad()
        coefficients = compute_coefficients()
        dense, ngrams = (tensor.detach().requires_grad_() for tensor in coefficients)
        # The intercept is not penalized.
        penalty = penalties @ (parameters.square().sum(0) - parameters[dense_count - 1].square()) / 2
        total: Tensor = penalty.detach().double()
        for chunk, logits in _iterate_logits(paths, dense, ngrams):
            is_in_sample = chunk["folds"][:, None] != held_out_folds
            loss = (_compute_losses(chunk, logits) * is_in_sample).sum(dtype=torch.float64)
            loss.backward()
            total += loss.detach()
        torch.autograd.backward([*coefficients, penalty], [dense.grad, ngrams.grad, None])
        return total

    optimizer = torch.optim.LBFGS(
        [parameters], max_iter=MAX_ITERATIONS, history_size=8, tolerance_change=1e-3, line_search_fn="strong_wolfe"
    )
    optimizer.step(compute_objective)

    with torch.no_grad():
        dense, ngrams = compute_coefficients()
        held_out_losses, optimism = torch.zeros(len(PRIORS)), []
        for chunk, logits in _iterate_logits(paths, dense, ngrams):
            by_prior = logits.unflatten(1, (len(PRIORS), FOLD_COUNT + 1))
            held_out_logits = by_prior[torch.arange(len(logits)), :, chunk["folds"]]
            held_out_losses += _compute_losses(chunk, held_out_logits).sum(0)
            optimism.append(by_prior[..., -1] - held_out_logits)
    # With few rows the ranking of the priors is noisy, so their fits are averaged, weighted by held-out loss.
    prior_weights, is_full_fit = (-held_out_losses / AVERAGING_TEMPERATURE).softmax(0), held_out_folds == FOLD_COUNT
    dense, ngrams = dense[:, is_full_fit] @ prior_weights, ngrams[:, is_full_fit] @ prior_weights
    return LinearFit({"dense_weight": dense, "ngram_weight": ngrams}, torch.cat(optimism) @ prior_weights)


def _iterate_logits(
    paths: Iterable[Path], dense_weight: Tensor, ngram_weight: Tensor
) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
    """Yield each spooled chunk with its logits."""
    for path in paths:
        chunk = load_file(path)
        ngram_logits = functional.embedding_bag(
            chunk["ngrams"], ngram_weight, chunk["row_starts"], mode="sum", per_sample_weights=chunk["ngram_values"]
        )
        yield chunk, chunk["text_offsets"][:, None] + chunk["dense"] @ dense_weight + ngram_logits


def _compute_losses(chunk: dict[str, Tensor], logits: Tensor) -> Tensor:
    return (functional.softplus(logits) - logits * chunk["hateful"][:, None]) * chunk["sample_weights"][:, None]


def _spool_chunks(chunks: Iterable[FeatureChunk], directory: Path) -> tuple[list[Path], Tensor, Tensor]:
    """Return the files, and each dense column's mean and prior standard deviation."""
    paths: list[Path] = []
    column_sums, class_counts, image_count = torch.zeros(1, dtype=torch.float64), [0, 0], 0
    for chunk in chunks:
        features = LinearFeatures(*(tensor.cpu() for tensor in chunk.features))
        dense, (row_indices, ngrams) = build_dense_columns(features), features.ngrams.indices()
        folds = torch.empty(len(dense), dtype=torch.int64)
        for target in (0, 1):  # stratified round-robin, so that every fold has both classes
            mask = chunk.hateful == target
            folds[mask] = (class_counts[target] + torch.arange(int(mask.sum()))) % FOLD_COUNT
            class_counts[target] += int(mask.sum())
        column_sums = column_sums + dense.double().sum(0)
        image_count += int(features.image.any(1).sum())
        tensors = {
            "dense": dense,
            "ngrams": ngrams.clone(),
            "ngram_values": features.ngrams.values(),
            "row_starts": torch.searchsorted(row_indices, torch.arange(len(dense))),
            "text_offsets": compute_text_offset(features.text_logit, TEXT_OFFSET_SCALE),
            "hateful": chunk.hateful,
            "sample_weights": chunk.sample_weights,
            "folds": folds,
        }
        paths.append(directory / f"{len(paths)}.safetensors")
        save_file(tensors, paths[-1])
    image_sums, text_sums, _ = column_sums.split([features.image.shape[1], features.text.shape[1], 2])
    row_count = sum(class_counts)
    scales = [
        _compute_prior_scale(image_sums / max(1, image_count), IMAGE_PRIOR_VARIANCE),
        _compute_prior_scale(text_sums / row_count, TEXT_PRIOR_VARIANCE),
        torch.tensor([TEXT_LOGIT_SCALE, INTERCEPT_SCALE]),
    ]
    return paths, (column_sums / row_count).float(), torch.cat(scales).float()


def _compute_prior_scale(mean: Tensor, prior_variance: float) -> Tensor:
    feature_variance = max(1 - float(mean.square().sum()), MIN_FEATURE_VARIANCE)  # of unit vectors with this mean
    return torch.full_like(mean, (prior_variance / feature_variance) ** 0.5)
