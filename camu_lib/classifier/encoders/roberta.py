"""The default text encoder, XLM-RoBERTa, with the parameter names of transformers, which model files store.

Unlike transformers' class it computes nothing for padding, and it saves an import that takes longer than a check.
"""

import html
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ftfy
import torch
from sentencepiece import SentencePieceProcessor
from torch import Tensor, nn
from torch.nn import functional

from camu_lib.classifier.encoders.text_backbone import TextBackbone
from camu_lib.classifier.states import compute_masked_mean
from camu_lib.execution.model_loading import assign_weights, omit_weights

WEIGHTS_FILE_NAME, TOKENIZER_FILE_NAME = "model.safetensors", "sentencepiece.bpe.model"
START_TOKEN_ID, END_TOKEN_ID, UNKNOWN_TOKEN_ID = 0, 2, 3
SUPPORTED_CONFIG = {"architectures": ["XLMRobertaModel"], "hidden_act": "gelu", "position_embedding_type": "absolute"}


class Packing(NamedTuple):
    """Relates the rows of a padded batch to those of its tokens."""

    mask: Tensor  # (texts, positions)
    token_indices: Tensor  # for each token, its row in the padded batch
    row_indices: Tensor  # for each row of the padded batch, its token or the one before it


class RobertaLayer(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, inner_width = config["hidden_size"], config["intermediate_size"]

        def build_output(input_size: int) -> nn.ModuleDict:
            norm = nn.LayerNorm(width, config["layer_norm_eps"])
            return nn.ModuleDict({"dense": nn.Linear(input_size, width), "LayerNorm": norm})

        self.head_count = config["num_attention_heads"]
        projections = nn.ModuleDict({name: nn.Linear(width, width) for name in ("query", "key", "value")})
        self.attention: Any = nn.ModuleDict({"self": projections, "output": build_output(width)})
        self.intermediate = nn.ModuleDict({"dense": nn.Linear(width, inner_width)})
        self.output = build_output(inner_width)

    def forward(self, tokens: Tensor, packing: Packing) -> Tensor:
        shape = *packing.mask.shape, self.head_count, -1
        query, key, value = (
            projection(tokens).index_select(0, packing.row_indices).view(shape).transpose(1, 2)
            for projection in self.attention["self"].values()
        )
        context = functional.scaled_dot_product_attention(query, key, value, packing.mask[:, None, None])
        context = context.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, packing.token_indices)
        tokens = self.attention.output.LayerNorm(tokens + self.attention.output.dense(context))
        update = self.output["dense"](functional.gelu(self.intermediate["dense"](tokens)))
        output: Tensor = self.output["LayerNorm"](tokens + update)
        return output


class RobertaBackbone(TextBackbone):
    """It pools by the mean."""

    def __init__(self, directory: Path, context_length: int, dtype: torch.dtype) -> None:
        config = _read_config(directory)
        width = config["hidden_size"]
        table_sizes = {"word": "vocab_size", "position": "max_position_embeddings", "token_type": "type_vocab_size"}
        with omit_weights():
            embeddings: dict[str, nn.Module] = {
                f"{name}_embeddings": nn.Embedding(config[key], width) for name, key in table_sizes.items()
            }
            embeddings["LayerNorm"] = nn.LayerNorm(width, config["layer_norm_eps"])
            layers = nn.ModuleList(RobertaLayer(config) for _ in range(config["num_hidden_layers"]))
        model = nn.ModuleDict({"embeddings": nn.ModuleDict(embeddings), "encoder": nn.ModuleDict({"layer": layers})})
        for name, part in model.items():  # each has its own memory map, so that the layers' can be released
            assign_weights(part, directory / WEIGHTS_FILE_NAME, dtype, f"{name}.")
        wrapper = nn.ModuleDict({"transformer": model})
        # The same vocabulary takes four times as long to load from tokenizer.json.
        tokenizer = SentencePieceProcessor(str(directory / TOKENIZER_FILE_NAME))
        super().__init__(wrapper, tokenizer, (width, width), context_length, config["pad_token_id"])

    def count_tokens(self, text: str) -> int:
        return len(self._encode_text(text))

    def get_layers(self) -> nn.ModuleList:
        layers: nn.ModuleList = self.model.transformer.encoder.layer
        return layers

    def tokenize_texts(self, texts: Sequence[str], max_tokens: int) -> list[Tensor]:
        rows = (self._encode_text(text)[: max_tokens - 2] for text in texts)
        return [torch.tensor([START_TOKEN_ID, *ids, END_TOKEN_ID]) for ids in rows]

    def embed_tokens(self, token_ids: Tensor) -> Tensor:
        tables = self.model.transformer.embeddings
        positions = torch.arange(token_ids.shape[1], device=token_ids.device) + self.pad_token_id + 1
        hidden = tables.word_embeddings(token_ids) + tables.token_type_embeddings.weight[0]
        output: Tensor = tables.LayerNorm(hidden + tables.position_embeddings(positions))
        return output

    def run_layers(self, layers: nn.ModuleList, hidden: Tensor, mask: Tensor) -> Tensor:
        packing = Packing(mask, mask.flatten().nonzero()[:, 0], mask.flatten().cumsum(0) - 1)
        tokens = hidden.flatten(0, 1).index_select(0, packing.token_indices)
        for layer in layers:
            tokens = layer(tokens, packing)
        return tokens.index_select(0, packing.row_indices).view(hidden.shape)

    def pool_tokens(self, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return compute_masked_mean(hidden, mask), hidden

    def _encode_text(self, text: str) -> list[int]:
        """It cleans the text as open_clip does. The model's ids exceed SentencePiece's by 1, in which 0 is unknown."""
        piece_ids = self.tokenizer.encode(" ".join(html.unescape(html.unescape(ftfy.fix_text(text))).split()))
        return [piece_id + 1 if piece_id else UNKNOWN_TOKEN_ID for piece_id in piece_ids]


def is_roberta_model(directory: Path) -> bool:
    file_names = "config.json", WEIGHTS_FILE_NAME, TOKENIZER_FILE_NAME
    has_files = all((directory / name).is_file() for name in file_names)
    return has_files and SUPPORTED_CONFIG.items() <= _read_config(directory).items()


def _read_config(directory: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((directory / "config.json").read_bytes())
    return config
