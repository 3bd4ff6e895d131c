"""The activations that the frozen layers pass to the trainable layers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import safetensors.torch
import torch
from torch import Tensor

# Inference rounds activations as the training cache does, so the trained layers get the same values in both.
STATE_DTYPE = torch.float16
MAX_GROUP_TOKENS = 4096  # including padding
MIN_LENGTH_RATIO = 0.7  # of a group's shortest sequence to its longest


class ImageStates(NamedTuple):
    pooled: Tensor  # (dimensions,)
    patches: Tensor  # (patches, width)
    is_estimate: bool = False  # computed in int8

    def to_bytes(self) -> bytes:
        """The activation cache persists these keys."""
        tensors = {"pooled": self.pooled, "patches": self.patches}
        return safetensors.torch.save(tensors | {"is_estimate": torch.tensor(True)} if self.is_estimate else tensors)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        tensors = safetensors.torch.load(content)
        return cls(tensors["pooled"], tensors["patches"], "is_estimate" in tensors)


class MemeStates(NamedTuple):
    candidates: Sequence[Tensor]  # each (tokens, width)
    image: ImageStates | None
    window_count: int  # the number of leading candidates that are windows of the OCR text
    ngrams: Tensor  # bucket indices


def group_by_length(lengths: Sequence[int], max_tokens: int = MAX_GROUP_TOKENS) -> Iterator[list[int]]:
    """Yield the indices of `lengths` in groups of similar length, to minimize padding."""
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if group:
            max_length = lengths[group[0]]
            if lengths[index] < MIN_LENGTH_RATIO * max_length or (len(group) + 1) * max_length > max_tokens:
                yield group
                group = []
        group.append(index)
    if group:
        yield group


def pad_sequences(sequences: Sequence[Tensor], device: torch.device, padding_value: float = 0) -> tuple[Tensor, Tensor]:
    """Return the padded batch, and a mask that is false at the padding."""
    padded = torch.nn.utils.rnn.pad_sequence(list(sequences), batch_first=True, padding_value=padding_value)
    lengths = torch.tensor([len(sequence) for sequence in sequences])
    return padded.to(device), (torch.arange(padded.shape[1]) < lengths[:, None]).to(device)


def compute_masked_mean(tokens: Tensor, mask: Tensor) -> Tensor:
    return (tokens.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
