"""Builds the network's inputs from labels. The frozen layers run once for each text or image, and are cached."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched, cycle
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from camu_lib.classifier.candidates import CandidateBuilder, build_meme_states
from camu_lib.classifier.encoders.image_encoder import ImageEncoder, ImageInput
from camu_lib.classifier.encoders.text_encoder import TextEncoder
from camu_lib.classifier.states import STATE_DTYPE, ImageStates, MemeStates
from camu_lib.config.training_sections import Architecture
from camu_lib.execution.devices import resolve_device
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.extractors.pipeline import build_initial_evidence, extract_evidence
from camu_lib.store.activation_cache import ActivationCache
from camu_lib.store.retrieval import MemeRetriever
from camu_lib.training.data.augmentation import SYNTHETIC_CAPTIONER, augment_text
from camu_lib.training.data.descriptions import generate_neutral_description
from camu_lib.types import Candidate, Caption, Depth, Evidence, Label, OcrResult, get_successes
from camu_lib.utils.stable_hash import KeyPart, Symbol, compute_cache_key

log = logging.getLogger(__name__)
TEXT_STATES_VERSION = 1
TEXT_BATCH_SIZE = 512


class Example(NamedTuple):
    candidates: tuple[Candidate, ...]
    sha256: str | None  # None if it has no readable image
    label: Label


class TrainingDataset:
    def __init__(
        self,
        text_encoder: TextEncoder,
        frozen_layers: tuple[str | None, int],
        runner: StageRunner,
        cache: ActivationCache,
    ) -> None:
        """`frozen_layers` describes the layers that the caller will freeze; see `build_text_key_parts`."""
        self.text_encoder = text_encoder
        self.runner = runner
        self.cache = cache
        self.settings = runner.settings
        self.candidate_builder = CandidateBuilder(text_encoder.count_tokens, text_encoder.window_tokens)
        self.evidence: dict[str, Evidence] = {}  # by SHA-256
        architecture, dtype = self.settings.model, resolve_device(self.settings.compute)[1]
        self._image_encoder = ImageEncoder.from_architecture(architecture, self.settings.compute)
        self._text_key_parts = build_text_key_parts(architecture, frozen_layers, text_encoder.window_tokens, dtype)

    def load_memes(self, labels: Sequence[Label], depth: Depth, *, force_ocr: bool = False) -> list[Label]:
        """Run the extractors and the image encoder on the labelled memes, and return the usable labels.

        A label's text replaces its OCR text unless `force_ocr` is true.
        """
        texts = {label.sha256: None if force_ocr else label.text for label in labels if label.sha256}
        runner, retriever = self.runner, MemeRetriever(self.settings)

        def load_batch(hashes: Sequence[str]) -> dict[str, Evidence]:
            memes = {meme.sha256: meme for meme in retriever.fetch_memes(hashes)}
            initial = {sha256: build_initial_evidence(texts[sha256] or None) for sha256 in memes}
            with runner.evidence_cache.buffer_entries(hashes):
                evidence = get_successes(extract_evidence(runner, memes, initial, "screen"))
                if depth == "full":
                    evidence = get_successes(extract_evidence(runner, memes, evidence, "full"))
            encoded = runner.run_stage(self._image_encoder, {sha256: ImageInput(memes[sha256]) for sha256 in evidence})
            return {
                sha256: Evidence(OcrResult(evidence[sha256].ocr.text), captions=evidence[sha256].captions)
                for sha256 in get_successes(encoded)
            }

        for batch_evidence in runner.map_in_batches(load_batch, list(texts), "Loaded %d of %d labelled images"):
            self.evidence |= batch_evidence
        usable = [label for label in labels if label.text or label.sha256 in self.evidence]
        if skipped_count := len(labels) - len(usable):
            log.warning("Skipped %d labels that have neither a text nor a readable image", skipped_count)
        return usable

    def sample_examples(
        self, labels: Iterable[Label], filler_texts: Sequence[str], seed: str, caption_dropout: float
    ) -> list[Example]:
        """Return one augmented example for each label. The same `seed` gives the same ones, whose states are cached."""
        pairs = []
        for label in labels:
            rng = Random(f"{seed} {label.sha256} {label.text}")
            if evidence := self.evidence.get(label.sha256 or ""):
                captions = tuple(caption for caption in evidence.captions if rng.random() >= caption_dropout)
                pairs.append((label, Evidence(evidence.ocr, captions=captions)))
            else:
                pairs.append((label, augment_text(label.text or "", bool(label.hateful), filler_texts, rng)))
        return self._build_examples(pairs)

    def build_examples_at_both_depths(self, labels: Iterable[Label]) -> tuple[list[Example], list[Example]]:
        """Return the examples without captions, as in screening, and with captions, as at full depth."""
        screen_pairs, full_pairs = [], []
        for label in labels:
            evidence = self.evidence.get(label.sha256 or "") or Evidence(OcrResult(label.text or ""))
            rng = Random(f"{label.sha256} {label.text}")
            # If no caption was extracted, a synthetic one measures how far a caption can move the score.
            captions = evidence.captions or (Caption(SYNTHETIC_CAPTIONER, generate_neutral_description(rng)),)
            screen_pairs.append((label, replace(evidence, captions=())))
            full_pairs.append((label, replace(evidence, captions=captions)))
        return self._build_examples(screen_pairs), self._build_examples(full_pairs)

    def build_examples_over_images(self, text_labels: Iterable[Label]) -> list[Example]:
        """Pair each text with one of the loaded images, if there are any."""
        examples = self._build_examples([(label, Evidence(OcrResult(label.text or ""))) for label in text_labels])
        hashes: Sequence[str | None] = sorted(self.evidence) or [None]
        return [example._replace(sha256=sha256) for example, sha256 in zip(examples, cycle(hashes))]

    def read_states(self, example: Example) -> MemeStates:
        image = self._read_image_states(example.sha256) if example.sha256 else None
        return build_meme_states(example.candidates, self._read_text_states, image)

    def read_image_dimensions(self) -> tuple[int, int] | None:
        if not self.evidence:
            return None
        pooled, patches, _ = self._read_image_states(next(iter(self.evidence)))
        return pooled.shape[-1], patches.shape[-1]

    def _build_examples(self, pairs: Sequence[tuple[Label, Evidence]]) -> list[Example]:
        examples = [
            Example(
                tuple(self.candidate_builder.build_candidates(evidence.ocr.text, evidence.captions)),
                label.sha256 if label.sha256 in self.evidence else None,
                label,
            )
            for label, evidence in pairs
        ]
        with self.runner.metrics.measure_time("frozen_text"):
            self._cache_text_states({candidate.text for example in examples for candidate in example.candidates})
        return examples

    def _read_text_states(self, text: str) -> Tensor:
        content = bytearray(self.cache.read_entry(compute_cache_key(self._text_key_parts, text)))
        return torch.frombuffer(content, dtype=STATE_DTYPE).view(-1, self.text_encoder.dimensions[1])

    def _read_image_states(self, sha256: str) -> ImageStates:
        return ImageStates.from_bytes(self.cache.read_entry(self._image_encoder.build_cache_key(sha256)))

    def _cache_text_states(self, texts: Iterable[str]) -> None:
        keys = {text: compute_cache_key(self._text_key_parts, text) for text in texts}
        cached = self.cache.claim_keys(list(keys.values()))
        missing = sorted((text for text, key in keys.items() if key not in cached), key=lambda text: (len(text), text))
        for batch in batched(missing, TEXT_BATCH_SIZE, strict=False):
            states = self.text_encoder.compute_frozen_states(batch)
            self.cache.write_entries(
                {keys[text]: state.numpy().tobytes() for text, state in zip(batch, states, strict=True)}
            )
        self.runner.metrics.add_count("frozen_text", len(missing))


def build_text_key_parts(
    architecture: Architecture, frozen_layers: tuple[str | None, int], window_tokens: int, dtype: torch.dtype
) -> KeyPart:
    """`frozen_layers` is the version of the model whose updates those layers hold, and their count."""
    weights = architecture.text_encoder or architecture.clip
    return TEXT_STATES_VERSION, weights, frozen_layers, window_tokens, Symbol(str(dtype))
