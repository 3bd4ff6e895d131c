"""Cross-validates CAMU's training on a set of labelled memes, and the baselines on the same folds.

Each set has a separate home directory inside CAMU_HOME, whose caches speed up a second run.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import batched, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from torch.nn import functional

from benchmarks.tables import format_auroc, format_auroc_gain
from camu_lib.classifier.encoders.image_encoder import ImageEncoder, ImageInput
from camu_lib.classifier.encoders.text_encoder import load_text_encoder
from camu_lib.classifier.states import ImageStates
from camu_lib.config.settings import Settings, load_settings
from camu_lib.config.training_sections import Architecture
from camu_lib.execution.stage_runner import open_caching_runner
from camu_lib.labels.importer import import_labels
from camu_lib.labels.parser import ImportOptions
from camu_lib.labels.queries import read_current_labels
from camu_lib.store.manifest import Manifest
from camu_lib.store.retrieval import MemeRetriever
from camu_lib.training.challenger import prepare_trainer, train_challenger
from camu_lib.training.data.splits import deduplicate_families, partition_labels
from camu_lib.training.trainer import Trainer
from camu_lib.types import Depth, Label, Split, get_successes

LABEL_FILES: dict[str, dict[Split, str]] = {
    "harmeme": {"train": "train.jsonl", "validation": "val.jsonl"},
    "multioff": {"train": "Training_meme_dataset.csv", "validation": "Validation_meme_dataset.csv"},
}
GROUP_SIMILARITY_THRESHOLD = 0.95  # the cosine similarity of two image embeddings; far looser than a repost match
BATCH_SIZE = 32


class FoldModel(NamedTuple):
    trainer: Trainer
    manifest: Manifest
    test_indices: np.ndarray
    test_labels: list[Label]

    def predict_scores(self, depth: Depth = "screen") -> np.ndarray:
        """Use cached activations, which the tests show to give the saved model's scores."""
        dataset, (slope, offset) = self.trainer.dataset, self.manifest.calibration
        labels = dataset.load_memes(self.test_labels, depth)
        examples = dataset.sample_examples(labels, [], "", caption_dropout=0)
        return expit(slope * self.trainer.predict_logits(examples) + offset)


class MemeSet:
    def __init__(self, data_directory: Path, name: str, meme_count: int | None = None, fold_count: int = 5) -> None:
        self.home = load_settings().home / name
        for split, file_name in LABEL_FILES[name].items():
            import_labels(self.load_settings(), [data_directory / name / file_name], ImportOptions(split=split))
        self.labels = deduplicate_families(read_current_labels(self.home, "train", "validation"))[:meme_count]
        self.hateful = np.array([label.hateful for label in self.labels])
        similarities = self.image_embeddings @ self.image_embeddings.T
        self.groups = connected_components(similarities > GROUP_SIMILARITY_THRESHOLD)[1]
        splitter = StratifiedGroupKFold(fold_count, shuffle=True, random_state=0)
        self.folds = list(splitter.split(self.hateful, self.hateful, self.groups))

    def load_settings(self, **overrides) -> Settings:
        return load_settings(self.home, **overrides)

    @cached_property
    def image_embeddings(self) -> np.ndarray:
        settings, embeddings = self.load_settings(), []
        encoder = ImageEncoder.from_architecture(settings.model, settings.compute)
        with open_caching_runner(settings) as runner:
            for hashes in batched((label.sha256 or "" for label in self.labels), BATCH_SIZE, strict=False):
                memes = {meme.sha256: ImageInput(meme) for meme in MemeRetriever(settings).fetch_memes(hashes)}
                states = get_successes(runner.run_stage(encoder, memes))
                embeddings += [ImageStates.from_bytes(states[sha256]).pooled.float() for sha256 in hashes]
        return functional.normalize(torch.stack(embeddings)).numpy()

    @cached_property
    def text_embeddings(self) -> np.ndarray:
        """From SigLIP 2's text encoder, which CAMU does not use."""
        paths = [self.home / "cache" / f"{label.sha256}.npy" for label in self.labels]
        if missing := [(path, label) for path, label in zip(paths, self.labels, strict=True) if not path.exists()]:
            encoder = load_text_encoder(Architecture(text_encoder="", tuned_layers=0), self.load_settings().compute)
            for batch in batched(missing, BATCH_SIZE, strict=False):
                embeddings = encoder(encoder.compute_frozen_states([label.text or "" for _, label in batch])).pooled
                for (path, _), embedding in zip(batch, functional.normalize(embeddings), strict=True):
                    np.save(path, embedding.numpy())
        return np.stack([np.load(path) for path in paths])

    def train_fold_models(self, settings: Settings, max_label_count: int | None = None) -> Iterator[FoldModel]:
        for train_indices, test_indices in self.folds:
            partition = partition_labels([self.labels[index] for index in train_indices[:max_label_count]], ())
            with open_caching_runner(settings) as runner:
                trainer = prepare_trainer(runner, partition.train, partition.validation)
                manifest, _ = train_challenger(trainer, partition.comparison)
                yield FoldModel(trainer, manifest, test_indices, [self.labels[index] for index in test_indices])

    def cross_validate(
        self, settings: Settings, depth: Depth = "screen", max_label_count: int | None = None
    ) -> np.ndarray:
        """Return each meme's out-of-fold score."""
        scores = np.zeros(len(self.labels))
        for model in self.train_fold_models(settings, max_label_count):
            scores[model.test_indices] = model.predict_scores(depth)
        return scores

    def cross_validate_probe(self, max_label_count: int | None = None) -> np.ndarray:
        """Logistic regression on both embeddings. It trains on all of a fold's labels, and tunes its penalty."""
        features, scores = np.hstack([self.image_embeddings, self.text_embeddings]), np.zeros(len(self.labels))
        for train_indices, test_indices in self.folds:
            indices, parameter_grid = train_indices[:max_label_count], {"alpha": [10, 3, 1, 0.3, 0.1]}
            search = GridSearchCV(
                LogisticRegression(max_iter=1000), parameter_grid, scoring="neg_log_loss", cv=StratifiedGroupKFold(5)
            )
            search.fit(features[indices], self.hateful[indices], groups=self.groups[indices])
            scores[test_indices] = search.predict_proba(features[test_indices])[:, 1]
        return scores

    def format_comparison(self, scores: np.ndarray, baseline_scores: np.ndarray) -> tuple[str, str]:
        """Return the AUROC and the paired difference. Each fold has its own model, so scores are ranked per fold."""
        ranks, baseline_ranks = scores.copy(), baseline_scores.copy()
        for values, (_, test_indices) in product((ranks, baseline_ranks), self.folds):
            values[test_indices] = (rankdata(values[test_indices]) - 0.5) / len(test_indices)
        return (
            format_auroc(self.hateful, ranks, self.groups),
            format_auroc_gain(self.hateful, ranks, baseline_ranks, self.groups),
        )
