"""Runs an OCR network on a GPU, in batches that combine the requests of several threads."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from camu_lib.extractors.ocr.geometry import Pixels
from camu_lib.extractors.ocr.recognizer import NOMINAL_SHAPE, REDUCED_SHAPE
from camu_lib.extractors.ocr.torch_graph import TorchGraph

SIZE_STEP = 128  # pixels; cuDNN plans each new shape, which takes longer than the network
MAX_BATCH_PIXELS = 2**21  # the recognizer's probabilities then take 0.9 GB


class Request(NamedTuple):
    pixels: Pixels
    result: Future[NDArray[np.float32]]


class BatchingNetwork:
    """The thread that holds the device also serves the requests that arrived while it waited."""

    def __init__(self, graph: onnx.GraphProto, device: str) -> None:
        self.device = torch.device(device)
        self._graph = TorchGraph(graph, self.device)
        self._pending: dict[tuple[int, int], list[Request]] = defaultdict(list)  # by padded size
        self._queue_lock, self._device_lock = threading.Lock(), threading.Lock()

    def run_network(self, images: Sequence[Pixels]) -> list[NDArray[np.float32]]:
        """Each output covers its padded image."""
        requests = [Request(pixels, Future()) for pixels in images]
        with self._queue_lock:
            for request in requests:
                height, width = request.pixels.shape[:2]
                is_line = height in (NOMINAL_SHAPE.height, REDUCED_SHAPE.height)
                size = height + (0 if is_line else -height % SIZE_STEP), width + -width % SIZE_STEP
                self._pending[size].append(request)
        with self._device_lock:
            with self._queue_lock:
                pending, self._pending = self._pending, defaultdict(list)
            for size, group in pending.items():
                batch_size = max(1, MAX_BATCH_PIXELS // (size[0] * size[1]))
                for start in range(0, len(group), batch_size):
                    self._run_batch(size, group[start : start + batch_size])
        return [request.result.result() for request in requests]

    def _run_batch(self, size: tuple[int, int], requests: list[Request]) -> None:
        batch = np.full((1 << (len(requests) - 1).bit_length(), *size, 3), 128, np.uint8)
        for row, (pixels, _) in zip(batch, requests, strict=False):
            row[: pixels.shape[0], : pixels.shape[1]] = pixels
        try:
            inputs = torch.from_numpy(batch).to(self.device).permute(0, 3, 1, 2) / 127.5 - 1
            outputs = self._graph(inputs).cpu().numpy()
        except Exception as error:
            for request in requests:
                request.result.set_exception(error)
        else:
            for request, output in zip(requests, outputs, strict=False):
                request.result.set_result(output)
