"""Small stages that exercise the executors. Workers import this module by name."""

import ctypes
import os
import signal
import uuid
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from camu_lib.execution.stage import Metered, Stage, WeightsNeededError
from camu_lib.extractors.ocr.extractor import OcrExtractor
from camu_lib.media.decode import Meme
from camu_lib.types import CamuError, OcrResult, Rejection


class Reciprocal(NamedTuple):
    value: float
    batch_size: int
    load_id: str


@dataclass(frozen=True)
class ReciprocalStage(Stage[int, Reciprocal]):
    """Raises on 0, rejects a negative input, and runs out of memory on a batch above `memory_limit`."""

    stage_type = "reciprocal"
    batch_size = 8

    memory_limit: int = 8
    instance_id: str = field(default_factory=lambda: uuid.uuid4().hex)  # forces a reload in each test
    numerator: int | None = field(default=1, compare=False)  # plays the part of the weights

    def strip_weights(self):
        return replace(self, numerator=None)

    def load_model(self):
        if self.numerator is None:
            raise WeightsNeededError
        load_id = uuid.uuid4().hex

        def compute_reciprocals(numbers):
            if len(numbers) > self.memory_limit:
                raise MemoryError
            for number in numbers:
                output = Reciprocal(self.numerator / number, len(numbers), load_id)
                yield Rejection("negative", str(number)) if number < 0 else Metered(output, {"divisions": 1})

        return compute_reciprocals


@dataclass(frozen=True)
class ImageSizeStage(Stage[Meme, tuple[int, int]]):
    stage_type = "image_size"
    resource = "cpu"
    cache = "evidence"

    def load_model(self):
        return lambda memes: [meme.image.size for meme in memes]


def inject_fault(fault):
    match fault:
        case "crash":
            ctypes.string_at(0)
        case "exit":
            os._exit(9)
        case "hang":
            ctypes.PyDLL(None).sleep(600)  # holds the GIL
        case "exception":
            raise ValueError("injected")
        case "fatal":
            raise CamuError("no input can succeed")
    return fault


@dataclass(frozen=True)
class FaultStage(Stage[str, str]):
    """Each input names a fault for `inject_fault`."""

    stage_type = "fault"

    load_fault: str = "none"

    def load_model(self):
        inject_fault(self.load_fault)
        return lambda faults: [inject_fault(fault) for fault in faults]


@dataclass(frozen=True)
class FaultyOcrExtractor(OcrExtractor):
    """A red image crashes the worker, and a blue one hangs it."""

    def load_model(self):
        def extract_text(meme):
            inject_fault({(255, 0, 0): "crash", (0, 0, 255): "hang"}.get(meme.image.getpixel((0, 0))))
            return OcrResult("good morning")

        return lambda memes: list(map(extract_text, memes))


def crash_process(*_):
    os.kill(os.getpid(), signal.SIGKILL)
