"""Domain types that every layer shares.

The fields of `Classification`, `Candidate`, `Detection`, `MaskedCaption` and `Rejection` are public: `check` returns
them. The evidence cache stores each NamedTuple as a JSON array, so the order of its fields is persisted.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

Depth = Literal["screen", "full"]
DepthChoice = Literal["auto", "screen", "full"]
Verdict = Literal["hateful", "review", "benign"]
DecisionKind = Literal["review", "appeal", "import"]
Ruling = Literal["hateful", "review", "uncertain", "benign"]  # what an answer of the judge counts as
Scope = Literal["meme", "source", "object"]
Split = Literal["train", "validation", "test"]
type Box = tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the image size
OCR_CANDIDATE_SOURCE = "words"  # the stored `Candidate.source` of a window of OCR text
JUDGE_CANDIDATE_SOURCE = "judge"  # that of the judge's rationale
MAX_TEXT_LENGTH = 20_000  # characters of OCR text or label text


class CamuError(Exception):
    """An error that the user can correct. Its message is one line that names the cause."""


def summarize_error(error: BaseException) -> str:
    """Return the first line of the error's message, with secrets redacted."""
    return redact_secrets(next(iter(str(error).strip().splitlines()), type(error).__name__))


def describe_error_type(error: Exception) -> str:
    """Describe a failed request without its message, which may contain a secret URL."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    return f"HTTP {status}" if status else type(error).__name__


def redact_secrets(text: str) -> str:
    """Remove the credentials and the query string, which can hold a signature, from each URL in `text`."""
    return re.sub(r"(https?://[^\s?]*)\?[^\s\"']*", r"\1", re.sub(r"(?<=://)[^/\s]*@", "", text))


def is_sha256(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{64}", text))


@dataclass(frozen=True)
class Rejection:
    """The reason that an object could not be classified."""

    reason: str
    detail: str
    will_retry: bool = False
    may_be_viewable: bool = False  # a browser may show it, so it also goes to the review queue


class RejectedError(CamuError):
    """Rejects one object without failing the run."""

    def __init__(self, reason: str, detail: str, will_retry: bool = False, may_be_viewable: bool = False) -> None:
        super().__init__(detail)
        self.rejection = Rejection(reason, detail, will_retry, may_be_viewable)

    def __reduce__(self) -> tuple[type[RejectedError], tuple[object, ...]]:
        return RejectedError, astuple(self.rejection)


type Results[T] = dict[str, T | Rejection]  # a value or a failure for each meme, by SHA-256


def get_successes[T](results: Mapping[str, T | Rejection]) -> dict[str, T]:
    return {key: result for key, result in results.items() if not isinstance(result, Rejection)}


def get_failures(results: Mapping[str, object]) -> dict[str, Rejection]:
    return {key: result for key, result in results.items() if isinstance(result, Rejection)}


@dataclass(frozen=True)
class StoredObject:
    """A file at a URI, at one version."""

    uri: str
    key: str
    version: str  # empty if the object was unreachable
    uploaded_at: datetime | None
    metadata: str = "{}"  # a JSON object
    post_text: str | None = None  # of the post that shows it
    size: int | None = None  # in bytes


def hash_post_text(post_text: str | None) -> str:
    return hashlib.sha256(post_text.encode()).hexdigest()[:32] if post_text else ""


class Upload(NamedTuple):
    """What the judge rules on: a meme, under one post or none."""

    sha256: str
    post_text: str | None

    @property
    def key(self) -> str:
        return self.sha256 + hash_post_text(self.post_text)


class OcrResult(NamedTuple):
    text: str  # in reading order
    boxes: tuple[Box, ...] = ()
    unreadable: bool = False  # other text was detected but not recognized
    partial: bool = False  # the content is damaged, or only part of it was read
    passage_seconds: tuple[float, ...] = ()  # when each paragraph of `text` appears in an animation or a video


class Detection(NamedTuple):
    source: str  # the detector's model name
    name: str
    confidence: float
    box: Box


class Caption(NamedTuple):
    captioner: str  # its model name
    text: str


class MaskedCaption(NamedTuple):
    """The reason that a captioner produced no candidate."""

    source: str  # the captioner's model name
    reason: str


class Candidate(NamedTuple):
    """A text that the caption scorer may select."""

    source: str  # OCR_CANDIDATE_SOURCE, or a captioner's model name
    text: str
    weight: float = 0.0


class StageOutput(NamedTuple):
    """The output of an extractor that has no column of its own."""

    stage: str
    value: str  # JSON


@dataclass(frozen=True)
class Evidence:
    """The output of the extractors for one meme."""

    ocr: OcrResult = OcrResult("")  # noqa: RUF009 (it is immutable)
    is_text_given: bool = False  # the caller supplied `ocr.text`
    tags: tuple[str, ...] = ()
    detections: tuple[Detection, ...] = ()
    captions: tuple[Caption, ...] = ()
    masked: tuple[MaskedCaption, ...] = ()
    stage_outputs: tuple[StageOutput, ...] = ()


@dataclass(frozen=True)
class Classification:
    """One model's score for one meme, with its evidence."""

    sha256: str
    model_version: str
    depth: Depth
    score: float
    screen_score: float
    text: str
    caption: str | None
    candidates: tuple[Candidate, ...]
    detections: tuple[Detection, ...]
    masked: tuple[MaskedCaption, ...] = ()
    unreadable: bool = False
    stage_outputs: tuple[StageOutput, ...] = ()
    image_score: float | None = None  # of the strongest image signal; it can give `review`, but never `hateful`
    image_signal: str | None = None  # that signal's description
    language: str | None = None  # of the OCR text; a scan sets it
    partial: bool = False  # the content is damaged, or only part of it was read
    frame_seconds: float | None = None  # when the highest-scoring text of an animation or a video appears
    unreliable_script: str | None = None  # the score cannot clear text in it, so it gives at least `review`
    extractor_key: str = ""  # changes with the versions of the extractors that produced the evidence

    def to_evidence(self) -> Evidence:
        """The judge's rationale is omitted, so that it cannot change a verdict through a later model."""
        non_captions = (OCR_CANDIDATE_SOURCE, JUDGE_CANDIDATE_SOURCE)
        seconds = () if self.frame_seconds is None else (self.frame_seconds,)
        return Evidence(
            OcrResult(self.text, (), self.unreadable, self.partial, seconds * len(self.text.split("\n\n"))),
            detections=self.detections,
            captions=tuple(
                Caption(item.source, item.text) for item in self.candidates if item.source not in non_captions
            ),
            masked=self.masked,
            stage_outputs=self.stage_outputs,
        )


