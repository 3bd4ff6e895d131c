"""The classification stage."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from camu_lib.config.sections import ComputeSettings
from camu_lib.execution.stage import Model, Stage, WeightsNeededError
from camu_lib.store.manifest import Manifest
from camu_lib.types import Candidate, Evidence


class ClassifierInput(NamedTuple):
    evidence: Evidence
    image_states: bytes | None = None  # None if the model or the input has no image


class ClassifierOutput(NamedTuple):
    score: float
    candidates: tuple[Candidate, ...]  # with their weights
    image_score: float | None = None
    image_signal: str | None = None
    image_score_bound: float | None = None  # set if the image states are an estimate


@dataclass(frozen=True)
class ClassifierStage(Stage[ClassifierInput, ClassifierOutput]):
    """It has no cache, because its outputs are stored as scores."""

    stage_type = "classify"
    batch_size = 256

    manifest: Manifest
    compute: ComputeSettings
    serialized_weights: bytes | None = field(compare=False, repr=False)

    def load_model(self) -> Model[ClassifierInput, ClassifierOutput]:
        if self.serialized_weights is None:
            raise WeightsNeededError
        from camu_lib.classifier.inference import Classifier

        return Classifier(self.manifest, self.compute, self.serialized_weights)

    def strip_weights(self) -> Self:
        return replace(self, serialized_weights=None)
