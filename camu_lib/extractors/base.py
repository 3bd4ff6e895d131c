"""The interface of an extractor: a stage whose output is evidence about a meme."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from camu_lib.config.settings import Settings
from camu_lib.execution.stage import Stage
from camu_lib.media.decode import Meme
from camu_lib.types import Depth, Evidence, StageOutput


@dataclass(frozen=True)
class Extractor[InputT, OutputT](Stage[InputT, OutputT]):
    """Its output is cached as JSON, under its stage name. docs/adding-a-stage.md has an example."""

    cache = "evidence"

    depth: Depth = field(default="full", compare=False, kw_only=True)  # the tier of the cascade that runs it

    @property
    def is_required(self) -> bool:
        """Whether a failure rejects the meme. Otherwise the meme continues without this evidence."""
        return True

    @classmethod
    @abstractmethod
    def from_settings(cls, settings: Settings) -> Sequence[Self]:
        """Return the instances that `settings` enables, which may be none."""

    @abstractmethod
    def build_input(self, meme: Meme, evidence: Evidence) -> InputT | None:
        """`evidence` holds the output of the earlier extractors. Return None to skip the meme."""

    def add_output(self, evidence: Evidence, output: OutputT) -> Evidence:
        """By default the output is stored with the score, and is published in the `stage_outputs` view."""
        stage_output = StageOutput(self.name, self.serialize_output(output).decode())
        return replace(evidence, stage_outputs=(*evidence.stage_outputs, stage_output))
