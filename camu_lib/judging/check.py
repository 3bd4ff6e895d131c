"""The public Python API: classifies files with the champion, with no database and no orchestrator."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import Literal, get_args

from camu_lib.config.settings import Settings, load_settings
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.extractors.vlm_judge.prompt import JudgeInput
from camu_lib.judging.cascade import INVALID_SCORE, Cascade
from camu_lib.judging.judge import Judge
from camu_lib.judging.verdict_rule import explain_verdict
from camu_lib.media.decode import Meme
from camu_lib.sources.directory import read_file
from camu_lib.store.registry import get_champion
from camu_lib.types import (
    MAX_TEXT_LENGTH,
    CamuError,
    Classification,
    DepthChoice,
    RejectedError,
    Rejection,
    Verdict,
    get_successes,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckResult:
    """Has either `rejected`, or `verdict`, `judgement`, `decided_by` and `rationale`."""

    path: Path
    verdict: Verdict | None = None
    judgement: Classification | None = None  # the model's
    rejected: Rejection | None = None
    decided_by: Literal["model", "judge"] | None = None
    rationale: str | None = None
    rule_id: str | None = None
    target_groups: tuple[str, ...] | None = None
    judge_score: float | None = None
    translation: str | None = None
    post_score: float | None = None


def check(
    files: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
    *,
    text: str | None = None,
    post_text: str | None = None,
    depth: DepthChoice | None = None,
    settings: Settings | None = None,
) -> list[CheckResult]:
    """Return one result for each file, in order. `text` replaces the OCR text. Models stay loaded between calls."""
    if depth not in (None, *get_args(DepthChoice)):
        raise ValueError(f"depth must be auto, screen or full, not {depth!r}")
    if (length := max(len(text or ""), len(post_text or ""))) > MAX_TEXT_LENGTH:
        raise CamuError(f"the text exceeds the limit: {length:,} characters, maximum {MAX_TEXT_LENGTH:,}")
    settings = settings or load_settings()
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]
    cascade = Cascade(StageRunner(settings), get_champion(settings.home), depth or settings.scan.depth)
    judge = None if cascade.depth == "screen" else Judge.from_runner(cascade.runner)
    if judge and not judge.is_qualified(may_evaluate=False):
        log.warning("The judge has not qualified, so it is not asked; run `camu judge evaluate`")
        judge = None
    post = cascade.classify_posts([post_text])[post_text] if post_text else None
    if isinstance(post, Rejection):
        return [CheckResult(path, rejected=post) for path in paths]
    batches = batched(paths, settings.scan.batch_size, strict=False)
    results = [result for batch in batches for result in _check_batch(cascade, judge, batch, text, post)]
    if judge and (failure := judge.last_failure):
        log.warning("The judge failed (%s: %s), so the model's verdict stands", failure.reason, failure.detail)
    return results


def _check_batch(
    cascade: Cascade, judge: Judge | None, paths: Sequence[Path], text: str | None, post: Classification | None
) -> list[CheckResult]:
    loaded = [_load_meme(path) for path in paths]
    memes = {meme.sha256: meme for meme in loaded if isinstance(meme, Meme)}
    results = cascade.classify_memes(list(memes.values()), None if text is None else dict.fromkeys(memes, text))
    classifications, judgments = get_successes(results), {}
    if judge:
        verdicts = cascade.compute_verdicts(list(classifications.values()))
        inputs = {
            sha256: JudgeInput(memes[sha256], item.to_evidence(), post.text if post else None)
            for (sha256, item), verdict in zip(classifications.items(), verdicts, strict=True)
            if verdict != "benign" or max(item.screen_score, (post or item).score) >= cascade.get_judge_threshold()
        }
        judgments = get_successes(judge.judge_memes(inputs))

    def build_result(path: Path, meme: Meme | Rejection) -> CheckResult:
        result = results[meme.sha256] if isinstance(meme, Meme) else meme
        if isinstance(result, Rejection):
            return CheckResult(path, rejected=result)
        if (result.image_score or 0) < cascade.thresholds.review:
            result = replace(result, image_signal=None)  # the strongest signal did not fire
        judgment = judgments.get(result.sha256)
        model_verdict, verdict, rationale = explain_verdict(result, post, judgment, cascade.thresholds)
        if not model_verdict:
            return CheckResult(path, rejected=INVALID_SCORE)
        answer = judgment.answer if judgment else None
        return CheckResult(
            path,
            verdict,
            result,
            decided_by="model" if verdict == model_verdict else "judge",
            rationale=rationale,
            rule_id=answer.rule_id if answer else None,
            target_groups=answer.target_groups or None if answer else None,
            judge_score=answer.probability if answer else None,
            translation=answer.translation or None if answer else None,
            post_score=post.score if post else None,
        )

    return list(map(build_result, paths, loaded, strict=True))


def _load_meme(path: Path) -> Meme | Rejection:
    try:
        meme = Meme(read_file(path).content)
        _ = meme.frames  # validates the image, which no stage decodes if the text is given
    except RejectedError as error:
        return error.rejection
    return meme
