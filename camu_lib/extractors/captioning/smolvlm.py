"""Inference optimizations for SmolVLM, most of whose cost is its vision encoder."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutput

from camu_lib.execution.data_parallel import map_chunks
from camu_lib.execution.quantization import Int8Linear, replace_linear_layers


def optimize_vision_encoder(model: Any, image_size: int) -> None:
    """Run the encoder at `image_size` pixels, then upsample its patches to the grid that the language model expects.

    With fewer image tokens instead, the language model ignores the image and repeats the objects in the prompt.
    """
    encoder = model.model.vision_model
    original_forward, patch_size = encoder.forward, encoder.config.patch_size

    def encode_downscaled(pixel_values: Tensor, **_: object) -> BaseModelOutput:
        full_grid = pixel_values.shape[-1] // patch_size
        reduced_grid = min(image_size, pixel_values.shape[-1]) // patch_size
        pixels = functional.interpolate(pixel_values.float(), reduced_grid * patch_size, mode="bicubic", antialias=True)
        chunks = pixels.to(pixel_values.dtype).split(1 if pixels.is_cpu else len(pixels))
        patches = torch.cat(map_chunks(lambda chunk: original_forward(chunk).last_hidden_state, chunks, pixels.device))
        nearest_indices = [math.floor((index + 0.5) * reduced_grid / full_grid) for index in range(full_grid)]
        patch_indices = [row * reduced_grid + column for row in nearest_indices for column in nearest_indices]
        return BaseModelOutput(patches[:, patch_indices])

    encoder.forward = encode_downscaled


def quantize_model(model: Any) -> None:
    for part in (model.model.vision_model, model.model.text_model):
        replace_linear_layers(part, Int8Linear)
    model.lm_head = Int8Linear(model.lm_head)


def generate_tokens(
    model: Any, inputs: Mapping[str, Tensor], max_tokens: int, stop_ids: Sequence[int]
) -> list[list[int]]:
    """Decode greedily, and remove each finished sequence from the batch. transformers would keep it until the end."""
    mask = inputs["attention_mask"]
    positions = (mask.cumsum(1) - 1).clamp_min(0)
    output = model(**inputs, position_ids=positions, use_cache=True, logits_to_keep=1)
    sequences: list[list[int]] = [[] for _ in mask]
    active_sequences, cache = sequences, output.past_key_values
    for step in range(1, max_tokens + 1):
        tokens = output.logits[:, -1].argmax(-1)
        for sequence, token in zip(active_sequences, tokens.tolist(), strict=True):
            sequence.append(token)
        active_rows = [row for row, sequence in enumerate(active_sequences) if sequence[-1] not in stop_ids]
        if not active_rows or step == max_tokens:
            break
        if len(active_rows) < len(active_sequences):
            cache.batch_select_indices(torch.tensor(active_rows, device=mask.device))
            active_sequences = [active_sequences[row] for row in active_rows]
        mask, positions = functional.pad(mask[active_rows], (0, 1), value=1), positions[active_rows, -1:] + 1
        output = model(tokens[active_rows, None], attention_mask=mask, position_ids=positions, cache=cache)
    return sequences
