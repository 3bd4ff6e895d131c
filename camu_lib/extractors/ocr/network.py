"""Loads one of OCR's ONNX networks, for the CPU or for a GPU."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import InferenceSession, SessionOptions

from camu_lib.config.sections import ComputeSettings
from camu_lib.extractors.ocr.geometry import Pixels
from camu_lib.extractors.ocr.graph_quantization import quantize_graph

MIN_WEIGHT_MAGNITUDE = 1e-15


class Backend(NamedTuple):
    device: str
    use_int8: bool = False


FLOAT_CPU_BACKEND, INT8_CPU_BACKEND = Backend("cpu"), Backend("cpu", use_int8=True)


class OcrNetwork(Protocol):
    def run_network(self, images: Sequence[Pixels]) -> list[NDArray[np.float32]]:
        """Thread-safe. An output may cover padding below and to the right of its image."""


class CpuNetwork:
    def __init__(self, model: onnx.ModelProto) -> None:
        options = SessionOptions()
        # The models are too small to benefit from several threads, so each thread processes one image.
        options.intra_op_num_threads, options.enable_cpu_mem_arena, options.log_severity_level = 1, False, 4
        options.enable_mem_pattern = False  # its one large block would be mapped, and page-faulted, on every call
        self.session = InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def run_network(self, images: Sequence[Pixels]) -> list[NDArray[np.float32]]:
        name = self.session.get_inputs()[0].name
        inputs = (np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32) / 127.5 - 1 for pixels in images)
        return [self.session.run(None, {name: values})[0][0] for values in inputs]


def select_backend(compute: ComputeSettings) -> Backend:
    """A worker without a GPU does not import PyTorch."""
    has_driver = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))
    if has_driver and compute.device != "cpu" and os.environ.get("CUDA_VISIBLE_DEVICES") != "":
        from camu_lib.execution.devices import resolve_device

        if (device := resolve_device(compute)[0]).type == "cuda":
            return Backend(str(device))
    return INT8_CPU_BACKEND if compute.precision == "auto" else FLOAT_CPU_BACKEND


def load_model(path: Path) -> onnx.ModelProto:
    _flush_denormals(model := onnx.load(path))
    return model


def create_network(model: onnx.ModelProto, backend: Backend) -> OcrNetwork:
    if backend.use_int8:
        quantize_graph(model)
    if backend.device == "cpu":
        return CpuNetwork(model)
    from camu_lib.extractors.ocr.batching_network import BatchingNetwork

    return BatchingNetwork(model.graph, backend.device)


def _flush_denormals(model: onnx.ModelProto) -> None:
    """Set negligible weights to zero.

    One layer's weights produce denormal numbers, whose slow path on Intel CPUs takes most of the detector's time.
    """
    constants = [attribute.t for node in model.graph.node if node.op_type == "Constant" for attribute in node.attribute]
    for tensor in (*model.graph.initializer, *constants):
        if tensor.data_type == onnx.TensorProto.FLOAT:
            weights = onnx.numpy_helper.to_array(tensor)
            flushed_weights = weights * (np.abs(weights) > MIN_WEIGHT_MAGNITUDE)
            tensor.CopyFrom(onnx.numpy_helper.from_array(flushed_weights, tensor.name))
