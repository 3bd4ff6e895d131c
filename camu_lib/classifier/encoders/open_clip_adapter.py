"""Every use of open_clip's private API: names that the package does not export, and the structure of its encoders.

It builds one encoder at a time, so that the other never takes memory.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import open_clip
import torch
from open_clip.hf_model import HFTextEncoder
from open_clip.model import _build_text_tower, _build_vision_tower
from open_clip.tokenizer import DEFAULT_CONTEXT_LENGTH, HFTokenizer
from open_clip.transform import PreprocessCfg, image_transform_v2
from PIL.Image import Image
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from camu_lib.classifier.encoders.clip_checkpoints import CONFIG_FILE_NAME, ClipCheckpoint
from camu_lib.classifier.encoders.text_backbone import TextBackbone
from camu_lib.execution.model_loading import assign_weights
from camu_lib.execution.transformers_loading import load_pretrained
from camu_lib.types import CamuError


class HuggingFaceBackbone(TextBackbone):
    """A BERT-style encoder, standalone or from a CLIP model."""

    def __init__(self, model: HFTextEncoder, tokenizer: Any, device: torch.device) -> None:
        dimensions = model.output_dim, model.config.hidden_size
        super().__init__(model, tokenizer, dimensions, tokenizer.context_length, tokenizer.pad_token_id)
        if device.type == "cpu":
            model.transformer.set_attn_implementation("eager")  # fused attention has a slower backward pass on a CPU

    def get_layers(self) -> nn.ModuleList:
        layers: nn.ModuleList = self.model.transformer.encoder.layer
        return layers

    def tokenize_texts(self, texts: Sequence[str], max_tokens: int) -> list[Tensor]:
        return list(self.tokenizer(list(texts), context_length=max_tokens, pad=False))

    def embed_tokens(self, token_ids: Tensor) -> Tensor:
        hidden: Tensor = self.model.transformer.embeddings(input_ids=token_ids)
        return hidden

    def run_layers(self, layers: nn.ModuleList, hidden: Tensor, mask: Tensor) -> Tensor:
        attention_bias = torch.zeros_like(mask, dtype=hidden.dtype).masked_fill(~mask, -torch.inf)[:, None, None]
        for layer in layers:
            hidden = layer(hidden, attention_bias)
        return hidden

    def pool_tokens(self, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        pooled = self.model.pooler(SimpleNamespace(last_hidden_state=hidden.float()), mask)
        return self.model.proj(pooled), hidden


class NativeBackbone(TextBackbone):
    """open_clip's own transformer: causal as in CLIP, or bidirectional over the padded sequence as in SigLIP."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        if (model.pool_type, model.attn_mask is not None) not in {("argmax", True), ("last", False)}:
            raise CamuError(f"a text encoder with pool_type={model.pool_type!r} is unsupported; set model.text_encoder")
        super().__init__(model, tokenizer, (model.output_dim, model.width), tokenizer.context_length, pad_token_id=0)

    def get_layers(self) -> nn.ModuleList:
        layers: nn.ModuleList = self.model.transformer.resblocks
        return layers

    def tokenize_texts(self, texts: Sequence[str], max_tokens: int) -> list[Tensor]:
        """It truncates at the context length, not at `max_tokens`, because SigLIP attends to its padding."""
        rows = self.tokenizer(list(texts))
        # A causal encoder's output does not depend on what follows the end token, so its padding is dropped.
        return [row[: row.argmax() + 1] if self.model.pool_type == "argmax" else row for row in rows]

    def embed_tokens(self, token_ids: Tensor) -> Tensor:
        hidden: Tensor = self.model.token_embedding(token_ids) + self.model.positional_embedding[: token_ids.shape[1]]
        return hidden

    def run_layers(self, layers: nn.ModuleList, hidden: Tensor, mask: Tensor) -> Tensor:
        causal_mask, length = self.model.attn_mask, hidden.shape[1]
        for layer in layers:
            hidden = layer(hidden, attn_mask=None if causal_mask is None else causal_mask[:length, :length])
        return hidden

    def pool_tokens(self, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.model.ln_final(hidden)
        last_tokens = hidden[torch.arange(len(hidden)), mask.sum(1) - 1]
        projection = self.model.text_projection
        if projection is None:
            return last_tokens, hidden
        return (projection(last_tokens) if isinstance(projection, nn.Linear) else last_tokens @ projection), hidden


def load_clip_backbone(checkpoint: ClipCheckpoint, device: torch.device, dtype: torch.dtype) -> TextBackbone:
    """`device` selects the attention implementation. The weights are loaded on the CPU."""
    config = checkpoint.model_config["text_cfg"] | {"hf_model_pretrained": False}  # prevents a download
    model = _load_encoder(checkpoint, _build_text_tower, config, "text.", dtype)
    directory = checkpoint.locate_tokenizer()
    if (directory / CONFIG_FILE_NAME).is_file():
        tokenizer = open_clip.get_tokenizer(f"local-dir:{directory}")
    else:
        tokenizer = load_hugging_face_tokenizer(str(directory))
    if isinstance(model, HFTextEncoder):
        return HuggingFaceBackbone(model, tokenizer, device)
    return NativeBackbone(model, tokenizer)


def load_standalone_backbone(
    directory: Path, context_length: int, device: torch.device, dtype: torch.dtype
) -> TextBackbone:
    """Load a transformers encoder, with mean pooling."""
    config = AutoConfig.from_pretrained(directory)
    with torch.device("meta"):  # open_clip's own loading would not report a missing weight
        model = HFTextEncoder(str(directory), config.hidden_size, config, pooler_type="mean_pooler")
    model.transformer = load_pretrained(AutoModel, directory, dtype).requires_grad_(False)
    return HuggingFaceBackbone(model, load_hugging_face_tokenizer(str(directory), context_length), device)


@lru_cache(maxsize=2)  # loading takes longer than the weights do, and a champion and its challenger usually share one
def load_hugging_face_tokenizer(directory: str, context_length: int = DEFAULT_CONTEXT_LENGTH) -> Any:
    return HFTokenizer(directory, context_length=context_length)


class OpenClipImageEncoder(nn.Module):
    def __init__(self, checkpoint: ClipCheckpoint, dtype: torch.dtype) -> None:
        super().__init__()
        config = checkpoint.model_config["vision_cfg"] | {"timm_model_pretrained": False}  # prevents a download
        self.model: Any = _load_encoder(checkpoint, _build_vision_tower, config, "visual.", dtype)
        preprocess_config = PreprocessCfg(**{"size": self.model.image_size, **checkpoint.preprocess_config})
        self.transform_image: Callable[[Image], Tensor] = image_transform_v2(preprocess_config, is_train=False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pooled vectors, and the patches as (images, width, rows, columns)."""
        outputs = self.model.forward_intermediates(pixels, indices=1, normalize_intermediates=True)
        return outputs["image_features"], outputs["image_intermediates"][0]


def _load_encoder(
    checkpoint: ClipCheckpoint,
    build_encoder: Callable[..., nn.Module],
    config: Mapping[str, Any],
    prefix: str,
    dtype: torch.dtype,
) -> nn.Module:
    model_config = checkpoint.model_config
    arguments = model_config["embed_dim"], config, model_config.get("quick_gelu", False)
    with torch.device("meta"):  # which skips the random initialization
        encoder = build_encoder(*arguments)
    has_computed_buffers = dict(encoder.named_buffers()).keys() - encoder.state_dict().keys()
    encoder = build_encoder(*arguments) if has_computed_buffers else encoder
    assign_weights(encoder, checkpoint.weights_path, dtype, prefix)
    return encoder
