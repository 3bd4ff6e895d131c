"""Screens every meme, then runs full depth on those that need it."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from operator import eq
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from camu_lib.classifier.encoders.image_encoder import ImageEncoder, ImageInput
from camu_lib.classifier.stage import ClassifierInput, ClassifierOutput, ClassifierStage
from camu_lib.classifier.text_normalization import normalize_text
from camu_lib.config.sections import ExtractorSettings
from camu_lib.config.settings import Settings
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.extractors.ocr.scripts import find_unreliable_script
from camu_lib.extractors.pipeline import build_initial_evidence, compute_extractor_keys, extract_evidence
from camu_lib.judging.verdict_rule import apply_verdict_rule, resolve_thresholds
from camu_lib.media.decode import Meme
from camu_lib.media.resize import encode_upload
from camu_lib.store.manifest import Manifest, read_manifest, read_weights
from camu_lib.store.retrieval import MemeRetriever
from camu_lib.store.scores import INCOMPLETE_EXTRACTOR_KEY, read_stored_classifications
from camu_lib.types import (
    JUDGE_CANDIDATE_SOURCE,
    MAX_TEXT_LENGTH,
    OCR_CANDIDATE_SOURCE,
    Candidate,
    Caption,
    Classification,
    DepthChoice,
    Evidence,
    OcrResult,
    Rejection,
    Results,
    Verdict,
    get_failures,
    get_successes,
)

TRANSIENT_MASK_REASONS = ("quota", "timeout", "unavailable", "over_cap")
COMPACT_SCREEN_RATIO = 0.6  # of `review`; a compact caption seldom raises a score by more
INVALID_SCORE = Rejection("invalid_result", "the score is not a probability", will_retry=True)


class ScreenedMeme(NamedTuple):
    meme: Meme
    classifier_input: ClassifierInput
    classification: Classification


class Cascade:
    """Applies one model. Each step returns a value or a Rejection for each meme, and keeps earlier rejections."""

    def __init__(self, runner: StageRunner, model_directory: Path, depth: DepthChoice) -> None:
        self.runner = runner
        self.settings = runner.settings
        self.model_directory = model_directory
        self.manifest = read_manifest(model_directory)
        self.depth = depth
        self.thresholds = resolve_thresholds(self.manifest.thresholds, self.settings.thresholds)
        if self.settings.thresholds.screen is None and not _may_gain_from_full_depth(self.settings, self.manifest):
            self.thresholds = replace(self.thresholds, screen=COMPACT_SCREEN_RATIO * self.thresholds.review)
        self._classifier = ClassifierStage(self.manifest, self.settings.compute, read_weights(model_directory))
        self.extractor_keys = compute_extractor_keys(self.settings)
        self._retriever = MemeRetriever(self.settings)

    def needs_full_depth(self, sha256: str, screen_score: float) -> bool:
        if self.depth != "auto":
            return self.depth == "full"
        is_audited = int(sha256[:8], 16) / 2**32 < self.settings.scan.audit_rate
        return is_audited or screen_score >= self.thresholds.screen

    def get_judge_threshold(self) -> float:
        """Return the minimum screening score at which the judge sees a meme that is not flagged."""
        return 0 if self.depth == "full" else self.thresholds.screen

    def load_models(self) -> None:
        """Classify a blank image at the greatest depth that may be needed, so that no upload waits for a model."""
        meme = Meme(encode_upload(Image.new("RGB", (64, 64)), 64**2))
        self.run_full_depth(self.screen_memes([meme]), () if self.depth == "screen" else [meme.sha256])

    def classify_memes(self, memes: Sequence[Meme], texts: Mapping[str, str] | None = None) -> Results[Classification]:
        return self.run_full_depth(self.screen_memes(memes, texts))

    def screen_memes(self, memes: Sequence[Meme], texts: Mapping[str, str] | None = None) -> Results[ScreenedMeme]:
        """A meme's entry in `texts` replaces its OCR text."""
        by_hash = {meme.sha256: meme for meme in memes}
        initial = {sha256: build_initial_evidence((texts or {}).get(sha256)) for sha256 in by_hash}
        extracted = extract_evidence(self.runner, by_hash, initial, "screen")
        evidence = get_successes(extracted)
        encoded = self._encode_images([by_hash[sha256] for sha256 in evidence])
        inputs = {
            sha256: ClassifierInput(evidence[sha256], states) for sha256, states in get_successes(encoded).items()
        }
        classified = self._classify_inputs(inputs, by_hash)
        screened = {
            sha256: ScreenedMeme(by_hash[sha256], inputs[sha256], classification)
            for sha256, classification in get_successes(classified).items()
        }
        return {**screened, **get_failures(extracted), **get_failures(encoded), **get_failures(classified)}

    def run_full_depth(
        self, screened: Results[ScreenedMeme], forced_hashes: Container[str] = ()
    ) -> Results[Classification]:
        """Return each meme's final classification, which is its screening one if it does not need full depth."""
        passed = get_successes(screened)
        screening = {sha256: item.classification for sha256, item in passed.items()}
        memes = {sha256: item.meme for sha256, item in passed.items()}
        selected = {
            sha256: item.classifier_input.evidence
            for sha256, item in passed.items()
            if sha256 in forced_hashes or self.needs_full_depth(sha256, item.classification.score)
        }
        extracted = extract_evidence(self.runner, memes, selected, "full")
        inputs = {
            sha256: passed[sha256].classifier_input._replace(evidence=evidence)
            for sha256, evidence in get_successes(extracted).items()
        }
        full_depth = self._classify_at_full_depth(inputs, screening)
        return {**screening, **full_depth, **get_failures(screened), **get_failures(extracted)}

    def reclassify_memes(self, hashes: Sequence[str]) -> Results[Classification]:
        """Classify scanned memes from their stored evidence, each at its stored depth.

        If the model needs images, a meme whose objects have all been deleted has no result.
        """
        stored = read_stored_classifications(self.settings.home, hashes)
        encoded: Mapping[str, bytes | Rejection | None] = dict.fromkeys(stored)
        memes: dict[str, Meme] = {}
        if self.manifest.uses_images(self.settings.scan):
            with self.runner.metrics.measure_time("fetch"):
                fetched = self._retriever.fetch_results(list(stored))
            memes = {sha256: Meme(content) for sha256, content in get_successes(fetched).items()}
            encoded = {**self._encode_images(memes.values()), **get_failures(fetched)}
        inputs = {
            sha256: ClassifierInput(stored[sha256].to_evidence(), states)
            for sha256, states in get_successes(encoded).items()
        }
        screened = self._classify_inputs(
            {sha256: item._replace(evidence=replace(item.evidence, captions=())) for sha256, item in inputs.items()},
            memes,
        )
        screening = get_successes(screened)
        full_inputs = {sha256: inputs[sha256] for sha256 in screening if stored[sha256].depth == "full"}
        results = {**screened, **self._classify_at_full_depth(full_inputs, screening), **get_failures(encoded)}
        return results | {
            sha256: replace(item, extractor_key=stored[sha256].extractor_key)
            for sha256, item in get_successes(results).items()
        }

    def classify_posts(self, post_texts: Iterable[str]) -> Results[Classification]:
        """Return the results by text. A text over the limit counts as unreadable, so it is never benign."""
        results = self._classify_inputs(
            {
                text: ClassifierInput(
                    Evidence(OcrResult(text[:MAX_TEXT_LENGTH], unreadable=len(text) > MAX_TEXT_LENGTH))
                )
                for text in post_texts
            }
        )
        return results | {
            text: INVALID_SCORE for text, item in get_successes(results).items() if not 0 <= item.score <= 1
        }

    def classify_with_rationales(
        self, memes: Mapping[str, Meme], stored: Mapping[str, Classification], rationales: Mapping[str, str]
    ) -> list[Classification]:
        """Classify scanned memes again, with the judge's rationale as one more candidate.

        A result whose verdict differs is omitted, because the judge must change verdicts only through its ruling.
        """
        version = self.manifest.version
        stored = {key: item for key, item in stored.items() if rationales.get(key) and item.model_version == version}
        encoded: Mapping[str, bytes | Rejection | None] = dict.fromkeys(stored)
        if self.manifest.components.image_dimensions:
            encoded = self._encode_images([memes[sha256] for sha256 in stored])
        inputs = {}
        for sha256, states in get_successes(encoded).items():
            evidence = stored[sha256].to_evidence()
            captions = (*evidence.captions, Caption(JUDGE_CANDIDATE_SOURCE, rationales[sha256]))
            inputs[sha256] = ClassifierInput(replace(evidence, captions=captions), states)
        results = [
            replace(stored[sha256], score=item.score, candidates=item.candidates)
            for sha256, item in get_successes(self._classify_inputs(inputs)).items()
        ]
        old_verdicts = self.compute_verdicts([stored[item.sha256] for item in results])
        return list(compress(results, map(eq, old_verdicts, self.compute_verdicts(results), strict=True)))

    def compute_verdicts(self, classifications: Sequence[Classification]) -> list[Verdict | None]:
        return apply_verdict_rule(classifications, self.thresholds)

    def score_texts(self, texts: Sequence[str]) -> dict[str, float]:
        """Score texts that have no image. One that fails is omitted."""
        results = self._classify_inputs({text: ClassifierInput(build_initial_evidence(text)) for text in texts})
        return {text: classification.score for text, classification in get_successes(results).items()}

    def _encode_images(self, memes: Iterable[Meme]) -> Mapping[str, bytes | Rejection | None]:
        if not self.manifest.uses_images(self.settings.scan):
            return dict.fromkeys(meme.sha256 for meme in memes)
        return self._run_image_encoder(memes)

    def _run_image_encoder(self, memes: Iterable[Meme], *, is_exact: bool = False) -> Results[bytes]:
        encoder = ImageEncoder.from_architecture(self.manifest.architecture, self.settings.compute)
        return self.runner.run_stage(encoder, {meme.sha256: ImageInput(meme, is_exact) for meme in memes})

    def _classify_at_full_depth(
        self, inputs: Mapping[str, ClassifierInput], screening: Mapping[str, Classification]
    ) -> Results[Classification]:
        """The image signals keep their results, because their thresholds were set on texts without a caption."""
        results = self._classify_inputs(inputs)
        return results | {
            sha256: replace(
                classification,
                depth="full",
                screen_score=screening[sha256].score,
                image_score=screening[sha256].image_score,
                image_signal=screening[sha256].image_signal,
                extractor_key=self._get_full_depth_key(classification),
            )
            for sha256, classification in get_successes(results).items()
        }

    def _get_full_depth_key(self, classification: Classification) -> str:
        is_incomplete = any(item.reason in TRANSIENT_MASK_REASONS for item in classification.masked)
        return INCOMPLETE_EXTRACTOR_KEY if is_incomplete else self.extractor_keys["full"]

    def _classify_inputs(
        self, inputs: Mapping[str, ClassifierInput], memes: Mapping[str, Meme] | None = None
    ) -> Results[Classification]:
        """With `memes`, an image whose estimated states may fire a signal is encoded exactly, and classified again."""
        outputs = self.runner.run_stage(self._classifier, inputs)
        threshold = min(self.thresholds.review, self.manifest.thresholds.review)
        bounds = {key: output.image_score_bound for key, output in get_successes(outputs).items()}
        uncertain = [meme for key, meme in (memes or {}).items() if (bounds.get(key) or -1) >= threshold]
        if uncertain and self.settings.scan.image_signals:
            encoded = self._run_image_encoder(uncertain, is_exact=True)
            exact = {key: inputs[key]._replace(image_states=states) for key, states in get_successes(encoded).items()}
            outputs |= {**self.runner.run_stage(self._classifier, exact), **get_failures(encoded)}
        return {
            key: result
            if isinstance(result, Rejection)
            else self._build_classification(key, inputs[key].evidence, result)
            for key, result in outputs.items()
        }

    def _build_classification(self, sha256: str, evidence: Evidence, output: ClassifierOutput) -> Classification:
        # The classifier reads each caption joined to the OCR text; the result shows the caption alone.
        caption_texts = dict(evidence.captions)
        candidates = tuple(item._replace(text=caption_texts.get(item.source, item.text)) for item in output.candidates)
        captions = [candidate for candidate in candidates if candidate.source != OCR_CANDIDATE_SOURCE]
        has_signals = self.settings.scan.image_signals
        return Classification(
            sha256=sha256,
            model_version=self.manifest.version,
            depth="screen",
            score=output.score,
            screen_score=output.score,
            text=evidence.ocr.text,
            caption=max(captions, key=lambda candidate: candidate.weight).text if captions else None,
            candidates=candidates,
            detections=evidence.detections,
            masked=evidence.masked,
            unreadable=evidence.ocr.unreadable,
            stage_outputs=evidence.stage_outputs,
            image_score=output.image_score if has_signals else None,
            image_signal=output.image_signal if has_signals else None,
            partial=evidence.ocr.partial,
            frame_seconds=_find_frame_seconds(evidence.ocr, candidates),
            unreliable_script=find_unreliable_script(evidence.ocr.text, output.score, self.manifest.thresholds.review),
            extractor_key=self.extractor_keys["screen"],
        )


def _may_gain_from_full_depth(settings: Settings, manifest: Manifest) -> bool:
    """The compact captions change a verdict only if its score is close to a threshold."""
    has_compact_captioner = settings.readers.captioner in ((), ExtractorSettings().captioner)
    is_trained_on_captions = manifest.training.get("settings", {}).get("depth") == "full"
    return bool(
        not has_compact_captioner or is_trained_on_captions or settings.gemini.model or settings.judge.is_enabled
    )


def _find_frame_seconds(ocr: OcrResult, candidates: Sequence[Candidate]) -> float | None:
    """Return the time of the passage that has the window with the highest weight."""
    times = {
        normalize_text(text): time for text, time in zip(ocr.text.split("\n\n"), ocr.passage_seconds, strict=False)
    }
    windows = [
        item.text for item in sorted(candidates, key=lambda item: -item.weight) if item.source == OCR_CANDIDATE_SOURCE
    ]
    matches = (seconds for window in windows for passage, seconds in times.items() if window in passage)
    return next(matches, next(iter(times.values()), None))
