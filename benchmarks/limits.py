"""Compares each stage's arithmetic rate with that of a matrix product: `uv run python -m benchmarks.limits DATA`."""

import json
import math
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import onnx
import onnxruntime
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.real_uploads import list_stream
from benchmarks.tables import print_row
from camu_lib.config.settings import load_settings
from camu_lib.execution.quantization import Int8Linear, PackedLinear
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.extractors.ocr.engine import OcrEngine
from camu_lib.extractors.ocr.network import FLOAT_CPU_BACKEND, CpuNetwork
from camu_lib.judging.cascade import Cascade
from camu_lib.media.decode import Meme
from camu_lib.utils.files import STARTER_DIRECTORY

MEME_COUNT, MATMUL_ROW_COUNT = 16, 784


@torch.no_grad()
def measure_matmul_rate(layer: torch.nn.Module, dtype: torch.dtype = torch.float32) -> float:
    """Return operations per second."""
    inputs, durations = torch.randn(MATMUL_ROW_COUNT, 768, dtype=dtype), []
    for _ in range(100):
        start = time.perf_counter()
        layer(inputs)
        durations.append(time.perf_counter() - start)
    return 2 * MATMUL_ROW_COUNT * 768 * 3072 / min(durations)


class ProfilingNetwork(CpuNetwork):
    def __init__(self, model: onnx.ModelProto, profile_directory: str) -> None:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, f"{profile_directory}/{id(self)}"
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it would pad channels
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)


def count_ocr_operations(memes: list[Meme], profile_directory: str) -> int:
    """Count those of its convolutions and matrix products, from the shapes in ONNX Runtime's profile."""
    with patch(
        "camu_lib.extractors.ocr.network.CpuNetwork", partial(ProfilingNetwork, profile_directory=profile_directory)
    ):
        engine, operation_count = OcrEngine(backend=FLOAT_CPU_BACKEND), 0
    engine(memes)
    for session in (engine.reader.detector.network.session, engine.reader.recognizer.network.session):
        for node in (event["args"] for event in json.loads(Path(session.end_profiling()).read_text())):
            if node.get("op_name") in ("Conv", "MatMul"):
                input_shapes = [shape["float"] for shape in node["input_type_shape"]]
                [output_shape] = (shape["float"] for shape in node["output_type_shape"])
                inner_size = math.prod(input_shapes[1][1:]) if node["op_name"] == "Conv" else input_shapes[0][-1]
                operation_count += 2 * math.prod(output_shape) * inner_size
    return operation_count


class ProfilingRunner(StageRunner):
    def run_stage(self, stage, inputs):
        one_thread = patch("camu_lib.execution.data_parallel.get_thread_count", lambda: 1)  # the profiler sees no other
        with one_thread, sdpa_kernel(SDPBackend.MATH), torch.profiler.profile(with_flops=True) as profile:
            results = super().run_stage(stage, inputs)
        self.metrics.add_count(f"{stage.name} operations", sum(event.flops or 0 for event in profile.events()))
        return results


def run_stages(runner: StageRunner, paths: list[Path]) -> None:
    cascade = Cascade(runner, STARTER_DIRECTORY, "full")
    cascade.load_models()  # which also performs operations
    runner.metrics.counts.clear()
    runner.metrics.seconds.clear()
    cascade.classify_memes([Meme(path.read_bytes()) for path in paths])


def main(data_directory: Path) -> None:
    layer = torch.nn.Linear(768, 3072)
    rates = {"float32": measure_matmul_rate(layer), "int8": measure_matmul_rate(Int8Linear(layer))}
    if torch.cpu.get_capabilities().get("avx512_bf16"):
        rates["bfloat16"] = measure_matmul_rate(PackedLinear(layer.bfloat16()), torch.bfloat16)
    print_row("A matrix product, in G per second", *(f"{rate / 1e9:.0f} in {name}" for name, rate in rates.items()))
    paths = list_stream(data_directory, "evaluation")[:MEME_COUNT]
    run_stages(timed_runner := StageRunner(load_settings()), paths)
    run_stages(runner := ProfilingRunner(load_settings(compute={"precision": "float32"})), paths)
    counts = runner.metrics.counts
    with TemporaryDirectory() as directory:
        counts["ocr operations"] = count_ocr_operations([Meme(path.read_bytes()) for path in paths], directory)
    for name in ("ocr", "picture_tower", "classify", "detect", "caption"):
        operation_count = counts[f"{name} operations"]
        rate = operation_count / timed_runner.metrics.seconds[name]
        shares = (f"{rate / limit:.0%} of {precision}" for precision, limit in rates.items())
        print_row(name, f"{operation_count / counts[name] / 1e9:.1f} G per meme", *shares)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
