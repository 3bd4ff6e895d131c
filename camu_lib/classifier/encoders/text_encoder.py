"""The text encoder, split into frozen layers, whose output can be cached, and trainable final layers."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from camu_lib.classifier.encoders.clip_checkpoints import resolve_clip
from camu_lib.classifier.encoders.lora import make_tunable
from camu_lib.classifier.encoders.roberta import RobertaBackbone, is_roberta_model
from camu_lib.classifier.encoders.text_backbone import TextBackbone
from camu_lib.classifier.states import MAX_GROUP_TOKENS, STATE_DTYPE, group_by_length, pad_sequences
from camu_lib.config.sections import ComputeSettings
from camu_lib.config.training_sections import Architecture
from camu_lib.execution.data_parallel import map_chunks
from camu_lib.execution.devices import create_autocast, resolve_device
from camu_lib.execution.pretrained_weights import resolve_weights
from camu_lib.types import CamuError

CPU_GROUP_TOKENS = 384  # so that a batch has several groups for each core


class EncodedTexts(NamedTuple):
    pooled: Tensor  # (texts, dimensions)
    tokens: list[Tensor]  # each (tokens, width)


class TextEncoder(nn.Module):
    def __init__(self, backbone: TextBackbone, architecture: Architecture, compute: ComputeSettings) -> None:
        super().__init__()
        self.backbone = backbone
        self.compute = compute
        self.dimensions = backbone.dimensions
        self.window_tokens = min(architecture.window_tokens, backbone.context_length)
        self.layer_count = len(backbone.get_layers())
        self.frozen_layer_count = self.layer_count - architecture.tuned_layers
        if self.frozen_layer_count < 0:
            raise CamuError(
                f"model.tuned_layers={architecture.tuned_layers} exceeds the text encoder's {self.layer_count} layers"
            )
        for layer in backbone.get_layers()[self.frozen_layer_count :]:
            make_tunable(layer, architecture.rank)
        self.to(resolve_device(compute)[0])

    def freeze_layers(self, layer_count: int) -> None:
        """Freeze the first `layer_count` layers with their current updates, so that their output can be cached."""
        self.frozen_layer_count = layer_count
        self.backbone.get_layers()[:layer_count].requires_grad_(False)

    def count_tokens(self, text: str) -> int:
        return self.backbone.count_tokens(text)

    def compute_frozen_states(self, texts: Sequence[str]) -> list[Tensor]:
        """Return each text's hidden states after the last frozen layer."""
        backbone, device = self.backbone, resolve_device(self.compute)[0]
        layers = backbone.get_layers()[: self.frozen_layer_count]
        token_ids = backbone.tokenize_texts(texts, self.window_tokens)

        def encode_group(group: list[int]) -> dict[int, Tensor]:
            padded, mask = pad_sequences([token_ids[index] for index in group], device, backbone.pad_token_id)
            with create_autocast(self.compute):
                hidden = backbone.run_layers(layers, backbone.embed_tokens(padded), mask).to("cpu", STATE_DTYPE)
            return {index: row[: len(token_ids[index])] for index, row in zip(group, hidden, strict=True)}

        max_tokens = CPU_GROUP_TOKENS if device.type == "cpu" else MAX_GROUP_TOKENS
        groups = list(group_by_length([len(row) for row in token_ids], max_tokens))
        states = {index: row for part in map_chunks(encode_group, groups, device) for index, row in part.items()}
        return [states[index] for index in range(len(token_ids))]

    def forward(self, states: Sequence[Tensor]) -> EncodedTexts:
        """Run the remaining layers on the output of `compute_frozen_states`."""
        backbone, (device, dtype) = self.backbone, resolve_device(self.compute)
        layers = backbone.get_layers()[self.frozen_layer_count :]
        order: list[int] = []
        vectors, tokens = [], {}
        for group in group_by_length([len(state) for state in states]):
            hidden, mask = pad_sequences([states[index] for index in group], device)
            with create_autocast(self.compute):
                pooled, hidden = backbone.pool_tokens(backbone.run_layers(layers, hidden.to(dtype), mask), mask)
            order += group
            vectors.append(pooled.float())
            tokens.update({index: row[: len(states[index])] for index, row in zip(group, hidden, strict=True)})
        pooled = torch.cat(vectors)[torch.tensor(order).argsort()]
        return EncodedTexts(pooled, [tokens[index] for index in range(len(states))])

    def train(self, mode: bool = True) -> Self:
        # Dropout stays off: cached states have none, and on a CPU its random numbers cost more than it gains.
        return super().train(False)


def load_text_encoder(architecture: Architecture, compute: ComputeSettings) -> TextEncoder:
    return TextEncoder(_load_backbone(architecture, *resolve_device(compute)), architecture, compute)


def _load_backbone(architecture: Architecture, device: torch.device, dtype: torch.dtype) -> TextBackbone:
    directory = resolve_weights(architecture.text_encoder) if architecture.text_encoder else None
    if directory and is_roberta_model(directory):
        return RobertaBackbone(directory, architecture.window_tokens, dtype)
    from camu_lib.classifier.encoders.open_clip_adapter import load_clip_backbone, load_standalone_backbone

    if directory:
        return load_standalone_backbone(directory, architecture.window_tokens, device, dtype)
    return load_clip_backbone(resolve_clip(architecture.clip), device, dtype)
