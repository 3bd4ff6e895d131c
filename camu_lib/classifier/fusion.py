"""The fusion head: cross-attention between image patches and text tokens, followed by an MLP."""

import torch
from torch import Tensor, nn

from camu_lib.classifier.states import compute_masked_mean

ATTENTION_HEAD_COUNT = 8


class FusionHead(nn.Module):
    """Its logit is initialized to zero, so a model that has no fusion head can initialize a model that has one."""

    def __init__(self, image_dimensions: tuple[int, int], text_dimensions: tuple[int, int], width: int) -> None:
        """Each pair holds the dimensions of the pooled vector, then of one patch or token."""
        super().__init__()
        self.patch_projection = _build_projection(image_dimensions[1], width)
        self.token_projection = _build_projection(text_dimensions[1], width)
        # The encoders need not share an embedding space, which the element-wise product and contrastive loss require.
        self.image_projection = _build_projection(image_dimensions[0], width)
        self.text_projection = _build_projection(text_dimensions[0], width)
        self.image_to_text_attention = nn.MultiheadAttention(width, ATTENTION_HEAD_COUNT, batch_first=True)
        self.text_to_image_attention = nn.MultiheadAttention(width, ATTENTION_HEAD_COUNT, batch_first=True)
        layers = [
            layer
            for input_size in (3 * width, width, width)
            for layer in (nn.Dropout(0.2), nn.Linear(input_size, width), nn.LayerNorm(width), nn.ReLU())
        ]
        self.mlp = nn.Sequential(*layers)
        self.output_layer = nn.Linear(width, 1, bias=False)
        nn.init.zeros_(self.output_layer.weight)

    def apply_cross_attention(self, patches: Tensor, tokens: Tensor, mask: Tensor) -> Tensor:
        """Return one vector for each pair of an image and a candidate."""
        image, text = self.patch_projection(patches), self.token_projection(tokens)
        text_context = self.image_to_text_attention(image, text, text, key_padding_mask=~mask, need_weights=False)[0]
        image_context = self.text_to_image_attention(text, image, image, need_weights=False)[0]
        return torch.cat([(image + text_context).mean(1), compute_masked_mean(text + image_context, mask)], -1)

    def forward(self, attended: Tensor, image_embeddings: Tensor, text_embeddings: Tensor) -> Tensor:
        logits: Tensor = self.output_layer(self.mlp(torch.cat([attended, image_embeddings * text_embeddings], -1)))
        return logits[:, 0]


def _build_projection(input_size: int, output_size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(input_size, output_size, bias=False), nn.LayerNorm(output_size))
