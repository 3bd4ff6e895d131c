"""Adds the image signals to a trained text model, sets its `review` threshold, and installs it as the starter model.

Run it with `uv run python -m recipes.finish_starter DATA MODEL_DIRECTORY`. It caches its evidence in CAMU_HOME.
"""

import sys
import tomllib
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from camu_lib.classifier.encoders.image_encoder import ImageEncoder, ImageInput
from camu_lib.classifier.encoders.text_encoder import load_text_encoder
from camu_lib.classifier.image_signals import SIGNAL_KEY_PREFIX, split_signal_directions
from camu_lib.classifier.states import ImageStates
from camu_lib.config.settings import Settings, load_settings
from camu_lib.config.training_sections import Architecture
from camu_lib.execution.stage_runner import open_caching_runner
from camu_lib.judging.cascade import Cascade
from camu_lib.media.decode import Meme
from camu_lib.store import manifest as manifests
from camu_lib.types import get_successes
from recipes.install_starter import install_starter

SIGNALS_PATH = Path(__file__).with_name("image_signals.toml")
TEXT_FLAG_RATE = 0.013  # of ordinary memes; the image signals and unreadable text flag as many again each
BATCH_SIZE = 16


def embed_prompt_sets(definitions: dict[str, Any], clip: str, settings: Settings) -> dict[str, Tensor]:
    """Return the mean of each set's unit-length embeddings."""
    prompt_sets = {
        name: sorted({prompt.format(group=group) for prompt in prompts for group in definitions["groups"]})
        for name, prompts in definitions["prompts"].items()
    }
    encoder = load_text_encoder(Architecture(clip=clip, text_encoder="", tuned_layers=0), settings.compute)
    with torch.no_grad():
        return {
            name: functional.normalize(encoder(encoder.compute_frozen_states(prompts)).pooled).mean(0).cpu()
            for name, prompts in prompt_sets.items()
        }


def measure_memes(paths: list[Path], model_directory: Path, settings: Settings) -> tuple[Tensor, list[float]]:
    """Return the memes' unit-length image embeddings and their screening scores."""
    embeddings, scores = [], []
    with open_caching_runner(settings) as runner:
        cascade = Cascade(runner, model_directory, "screen")
        encoder = ImageEncoder.from_architecture(cascade.manifest.architecture, settings.compute)
        for batch in batched(paths, BATCH_SIZE, strict=False):
            memes = {meme.sha256: meme for meme in (Meme(path.read_bytes()) for path in batch)}
            with runner.evidence_cache.buffer_entries(list(memes)):
                scores += [item.score for item in get_successes(cascade.classify_memes(list(memes.values()))).values()]
            states = get_successes(
                runner.run_stage(encoder, {key: ImageInput(meme, is_exact=True) for key, meme in memes.items()})
            ).values()
            embeddings += [ImageStates.from_bytes(content).pooled.float() for content in states]
    return functional.normalize(torch.stack(embeddings)), scores


def main(data_directory: Path, model_directory: Path) -> None:
    settings, manifest = load_settings(), manifests.read_manifest(model_directory)
    definitions = tomllib.loads(SIGNALS_PATH.read_text(encoding="utf-8"))
    prompt_embeddings = embed_prompt_sets(definitions, manifest.architecture.clip, settings)
    # The benchmark reports on the other half.
    calibration_paths = sorted((data_directory / "ordinary_memes").iterdir())[::2]
    image_embeddings, scores = measure_memes(calibration_paths, model_directory, settings)
    slope, offset = manifest.calibration
    text_logits = (torch.tensor(scores).logit() - offset) / slope

    weights, _ = split_signal_directions(safetensors.torch.load(manifests.read_weights(model_directory)))
    signals = []
    for signal in definitions["signals"]:
        directions = []
        for condition in signal["conditions"]:
            terms = (weight * prompt_embeddings[name] for name, weight in condition.pop("direction").items())
            directions.append(sum(terms, torch.zeros(image_embeddings.shape[1])))
            if rate := condition.pop("ordinary_rate", None):
                values = image_embeddings @ directions[-1] + condition.get("text_weight", 0) * text_logits
                condition["threshold"] = float(values.quantile(1 - rate))
        weights[SIGNAL_KEY_PREFIX + signal["name"]] = torch.stack(directions).half()
        signals.append(manifests.ImageSignal.model_validate(signal))

    review_threshold = min(float(np.quantile(scores, 1 - TEXT_FLAG_RATE)), manifest.thresholds.hateful)
    updates = {
        "thresholds": replace(manifest.thresholds, review=review_threshold),
        "image_signals": tuple(signals),
    }
    install_starter(manifest.model_copy(update=updates), weights)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
