"""The interface of a pretrained text encoder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn


class TextBackbone(nn.Module, ABC):
    """A pretrained text encoder and its tokenizer, with the forward pass split into steps."""

    def __init__(
        self, model: Any, tokenizer: Any, dimensions: tuple[int, int], context_length: int, pad_token_id: int
    ) -> None:
        super().__init__()
        self.model = model.eval()
        self.tokenizer = tokenizer
        self.pad_token_id = pad_token_id
        self.dimensions = dimensions  # of the pooled vector, and of a token
        self.context_length = context_length

    def count_tokens(self, text: str) -> int:
        return len(self.tokenizer.encode(text))

    @abstractmethod
    def get_layers(self) -> nn.ModuleList: ...

    @abstractmethod
    def tokenize_texts(self, texts: Sequence[str], max_tokens: int) -> list[Tensor]: ...

    @abstractmethod
    def embed_tokens(self, token_ids: Tensor) -> Tensor: ...

    @abstractmethod
    def run_layers(self, layers: nn.ModuleList, hidden: Tensor, mask: Tensor) -> Tensor: ...

    @abstractmethod
    def pool_tokens(self, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pooled vectors and the final hidden states."""
