"""Installs the mean of models' weights as the starter model, with the last model's manifest.

Run it with `uv run python -m recipes.install_starter MODEL_DIRECTORY...`.
"""

import hashlib
import sys
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from camu_lib.classifier.image_signals import split_signal_directions
from camu_lib.store import manifest as manifests
from camu_lib.utils.files import STARTER_DIRECTORY


def install_starter(manifest: manifests.Manifest, weights: dict[str, Tensor]) -> None:
    content = safetensors.torch.save(weights)
    sha256 = hashlib.sha256(content).hexdigest()
    updates = {
        "format": manifests.MODEL_FORMAT,
        "version": f"{manifest.created_at:%Y%m%d-%H%M%S}-{sha256[:6]}",
        "weights_sha256": sha256,
    }
    (STARTER_DIRECTORY / manifests.WEIGHTS_FILE_NAME).write_bytes(content)
    serialized_manifest = manifest.model_copy(update=updates).model_dump_json(indent=2)
    (STARTER_DIRECTORY / manifests.MANIFEST_FILE_NAME).write_text(serialized_manifest + "\n", encoding="utf-8")


def main(model_directories: list[Path]) -> None:
    models = [safetensors.torch.load(manifests.read_weights(path)) for path in model_directories]
    keys, _ = split_signal_directions(models[-1])  # `finish_starter` computes the signals again
    weights = {key: torch.stack([model[key] for model in models]).float().mean(0).half() for key in keys}
    install_starter(manifests.read_manifest(model_directories[-1]).model_copy(update={"image_signals": ()}), weights)


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
