"""Rewrites the large matrix products of an ONNX graph in int8, which needs no calibration data."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.helper import make_node

MIN_CHANNEL_COUNT = 96  # below it, quantizing the activations costs more than it saves
MAX_CHANNEL_RATIO = 2  # a squeeze-and-excitation layer has more, and runs on one pixel
MIN_CLASS_COUNT = 1000
MAX_WEIGHT = 63  # without VNNI, the sum of two products saturates at 16 bits
CONTRIB_DOMAIN = "com.microsoft"


def quantize_graph(model: onnx.ModelProto) -> None:
    """Quantize the pointwise convolutions and the output layer. Each call of the network scales its own activations."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    nodes = _remove_identities(graph)
    consumers = {name: node for node in nodes for name in node.input}
    new_nodes, replaced_outputs = [], set()
    for node in nodes:
        successor = consumers.get(node.output[0])
        has_bias = successor is not None and successor.op_type == "Add" and successor.input[1] in constants
        if successor and has_bias and _is_large_product(node, constants):
            weight, bias = (onnx.numpy_helper.to_array(constants[item.input[1]]) for item in (node, successor))
            new_nodes += _build_int8_nodes(graph, node.input[0], successor.output[0], weight, bias)
            replaced_outputs.add(successor.output[0])
        elif node.output[0] not in replaced_outputs:
            new_nodes.append(node)
    del graph.node[:]
    graph.node.extend(new_nodes)
    model.opset_import.append(onnx.helper.make_opsetid(CONTRIB_DOMAIN, 1))


def _remove_identities(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    aliases: dict[str, str] = {}
    nodes = []
    for node in graph.node:
        node.input[:] = [aliases.get(name, name) for name in node.input]
        if node.op_type == "Identity" and node.output[0] != graph.output[0].name:
            aliases[node.output[0]] = node.input[0]
        else:
            nodes.append(node)
    return nodes


def _is_large_product(node: onnx.NodeProto, constants: dict[str, onnx.TensorProto]) -> bool:
    if node.op_type not in ("Conv", "MatMul") or node.input[1] not in constants:
        return False
    shape: list[int] = list(constants[node.input[1]].dims)
    if node.op_type == "MatMul":
        return shape[1] >= MIN_CLASS_COUNT
    narrow, wide = sorted(shape[:2])
    return shape[2:] == [1, 1] and narrow >= MIN_CHANNEL_COUNT and wide <= MAX_CHANNEL_RATIO * narrow


def _build_int8_nodes(
    graph: onnx.GraphProto, source: str, target: str, weight: NDArray[np.float32], bias: NDArray[np.float32]
) -> list[onnx.NodeProto]:
    """A convolution runs with its channels last. ONNX Runtime cancels the transpositions between two of them."""
    matrix = weight[..., 0, 0].T if weight.ndim == 4 else weight
    scales = np.abs(matrix).max(0).clip(1e-12) / MAX_WEIGHT
    tensors: dict[str, NDArray[np.generic]] = {
        "weight": (matrix / scales).round().astype(np.int8),
        "scales": scales,
        "bias": bias.ravel(),
    }
    graph.initializer.extend(onnx.numpy_helper.from_array(value, f"{target}.{key}") for key, value in tensors.items())
    parameters = [f"{target}.weight", f"{target}.scales", "", f"{target}.bias"]
    if weight.ndim == 2:
        return [make_node("DynamicQuantizeMatMul", [source, *parameters], [target], domain=CONTRIB_DOMAIN)]
    inputs, outputs = f"{target}.inputs", f"{target}.outputs"
    return [
        make_node("Transpose", [source], [inputs], perm=[0, 2, 3, 1]),
        make_node("DynamicQuantizeMatMul", [inputs, *parameters], [outputs], domain=CONTRIB_DOMAIN),
        make_node("Transpose", [outputs], [target], perm=[0, 3, 1, 2]),
    ]