class JudgeAnswer(NamedTuple):
    probability: float  # that the upload is hateful
    rule_id: str | None
    target_groups: tuple[str, ...]
    rationale: str
    translation: str  # empty unless the text is not English, or OCR could not read it

    @property
    def is_hateful(self) -> bool:
        return self.probability >= 0.5


class Judgment(NamedTuple):
    answer: JudgeAnswer
    ruling: Ruling


@dataclass(frozen=True)
class Thresholds:
    """The minimum score for `hateful`, for `review`, and for full depth under `auto`."""

    hateful: float
    review: float
    screen: float


@dataclass(frozen=True)
class Label:
    """A moderator's decision about a meme, or about a text that has no image."""

    sha256: str | None
    text: str | None
    hateful: bool | None  # None retracts the earlier decision
    split: Split | None = None
    moderator: str | None = None
    decided_at: datetime | None = None
    ordinary: bool = False  # representative of uploads, not selected as a hard case
    weight: float = 1.0  # the fraction of epochs that train on it
    family: str = ""  # assigned when it is stored; reposts share one
    rule_id: str | None = None
    target_groups: tuple[str, ...] | None = None
    note: str | None = None
    metadata: str | None = None  # the other columns of its row in a label file, as a JSON object
    kind: DecisionKind = "import"
    scope: Scope = "meme"
    source: str | None = None  # required for the scope `source`
    uri: str | None = None  # the object that the moderator named; required for the scope `object`
    quarantined: bool | None = None  # True starts a quarantine, and False releases it
    disputed: bool = False  # it sets no verdict, and queues the meme until there is a later decision
    label_id: str | None = None  # set by a caller that may submit the decision twice


def get_utc_now() -> datetime:
    return convert_to_utc(datetime.now(UTC))


def convert_to_utc(timestamp: datetime) -> datetime:
    """Return a naive UTC timestamp, as the database stores. A naive input is taken to be UTC."""
    return timestamp.astimezone(UTC).replace(tzinfo=None) if timestamp.tzinfo else timestamp
