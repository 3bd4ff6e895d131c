"""The Gemini captioning stage. It sends images off the user's machines."""

from dataclasses import dataclass
from typing import Self

from camu_lib.config.sections import GeminiSettings
from camu_lib.config.settings import Settings
from camu_lib.execution.stage import Model
from camu_lib.extractors.captioning.base import CaptionExtractor, CaptionInput, CaptionOutput
from camu_lib.extractors.captioning.prompts import build_meaning_prompt
from camu_lib.media.decode import Meme
from camu_lib.types import Evidence
from camu_lib.utils.stable_hash import KeyPart


@dataclass(frozen=True)
class GeminiCaptioner(CaptionExtractor):
    stage_type = "gemini"
    batch_size = 4096  # gemini.concurrency is the effective limit
    resource = "network"

    settings: GeminiSettings

    @classmethod
    def from_settings(cls, settings: Settings) -> list[Self]:
        return [cls(settings.gemini)] if settings.gemini.model else []

    def load_model(self) -> Model[CaptionInput, CaptionOutput]:
        from camu_lib.extractors.captioning.gemini_client import GeminiClient

        return GeminiClient(self.settings)

    def get_key_settings(self) -> tuple[KeyPart, ...]:
        return (self.settings.model,)

    def build_input(self, meme: Meme, evidence: Evidence) -> CaptionInput:
        return CaptionInput(meme, build_meaning_prompt(evidence.detections, evidence.ocr.text))
