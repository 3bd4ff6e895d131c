"""Serializes a trained network, and loads one for inference."""

from collections.abc import Mapping, Sequence

import safetensors.torch
import torch
from cachetools import LRUCache
from torch import Tensor

from camu_lib.classifier.candidates import CandidateBuilder, build_meme_states
from camu_lib.classifier.encoders.lora import merge_lora_updates
from camu_lib.classifier.encoders.text_encoder import load_text_encoder
from camu_lib.classifier.image_signals import SignalScore, score_image_signals, split_signal_directions
from camu_lib.classifier.network import Network
from camu_lib.classifier.stage import ClassifierInput, ClassifierOutput
from camu_lib.classifier.states import ImageStates
from camu_lib.classifier.weight_keys import convert_to_parameter_names, convert_to_stored_keys
from camu_lib.config.sections import ComputeSettings
from camu_lib.execution.devices import prefers_int8
from camu_lib.execution.quantization import Int8Linear, replace_linear_layers
from camu_lib.store.manifest import Manifest
from camu_lib.types import CamuError, Candidate

MAX_CACHED_TEXTS = 512


def serialize_weights(network: Network, signal_directions: Mapping[str, Tensor] | None = None) -> bytes:
    weights = {**convert_to_stored_keys(network.get_saved_parameters()), **(signal_directions or {})}
    return safetensors.torch.save({key: weight.detach().to("cpu", torch.float16) for key, weight in weights.items()})


class Classifier:
    def __init__(self, manifest: Manifest, compute: ComputeSettings, serialized_weights: bytes) -> None:
        self.manifest = manifest
        weights, self._signal_directions = split_signal_directions(safetensors.torch.load(serialized_weights))
        # open_clip's own layers read their weights directly, so they cannot be quantized.
        if use_int8 := prefers_int8(compute) and bool(manifest.architecture.text_encoder):
            compute = compute.model_copy(update={"precision": "float32"})  # of the activations
        text_encoder = load_text_encoder(manifest.architecture, compute)
        self.candidate_builder = CandidateBuilder(text_encoder.count_tokens, text_encoder.window_tokens)
        self.network = Network(text_encoder, manifest.architecture, manifest.components).eval()
        # A parameter with no stored weight would silently keep its random initialization.
        if mismatched := weights.keys() ^ convert_to_stored_keys(self.network.get_saved_parameters()).keys():
            raise CamuError(
                f"the weights of {manifest.version} do not match their manifest: "
                f"the key {min(mismatched)} is missing or unexpected"
            )
        self.network.load_state_dict(convert_to_parameter_names(weights), strict=False)
        text_encoder.freeze_layers(text_encoder.layer_count)
        for layer in text_encoder.backbone.get_layers():  # one at a time, so that the next reuses its memory
            merge_lora_updates(layer)
            if use_int8:
                replace_linear_layers(layer, Int8Linear)
        # Full depth repeats the windows of screening, and many memes have the same empty OCR text.
        self._state_cache: LRUCache[str, Tensor] = LRUCache(MAX_CACHED_TEXTS)

    @torch.inference_mode()
    def __call__(self, inputs: Sequence[ClassifierInput]) -> list[ClassifierOutput]:
        candidate_lists = [
            self.candidate_builder.build_candidates(evidence.ocr.text, evidence.captions) for evidence, _ in inputs
        ]
        states = self._encode_texts([candidate.text for candidates in candidate_lists for candidate in candidates])
        images = [ImageStates.from_bytes(content) if content else None for _, content in inputs]
        pairs = zip(candidate_lists, images, strict=True)
        output = self.network([build_meme_states(candidates, states.__getitem__, image) for candidates, image in pairs])
        slope, offset = self.manifest.calibration
        scores = torch.sigmoid(slope * output.logits.double() + offset).tolist()
        weighted = map(_assign_weights, candidate_lists, output.candidate_weights.tolist(), strict=True)
        signals = map(self._score_signals, images, output.features.text_logit.tolist(), strict=True)
        rows = zip(scores, weighted, signals, strict=True)
        return [ClassifierOutput(score, candidates, *signal) for score, candidates, signal in rows]

    def _score_signals(self, image: ImageStates | None, text_logit: float) -> SignalScore | tuple[()]:
        if image is None or not self.manifest.image_signals:
            return ()
        return score_image_signals(self.manifest, self._signal_directions, image, text_logit)

    def _encode_texts(self, texts: Sequence[str]) -> dict[str, Tensor]:
        unique_texts = dict.fromkeys(texts)
        states = {text: self._state_cache[text] for text in unique_texts if text in self._state_cache}
        if uncached := [text for text in unique_texts if text not in states]:
            computed = self.network.text_encoder.compute_frozen_states(uncached)
            states.update(zip(uncached, map(Tensor.clone, computed), strict=True))
            self._state_cache.update(states)
        return states


def _assign_weights(candidates: Sequence[Candidate], padded_weights: Sequence[float]) -> tuple[Candidate, ...]:
    pairs = zip(candidates, padded_weights, strict=False)
    return tuple(candidate._replace(weight=weight) for candidate, weight in pairs)
