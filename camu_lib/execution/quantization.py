"""Linear layers for inference on a CPU, in int8 or bfloat16, on the kernels of oneDNN that PyTorch includes."""

import torch
from torch import Tensor, nn

INPUT_ZERO_POINT = 128  # inputs are quantized to uint8
# Without VNNI, the sum of two products saturates at 16 bits, so weights have one bit less.
MAX_WEIGHT = 127 if torch.cpu.get_capabilities().get("avx512_vnni") else 63


class Int8Linear(nn.Module):
    """Quantizes each token with its own scale, so that no output depends on the rest of the batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach().float()
        self.weight_scales = _compute_row_scales(weight, MAX_WEIGHT)[:, 0]
        quantized_weight = (weight / self.weight_scales[:, None]).round_().to(torch.int8)
        self.packed_weight = torch.ops.onednn.qlinear_prepack(quantized_weight, None)
        self.weight_zero_points = torch.zeros(len(weight), dtype=torch.int64)
        self.bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach().float().clone()
        self.rounding_offset = torch.tensor(INPUT_ZERO_POINT + 0.5)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        scales = _compute_row_scales(rows, 127)
        quantized_rows = torch.addcdiv(self.rounding_offset, rows, scales).to(torch.uint8)
        weight = self.packed_weight, self.weight_scales, self.weight_zero_points
        product = torch.ops.onednn.qlinear_pointwise(
            quantized_rows, 1.0, INPUT_ZERO_POINT, *weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, product, scales, out=product).view(*inputs.shape[:-1], -1)


class PackedLinear(nn.Module):
    """In bfloat16, nn.Linear converts its weight to the kernel's layout on every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed_weight, self.bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach()), linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.packed_weight, self.bias, "none", [], "")
        return outputs


def _compute_row_scales(rows: Tensor, max_level: int) -> Tensor:
    return torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_min_(1e-12).div_(max_level)


def replace_linear_layers(model: nn.Module, layer_class: type[Int8Linear | PackedLinear]) -> None:
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Linear):
            model.set_submodule(name, layer_class(module))
