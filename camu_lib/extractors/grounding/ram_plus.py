"""RAM++ (Huang et al., arXiv 2310.15200) for inference, on timm's Swin. Its dimensions come from the checkpoint."""

import math
import re
from collections.abc import Mapping
from typing import Any

import torch
from timm.models.swin_transformer import SwinTransformer, checkpoint_filter_fn
from torch import Tensor, nn
from torch.nn import functional

HEAD_COUNT = 4
LAYER_NORM_EPSILON = 1e-12
SWIN_STRIDE = 32
SWIN_PREFIX = "visual_encoder."
INITIAL_REWEIGHT_SCALE = math.log(1 / 0.07)
# Applied in order, to map the checkpoint's BERT-style keys to the attributes of TaggingLayer.
KEY_REPLACEMENTS = (
    (r"^(vision_multi|tagging_head)\.encoder\.layer\.", "layers."),  # the authors' loader accepts both prefixes
    (r"crossattention\.self\.", ""),
    (r"crossattention\.output\.dense", "attention_output"),
    (r"crossattention\.output\.LayerNorm", "attention_norm"),
    (r"intermediate\.dense", "mlp_input"),
    (r"output\.dense", "mlp_output"),
    (r"output\.LayerNorm", "mlp_norm"),
)


class TaggingLayer(nn.Module):
    """A decoder layer with cross-attention from tags to image tokens, and no self-attention."""

    def __init__(self, width: int, image_width: int, mlp_width: int) -> None:
        super().__init__()
        self.query, self.attention_output = nn.Linear(width, width), nn.Linear(width, width)
        self.key, self.value = nn.Linear(image_width, width), nn.Linear(image_width, width)
        self.mlp_input, self.mlp_output = nn.Linear(width, mlp_width), nn.Linear(mlp_width, width)
        self.attention_norm = nn.LayerNorm(width, LAYER_NORM_EPSILON)
        self.mlp_norm = nn.LayerNorm(width, LAYER_NORM_EPSILON)

    def forward(self, tag_states: Tensor, image_tokens: Tensor) -> Tensor:
        query, key, value = (
            projection.unflatten(-1, (HEAD_COUNT, -1)).transpose(1, 2)
            for projection in (self.query(tag_states), self.key(image_tokens), self.value(image_tokens))
        )
        context = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tag_states = self.attention_norm(tag_states + self.attention_output(context))
        output: Tensor = self.mlp_norm(tag_states + self.mlp_output(functional.gelu(self.mlp_input(tag_states))))
        return output


class RamPlus(nn.Module):
    def __init__(self, checkpoint: Mapping[str, Tensor], tag_count: int) -> None:
        """Raise RuntimeError if `checkpoint` has a missing or unexpected key."""
        super().__init__()
        swin_weights = {
            key.removeprefix(SWIN_PREFIX): weight for key, weight in checkpoint.items() if key.startswith(SWIN_PREFIX)
        }
        head_weights = {
            _convert_key(key): weight for key, weight in checkpoint.items() if not key.startswith(SWIN_PREFIX)
        }
        # The published checkpoint has an unused `logit_scale` and no `reweight_scale`, which keeps its initial value.
        head_weights.pop("logit_scale", None)
        head_weights.setdefault("reweight_scale", torch.tensor(INITIAL_REWEIGHT_SCALE))
        swin_config = _infer_swin_config(swin_weights)
        self.image_size: int = swin_config["img_size"]
        self.tag_count = tag_count
        self.visual_encoder = SwinTransformer(**swin_config, num_classes=0, weight_init="skip")
        width, image_width = head_weights["wordvec_proj.weight"].shape
        self.image_proj = nn.Linear(self.visual_encoder.num_features, image_width)
        descriptions_per_tag = len(head_weights["label_embed"]) // tag_count
        self.label_embed = nn.Parameter(torch.empty(tag_count * descriptions_per_tag, image_width))
        self.reweight_scale = nn.Parameter(torch.empty(()))
        self.wordvec_proj = nn.Linear(image_width, width)
        mlp_widths = [len(weight) for key, weight in head_weights.items() if key.endswith("mlp_input.bias")]
        self.layers = nn.ModuleList(TaggingLayer(width, image_width, mlp_width) for mlp_width in mlp_widths)
        self.fc = nn.Linear(width, 1)
        timm_weights = checkpoint_filter_fn(swin_weights, self.visual_encoder)
        state_dict = head_weights | {SWIN_PREFIX + key: weight for key, weight in timm_weights.items()}
        self.load_state_dict(state_dict, strict=True, assign=True)
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        """Return a logit for each image and tag."""
        patches = self.visual_encoder.forward_features(pixels).flatten(1, 2)
        image_tokens = self.image_proj(torch.cat([patches.mean(1, keepdim=True), patches], 1))
        # A tag's embedding is the mean of its descriptions' embeddings, weighted by their similarity to the image.
        descriptions = self.label_embed.unflatten(0, (self.tag_count, -1))
        image_embedding = self.reweight_scale.exp() * functional.normalize(image_tokens[:, 0])
        description_weights = torch.einsum("bw,tdw->btd", image_embedding, descriptions).softmax(-1)
        tag_states = self.wordvec_proj(torch.einsum("btd,tdw->btw", description_weights, descriptions)).relu()
        for layer in self.layers:
            tag_states = layer(tag_states, image_tokens)
        logits: Tensor = self.fc(tag_states)
        return logits[..., 0]


def _convert_key(key: str) -> str:
    for pattern, replacement in KEY_REPLACEMENTS:
        key = re.sub(pattern, replacement, key)
    return key


def _infer_swin_config(swin_weights: Mapping[str, Tensor]) -> dict[str, Any]:
    # Each block's position bias table has a row for each offset within a window, and a column for each head.
    tables_by_stage = [
        [weight for key, weight in swin_weights.items() if re.fullmatch(rf"layers\.{stage}\..*_bias_table", key)]
        for stage in range(4)
    ]
    window_size = (math.isqrt(len(tables_by_stage[0][0])) + 1) // 2
    return {
        "img_size": SWIN_STRIDE * window_size,
        "window_size": window_size,
        "embed_dim": len(swin_weights["patch_embed.proj.weight"]),
        "depths": [len(tables) for tables in tables_by_stage],
        "num_heads": [tables[0].shape[1] for tables in tables_by_stage],
    }
