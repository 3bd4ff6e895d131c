"""Replaces a stage's model on a worker with a fixed delay, for `benchmarks.fan_out`."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from camu_lib.classifier.stage import ClassifierOutput, ClassifierStage
from camu_lib.execution.stage import Model, Stage, WeightsNeededError
from camu_lib.types import OCR_CANDIDATE_SOURCE, Candidate, Caption, OcrResult

STUB_OUTPUTS = {
    "ocr": OcrResult("some words", ((0, 0, 1, 1),)),
    "picture_tower": bytes(26_000),  # the size of the default encoder's output
    "detect": (),
    "caption": Caption("stub", "A picture."),
    "classify": ClassifierOutput(0.01, (Candidate(OCR_CANDIDATE_SOURCE, "some words", 1.0),)),
}


@dataclass(frozen=True)
class StubStage(Stage[Any, Any]):
    """It is scheduled, batched and sent its weights in the same way as `original`."""

    original: Stage[Any, Any]
    seconds_per_meme: float
    span_log_path: Path  # each batch appends its process id, start time and end time

    @property
    def name(self) -> str:
        return self.original.name

    @property
    def resource(self):  # type: ignore[override]
        return self.original.resource

    @property
    def batch_size(self):  # type: ignore[override]
        return self.original.batch_size

    def strip_weights(self) -> Self:
        return replace(self, original=self.original.strip_weights())

    def load_model(self) -> Model[Any, Any]:
        if isinstance(self.original, ClassifierStage) and self.original.serialized_weights is None:
            raise WeightsNeededError
        return self._process_batch

    def _process_batch(self, inputs: Sequence[object]) -> list[object]:
        start = time.time()
        time.sleep(self.seconds_per_meme * len(inputs))
        with self.span_log_path.open("a") as span_log:
            span_log.write(json.dumps([os.getpid(), start, time.time()]) + "\n")
        return [STUB_OUTPUTS[self.name]] * len(inputs)
