"""Low-rank adaptation (LoRA) of linear layers, which keeps a trained model's file small."""

import torch
from torch import Tensor, nn


class LoraLinear(nn.Module):
    """A frozen linear layer plus a trainable low-rank update that is initialized to zero."""

    def __init__(self, base_layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base_layer = base_layer
        self.lora_a = nn.Linear(base_layer.in_features, rank, bias=False)
        self.lora_b = nn.Linear(rank, base_layer.out_features, bias=False)
        nn.init.zeros_(self.lora_b.weight)

    # Some encoders read a linear layer's parameters directly, as open_clip does to find its dtype.
    @property
    def weight(self) -> Tensor:
        return self.base_layer.weight + self.lora_b.weight @ self.lora_a.weight

    @property
    def bias(self) -> Tensor | None:
        return self.base_layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        base = self.base_layer(inputs)
        return torch.addmm(base.flatten(0, -2), self.lora_a(inputs).flatten(0, -2), self.lora_b.weight.T).view_as(base)


def merge_lora_updates(model: nn.Module) -> None:
    """Merge each update into its base layer for inference, except in 16 bits, where rounding would lose it."""
    for name, module in list(model.named_modules()):
        if isinstance(module, LoraLinear) and module.base_layer.weight.dtype == torch.float32:
            module.base_layer.weight.data = module.weight.data
            model.set_submodule(name, module.base_layer)


def make_tunable(layer: nn.Module, rank: int) -> None:
    """Add a LoRA update to each linear layer in `layer`, or unfreeze all of it if `rank` is 0."""
    if rank == 0:
        layer.float().requires_grad_(True)
        return
    for name, module in list(layer.named_modules()):
        if isinstance(module, nn.Linear):
            layer.set_submodule(name, LoraLinear(module, rank))
