"""The default image encoder, SigLIP's vision transformer, with the parameter names of timm.

Importing timm would take longer than the rest of a check.
"""

import re
from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from camu_lib.classifier.encoders.clip_checkpoints import ClipCheckpoint
from camu_lib.execution.model_loading import assign_weights, omit_weights
from camu_lib.execution.quantization import Int8Linear, replace_linear_layers

MODEL_NAME_PATTERN = re.compile(r"vit_base_patch16_siglip_\d+")
PREPROCESS_CONFIG = {"mean": [0.5] * 3, "std": [0.5] * 3, "interpolation": "bicubic", "resize_mode": "squash"}
WIDTH, BLOCK_COUNT, HEAD_COUNT, PATCH_SIZE, NORM_EPSILON = 768, 12, 12, 16, 1e-6
FLOAT_BLOCK_COUNT = 3  # the first blocks cause two thirds of the quantization error


class FeedForward(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, tokens: Tensor) -> Any:
        return self.fc2(functional.gelu(self.fc1(tokens)))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, NORM_EPSILON), nn.LayerNorm(WIDTH, NORM_EPSILON)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(WIDTH, 3 * WIDTH), "proj": nn.Linear(WIDTH, WIDTH)})
        self.mlp = FeedForward()

    def forward(self, tokens: Tensor) -> Any:
        tokens = tokens + self.attn["proj"](_apply_attention(*self.attn["qkv"](self.norm1(tokens)).chunk(3, -1)))
        return tokens + self.mlp(self.norm2(tokens))


class AttentionPooling(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.latent = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.q, self.kv, self.proj = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.norm, self.mlp = nn.LayerNorm(WIDTH, NORM_EPSILON), FeedForward()

    def forward(self, tokens: Tensor) -> Any:
        query = self.q(self.latent).expand(len(tokens), -1, -1)
        pooled = self.proj(_apply_attention(query, *self.kv(tokens).chunk(2, -1)))[:, 0]
        return pooled + self.mlp(self.norm(pooled))


class SiglipEncoder(nn.Module):
    def __init__(self, checkpoint: ClipCheckpoint, dtype: torch.dtype) -> None:
        super().__init__()
        self.grid: int = checkpoint.model_config["vision_cfg"]["image_size"] // PATCH_SIZE
        with omit_weights():
            self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, WIDTH, PATCH_SIZE, PATCH_SIZE)})
            self.pos_embed = nn.Parameter(torch.empty(1, self.grid**2, WIDTH))
            self.blocks = nn.Sequential(*(Block() for _ in range(BLOCK_COUNT)))
            self.norm, self.attn_pool = nn.LayerNorm(WIDTH, NORM_EPSILON), AttentionPooling()
        assign_weights(self, checkpoint.weights_path, dtype, "visual.trunk.")

    def create_int8_copy(self) -> Self:
        """It shares the weights that it does not quantize."""
        copy = deepcopy(self, {id(weight): weight for weight in self.parameters()})
        replace_linear_layers(copy.blocks[FLOAT_BLOCK_COUNT:], Int8Linear)
        return copy

    def transform_image(self, image: Image.Image) -> Tensor:
        pixels = np.array(image.resize((self.grid * PATCH_SIZE,) * 2, Image.Resampling.BICUBIC))
        return torch.from_numpy(pixels).permute(2, 0, 1) / 127.5 - 1

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pooled vectors, and the patches as (images, width, rows, columns)."""
        tokens = self.norm(self.blocks((self.patch_embed["proj"](pixels).flatten(2).mT + self.pos_embed).contiguous()))
        return self.attn_pool(tokens), tokens.mT.unflatten(2, (self.grid, -1))


def is_siglip_model(checkpoint: ClipCheckpoint) -> bool:
    config = checkpoint.model_config["vision_cfg"]
    has_architecture = bool(MODEL_NAME_PATTERN.fullmatch(config.get("timm_model_name") or ""))
    has_pooling = (config.get("timm_pool"), config.get("timm_proj")) == ("map", "none")
    return has_architecture and has_pooling and checkpoint.preprocess_config == PREPROCESS_CONFIG


def _apply_attention(*query_key_value: Tensor) -> Tensor:
    query, key, value = (item.unflatten(2, (HEAD_COUNT, -1)).transpose(1, 2) for item in query_key_value)
    return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
