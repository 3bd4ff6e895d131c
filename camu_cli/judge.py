"""`camu judge`."""

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from camu_cli.prefect_connection import apply_connection_variables
from camu_cli.printing import print_table, sanitize_text
from camu_lib.config.settings import Settings
from camu_lib.execution.stage_runner import open_caching_runner
from camu_lib.extractors.vlm_judge.policy import read_policy
from camu_lib.judging.qualification import MIN_ACCURACY
from camu_lib.training.judge_evaluation import Comparison, JudgeEvaluator
from camu_lib.types import CamuError
from camu_lib.utils.intervals import estimate_proportion
from flows.executors import open_executor

CONCLUSIONS = {
    "passed": "The judge qualifies.",
    "failed": f"The judge does not qualify, so it changes no verdict: each rendered class needs {MIN_ACCURACY:.0%}.",
    "inconclusive": "Too many requests failed to tell whether the judge qualifies.",
}


def run_command(arguments: Namespace, settings: Settings) -> int:
    if arguments.action == "policy":
        print(read_policy(settings.home, settings.judge.policy_path).text)
        return 0
    with open_evaluator(settings, arguments.policy) as evaluator:
        comparisons = evaluator.evaluate_rendered_memes()
        comparisons += evaluator.evaluate_labels(("train", "validation"), arguments.limit)
    print_comparisons(evaluator, comparisons, as_json=arguments.json)
    if not arguments.json:
        print(CONCLUSIONS[evaluator.judge.status or "inconclusive"])
    return int(evaluator.judge.status != "passed")


def evaluate_policy(arguments: Namespace, settings: Settings) -> int:
    """Implements `camu evaluate --policy`."""
    with open_evaluator(settings, arguments.policy) as evaluator:
        if not (comparisons := evaluator.evaluate_labels([arguments.split], None)):
            raise CamuError(f"the {arguments.split} split has no labelled image; name another split")
    print_comparisons(evaluator, comparisons, as_json=arguments.json)
    return int(all(item.judge.failure_count == item.judge.count for item in comparisons))


@contextmanager
def open_evaluator(settings: Settings, policy_path: Path | None) -> Iterator[JudgeEvaluator]:
    if policy_path:
        judge_settings = settings.judge.model_copy(update={"policy_path": policy_path.absolute()})
        settings = settings.model_copy(update={"judge": judge_settings})
    with (
        open_executor(apply_connection_variables(settings)) as executor,
        open_caching_runner(settings, executor=executor) as runner,
    ):
        yield JudgeEvaluator(runner)


def print_comparisons(evaluator: JudgeEvaluator, comparisons: Sequence[Comparison], *, as_json: bool) -> None:
    judge, stage = evaluator.judge, evaluator.judge.stage
    columns = ("class", "memes", "judge_accuracy", "unanswered", "model_accuracy")
    rows = [
        (
            name,
            result.count,
            estimate_proportion(result.correct_count / result.count, result.count),
            result.failure_count,
            estimate_proportion(model_correct_count / result.count, result.count),
        )
        for name, result, model_correct_count in comparisons
    ]
    if as_json:
        classes = [dict(zip(columns, row, strict=True)) for row in rows]
        print(
            json.dumps(
                {"model": stage.model, "policy_hash": stage.policy.hash, "status": judge.status, "classes": classes}
            )
        )
        return
    print(sanitize_text(f"The judge {stage.model} under the policy {stage.policy.hash}, with 95% intervals:"))
    print_table(columns, rows)
    if judge.last_failure:
        print(sanitize_text(f"The last failure was {judge.last_failure.reason}: {judge.last_failure.detail}."))
