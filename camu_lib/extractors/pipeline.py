"""The list of extractors, and the loop that applies them to a batch."""

from collections.abc import Mapping
from typing import Any

from camu_lib.config.settings import Settings
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.extractors.base import Extractor
from camu_lib.extractors.captioning.captioner import Captioner
from camu_lib.extractors.captioning.gemini import GeminiCaptioner
from camu_lib.extractors.grounding.detector import Detector
from camu_lib.extractors.grounding.grounder import Grounder
from camu_lib.extractors.grounding.tagger import Tagger
from camu_lib.extractors.ocr.extractor import OcrExtractor
from camu_lib.media.decode import Meme
from camu_lib.types import Depth, Evidence, OcrResult, Rejection, Results, get_successes
from camu_lib.utils.stable_hash import compute_cache_key

KEY_LENGTH = 8
# In execution order. Gemini precedes the local captioners, so that an invalid API key fails the run early.
EXTRACTOR_CLASSES: list[type[Extractor[Any, Any]]] = [
    OcrExtractor,
    Tagger,
    Grounder,
    Detector,
    GeminiCaptioner,
    Captioner,
]


def build_extractors(settings: Settings) -> list[Extractor[Any, Any]]:
    return [extractor for extractor_class in EXTRACTOR_CLASSES for extractor in extractor_class.from_settings(settings)]


def compute_extractor_keys(settings: Settings) -> dict[str, str]:
    """Return a key for the evidence of each depth. It changes with a stage's version, and with OCR's scripts."""
    [ocr, *_] = OcrExtractor.from_settings(settings)
    screen_key = compute_cache_key((ocr.version, *ocr.get_key_settings()))
    versions = tuple((item.stage_type, item.version) for item in EXTRACTOR_CLASSES)
    return {"screen": screen_key[:KEY_LENGTH], "full": compute_cache_key((screen_key, versions))[:KEY_LENGTH]}


def build_initial_evidence(given_text: str | None = None) -> Evidence:
    """`given_text` replaces the OCR text."""
    return Evidence() if given_text is None else Evidence(OcrResult(given_text), is_text_given=True)


def extract_evidence(
    runner: StageRunner, memes: Mapping[str, Meme], evidence: Mapping[str, Evidence], depth: Depth
) -> Results[Evidence]:
    """Extend each entry of `evidence` with the extractors of one depth. A meme stops at its first failure."""
    results: Results[Evidence] = dict(evidence)
    for extractor in build_extractors(runner.settings):
        if extractor.depth != depth:
            continue
        pending = get_successes(results)
        inputs = {
            sha256: item
            for sha256, meme_evidence in pending.items()
            if (item := extractor.build_input(memes[sha256], meme_evidence)) is not None
        }
        for sha256, result in runner.run_stage(extractor, inputs).items():
            if not isinstance(result, Rejection):
                results[sha256] = extractor.add_output(pending[sha256], result)
            elif extractor.is_required:
                results[sha256] = result
    return results
