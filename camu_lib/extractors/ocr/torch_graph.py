"""Evaluates an ONNX graph with PyTorch.

ONNX Runtime's CUDA build replaces its CPU build and needs its own CUDA libraries, while PyTorch is already installed.
"""

from collections.abc import Callable
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.nn import functional


def _pad_input(inputs: Tensor, kernel: list[int], attributes: dict[str, Any], value: float) -> tuple[Tensor, list[int]]:
    """Return the input with any asymmetric padding applied, and the symmetric padding that remains."""
    top, left, bottom, right = attributes.get("pads", [0] * 4)
    if attributes.get("auto_pad") == b"SAME_UPPER":  # with a stride of 1
        (top, bottom), (left, right) = (((size - 1) // 2, size // 2) for size in kernel)
    if (top, left) == (bottom, right):
        return inputs, [top, left]
    return functional.pad(inputs, (left, right, top, bottom), value=value), [0, 0]


def _convolve(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    inputs, padding = _pad_input(inputs, list(weight.shape[2:]), attributes, 0)
    return functional.conv2d(
        inputs, weight, bias, attributes["strides"], padding, attributes["dilations"], attributes["group"]
    )


def _pool_maximum(inputs: Tensor, kernel_shape: list[int], strides: list[int], **attributes: Any) -> Tensor:
    inputs, padding = _pad_input(inputs, kernel_shape, attributes, -torch.inf)
    return functional.max_pool2d(inputs, kernel_shape, strides, padding)


def _slice_tensor(inputs: Tensor, starts: Tensor, ends: Tensor, axes: Tensor, *_: Tensor) -> Tensor:
    slices = [slice(None)] * inputs.ndim
    for axis, start, end in zip(axes.tolist(), starts.tolist(), ends.tolist(), strict=True):
        slices[axis] = slice(start, end)
    return inputs[tuple(slices)]


def _reshape_tensor(inputs: Tensor, shape: Tensor) -> Tensor:
    return inputs.reshape([size or inputs.shape[axis] for axis, size in enumerate(shape.tolist())])


# The operators of opset 11, with the attribute values that the bundled networks use.
OPERATORS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name.lower()) for name in ("Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Erf", "MatMul")},
    "Identity": lambda inputs: inputs,
    "Relu": torch.relu,
    "Sigmoid": torch.sigmoid,
    "HardSigmoid": lambda inputs, alpha=0.2, beta=0.5: (alpha * inputs + beta).clamp(0, 1),
    "Softmax": lambda inputs, axis: inputs.softmax(axis),
    "Conv": _convolve,
    "ConvTranspose": lambda inputs, weight, strides, **_: functional.conv_transpose2d(inputs, weight, stride=strides),
    "BatchNormalization": lambda inputs, scale, bias, mean, variance, epsilon, **_: functional.batch_norm(
        inputs, mean, variance, scale, bias, eps=epsilon
    ),
    "MaxPool": _pool_maximum,
    "AveragePool": lambda inputs, kernel_shape, strides, **_: functional.avg_pool2d(inputs, kernel_shape, strides),
    "GlobalAveragePool": lambda inputs: inputs.mean((2, 3), keepdim=True),
    "ReduceMean": lambda inputs, axes, keepdims=1: inputs.mean(axes, keepdim=bool(keepdims)),
    "TopK": lambda inputs, _, axis: tuple(inputs.max(axis, keepdim=True)),  # type: ignore[dict-item,return-value]
    "Cast": lambda inputs, **_: inputs.float(),
    "Resize": lambda inputs, _, scales, **__: functional.interpolate(inputs, scale_factor=scales.tolist()[2:]),
    "Concat": lambda *tensors, axis: torch.cat(tensors, axis),
    "Transpose": lambda inputs, perm: inputs.permute(perm),
    "Squeeze": lambda inputs, axes: inputs.squeeze(tuple(axes)),
    "Unsqueeze": lambda inputs, axes: inputs.unsqueeze(*axes),
    "Shape": lambda inputs: torch.tensor(inputs.shape),
    "Slice": _slice_tensor,
    "Reshape": _reshape_tensor,
}


class TorchGraph:
    def __init__(self, graph: onnx.GraphProto, device: torch.device) -> None:
        self.input_name, self.output_name = graph.input[0].name, graph.output[0].name
        scale_names = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
        constants = {item.name: torch.tensor(onnx.numpy_helper.to_array(item)) for item in graph.initializer}
        # Shapes and scales stay on the CPU, where reading them does not wait for the device.
        self._constants = {
            name: value.to(device) if value.is_floating_point() and name not in scale_names else value
            for name, value in constants.items()
        }
        self._steps = [
            (
                node,
                OPERATORS[node.op_type],
                {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute},
            )
            for node in graph.node
        ]
        self._last_uses = {name: node for node, _, _ in self._steps for name in node.input}

    @torch.inference_mode()
    def __call__(self, inputs: Tensor) -> Tensor:
        values = self._constants | {self.input_name: inputs}
        for node, operator, attributes in self._steps:
            outputs = operator(*map(values.get, node.input), **attributes)
            values.update(zip(node.output, outputs if isinstance(outputs, tuple) else [outputs], strict=False))
            for name in node.input:
                if self._last_uses[name] is node:
                    values.pop(name, None)
        return values[self.output_name]
