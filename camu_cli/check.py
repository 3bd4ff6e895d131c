"""`camu check`."""

import json
from argparse import Namespace

from camu_cli.printing import sanitize_text
from camu_lib.config.settings import Settings
from camu_lib.judging.check import CheckResult, check

JSON_FIELDS = (
    "score",
    "depth",
    "text",
    "caption",
    "model_version",
    "image_score",
    "image_signal",
    "partial",
    "frame_seconds",
)
RESULT_FIELDS = ("decided_by", "rationale", "rule_id", "target_groups", "judge_score", "translation", "post_score")


def run_command(arguments: Namespace, settings: Settings) -> int:
    results = check(
        arguments.files, text=arguments.text, post_text=arguments.post_text, depth=arguments.depth, settings=settings
    )
    for result in results:
        print(serialize_result(result) if arguments.json else format_result(result))
    rejections = [result.rejected for result in results if result.rejected]
    return int(len(rejections) == len(results) or any(rejection.will_retry for rejection in rejections))


def serialize_result(result: CheckResult) -> str:
    if result.rejected:
        return json.dumps({"path": str(result.path), "rejected": f"{result.rejected.reason}: {result.rejected.detail}"})
    fields = {name: getattr(result.judgement, name) for name in JSON_FIELDS}
    fields |= {name: getattr(result, name) for name in RESULT_FIELDS}
    return json.dumps({"path": str(result.path), "verdict": result.verdict, **fields})


def format_result(result: CheckResult) -> str:
    path = sanitize_text(result.path)
    if result.rejected:
        return f"{path}: rejected, {result.rejected.reason}: {sanitize_text(result.rejected.detail)}"
    classification = result.judgement
    assert classification is not None
    lines = [
        f"{path}: {result.verdict}, score {classification.score:.3f}"
        f" (depth {classification.depth}, model {classification.model_version})",
        f"  text     {sanitize_text(classification.text) or '(none)'}",
    ]
    if classification.partial:
        lines.append("  partial  It is damaged, or only part of it was read.")
    if result.post_score is not None:
        lines.append(f"  post     score {result.post_score:.3f}")
    if result.verdict != "benign" or result.judge_score is not None:
        lines.append(f"  why      {sanitize_text(result.rationale)}")
    if result.judge_score is not None:
        details = (f"score {result.judge_score:.3f}", result.rule_id, *(result.target_groups or ()), result.translation)
        lines.append(f"  judge    {sanitize_text('; '.join(filter(None, details)))}")
    if detections := classification.detections:
        lines.append("  objects  " + ", ".join(f"{item.name} {item.confidence:.2f}" for item in detections))
    if len(candidates := classification.candidates) > 1:
        lines += [f"  {item.weight:<7.0%}  {item.source}: {sanitize_text(item.text)}" for item in candidates]
    lines += [f"  masked   {item.source}: {item.reason}" for item in classification.masked]
    lines += [f"  {item.stage:<7}  {sanitize_text(item.value)}" for item in classification.stage_outputs]
    return "\n".join(lines)
