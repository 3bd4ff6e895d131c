"""The OCR stage."""

from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Self

from camu_lib.config.sections import ComputeSettings
from camu_lib.config.settings import Settings
from camu_lib.execution.stage import Model
from camu_lib.extractors.base import Extractor
from camu_lib.extractors.ocr.scripts import list_language_files
from camu_lib.media.decode import Meme
from camu_lib.types import Evidence, OcrResult
from camu_lib.utils.stable_hash import KeyPart, compute_cache_key


@dataclass(frozen=True)
class OcrExtractor(Extractor[Meme, OcrResult]):
    """At screening depth it recognizes the text. At full depth it only locates text that the caller supplied."""

    stage_type = "ocr"
    version = 3
    resource = "cpu"

    scripts: tuple[str, ...] = ()
    language_files: tuple[Path, ...] = ()  # Tesseract's
    compute: ComputeSettings = field(default_factory=ComputeSettings)

    @property
    def is_required(self) -> bool:
        return self.depth == "screen"

    @classmethod
    def from_settings(cls, settings: Settings) -> list[Self]:
        readers = settings.readers
        needs_boxes = readers.prompt == "scene" and readers.captioner  # that prompt blurs the text
        stage = cls(readers.scripts, list_language_files(), settings.compute, depth="screen")
        return [stage, replace(stage, depth="full")] if needs_boxes else [stage]

    def load_model(self) -> Model[Meme, OcrResult]:
        from camu_lib.extractors.ocr.engine import OcrEngine
        from camu_lib.extractors.ocr.network import select_backend

        return OcrEngine(self.scripts, self.language_files, select_backend(self.compute))

    def get_key_settings(self) -> tuple[KeyPart, ...]:
        return self.scripts, tuple(path.stem for path in self.language_files)

    def list_cache_keys(self, sha256: str, item: Meme) -> list[str]:
        """RapidOCR's wheel bundles the weights, so its release identifies them."""
        return [
            compute_cache_key((sha256, (self.stage_type, self.version, release, *self.get_key_settings())))
            for release in _list_compatible_releases()
        ]

    def build_input(self, meme: Meme, evidence: Evidence) -> Meme | None:
        if self.depth == "screen":
            return None if evidence.is_text_given else meme
        return meme if evidence.is_text_given and evidence.ocr.text else None

    def add_output(self, evidence: Evidence, output: OcrResult) -> Evidence:
        return replace(evidence, ocr=evidence.ocr._replace(boxes=output.boxes) if evidence.is_text_given else output)


@cache
def _list_compatible_releases() -> list[str]:
    """Return the installed release, then its earlier patch releases, whose cached output stays valid."""
    installed = version("rapidocr")
    minor_release, _, patch = installed.rpartition(".")
    earlier_patches = reversed(range(int(patch))) if patch.isdecimal() else ()
    return [installed, *(f"{minor_release}.{number}" for number in earlier_patches)]
