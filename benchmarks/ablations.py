"""The paper's ablations on 1,000 of HarMeme's memes: `uv run python -m benchmarks.ablations DATA`.

Each row's scores are cached in CAMU_HOME, so an interrupted run resumes.
"""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn import functional

from benchmarks.cross_validation import MemeSet
from benchmarks.tables import print_row
from camu_lib.types import Depth

MEME_COUNT, FOLD_COUNT = 1000, 3
# As in the paper, it uses captions. It has no fallback to the linear path, which would hide the differences.
REFERENCE_TRAINING: dict[str, Any] = {"depth": "full", "require_gain": False, "epochs": 6}
UNTUNED_READERS = {"detection_side": 480, "caption_side": 512}
# Each row's overrides of the reference's [training] and [readers] settings.
ABLATIONS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "Reference: n = 0, grounded captions, relevance loss": ({}, {}),
    "No captions": ({"depth": "screen"}, {}),
    "No grounding": ({}, {"detector": ""}),
    "No relevance loss": ({"relevance_weight": 0}, {}),
    "With the contrastive loss": ({"contrastive_weight": 0.5}, {}),
    "No linear path": ({"linear_path": False}, {}),
    "Not from the starter": ({"start": "pretrained"}, {}),
    "n = 1": ({"layers": 1}, {}),
    "n = 2": ({"layers": 2}, {}),
    "n = 4": ({"layers": 4}, {}),
}


class HateClipper(nn.Module):
    """An MLP on the elementwise product of the two projected embeddings."""

    def __init__(self, input_size: int, hidden_size: int = 1024) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Linear(input_size, hidden_size), nn.Dropout(0.2)) for _ in range(2)
        )
        self.head = nn.Sequential(
            nn.Dropout(0.4), nn.Linear(hidden_size, hidden_size), nn.ReLU(), nn.Dropout(0.1), nn.Linear(hidden_size, 1)
        )

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        image, text = (
            functional.normalize(projection(pairs[:, index])) for index, projection in enumerate(self.projections)
        )
        return self.head(image * text)[:, 0]


def cross_validate_hate_clipper(memes: MemeSet) -> np.ndarray:
    """A tenth of each fold's training labels is held out to select the epoch."""
    torch.manual_seed(0)
    pairs = torch.tensor(np.stack([memes.image_embeddings, memes.text_embeddings], 1))
    targets, scores = torch.tensor(memes.hateful).float(), np.zeros(len(memes.labels))
    for indices, test_indices in memes.folds:
        validation_indices, train_indices = np.split(indices, [len(indices) // 10])
        network, best_auroc = HateClipper(pairs.shape[-1]), -1.0
        optimizer = torch.optim.AdamW(network.parameters(), 3e-4, weight_decay=1e-4)
        for _ in range(40):
            for batch in torch.tensor(train_indices)[torch.randperm(len(train_indices))].split(64):
                optimizer.zero_grad()
                functional.binary_cross_entropy_with_logits(network.train()(pairs[batch]), targets[batch]).backward()
                optimizer.step()
            logits = network.eval()(pairs).detach().numpy()
            if (auroc := roc_auc_score(memes.hateful[validation_indices], logits[validation_indices])) > best_auroc:
                best_auroc, scores[test_indices] = auroc, logits[test_indices]
    return scores


def main(data_directory: Path) -> None:
    memes = MemeSet(data_directory, "harmeme", MEME_COUNT, FOLD_COUNT)

    def load_or_compute(key: object, compute_scores: Callable[[], np.ndarray]) -> np.ndarray:
        path = memes.home / "cache" / f"ablation-{hashlib.sha256(repr(key).encode()).hexdigest()}.npy"
        if not path.exists():
            np.save(path, compute_scores())
        return np.load(path)

    def cross_validate(depth: Depth, **overrides) -> np.ndarray:
        settings = memes.load_settings(compute={"precision": "float32"}, **overrides)
        return load_or_compute((settings, depth), lambda: memes.cross_validate(settings, depth))

    def print_comparison(name: str, scores: np.ndarray) -> None:
        print_row(name, *memes.format_comparison(scores, reference_scores))

    reference_scores = cross_validate("full", training=REFERENCE_TRAINING, readers=UNTUNED_READERS)
    print_row("Model", "AUROC", "Minus the reference")
    for name, (training_overrides, reader_overrides) in ABLATIONS.items():
        training, readers = REFERENCE_TRAINING | training_overrides, UNTUNED_READERS | reader_overrides
        print_comparison(name, cross_validate(training["depth"], training=training, readers=readers))
    for depth in ("screen", "full"):
        print_comparison(f"The default, scored at {depth} depth", cross_validate(depth, readers=UNTUNED_READERS))
    print_comparison("The linear probe", memes.cross_validate_probe())
    print_comparison("A Hate-CLIPper head", load_or_compute("head", lambda: cross_validate_hate_clipper(memes)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
