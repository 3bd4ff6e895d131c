"""`camu evaluate`."""

import json
import math
import sys
from argparse import Namespace
from collections.abc import Mapping

from camu_cli.judge import evaluate_policy
from camu_cli.prefect_connection import apply_connection_variables
from camu_cli.printing import print_table
from camu_lib.config.settings import Settings
from camu_lib.store import registry
from camu_lib.training.evaluation import Evaluation, evaluate_model
from camu_lib.utils.intervals import Estimate
from flows.executors import open_executor


def run_command(arguments: Namespace, settings: Settings) -> int:
    if arguments.policy:
        return evaluate_policy(arguments, settings)
    home, depth = settings.home, arguments.depth or settings.scan.depth
    model_directory = registry.find_model(home, arguments.model) if arguments.model else registry.get_champion(home)
    baseline_directory = registry.find_model(home, arguments.baseline) if arguments.baseline else None
    with open_executor(apply_connection_variables(settings)) as executor:
        result = evaluate_model(
            settings,
            model_directory,
            arguments.split,
            depth,
            baseline_directory=baseline_directory,
            ocr=arguments.ocr,
            executor=executor,
        )
    if result.skipped_count:
        print(
            f"Skipped {result.skipped_count:,} labels that have neither a text nor a readable image.", file=sys.stderr
        )
    for role, evaluation in (("model", result), ("baseline", result.baseline)):
        if evaluation and evaluation.fitted_count:
            count = evaluation.fitted_count
            print(
                f"The {role} was fitted to {count:,} of these labels, so its metrics are optimistic.", file=sys.stderr
            )
    if arguments.json:
        print(json.dumps(serialize_evaluation(result, arguments.split)))
    else:
        print_evaluation(result, arguments.split, depth)
    return 0


def print_evaluation(result: Evaluation, split: str, depth: str) -> None:
    print(
        f"Model {result.model_version} on {result.label_count:,} {split} labels, {result.hateful_count:,} of them "
        f"hateful, at depth {depth}. A score of {result.threshold:.3f} or more counts as hateful."
    )
    columns: dict[str, Mapping[str, object]] = {"value (95% interval)": result.metrics, "labels": result.sample_sizes}
    if baseline := result.baseline:
        print(f"The baseline is {baseline.model_version}, whose threshold is {baseline.threshold:.3f}.")
        gains = {name: f"{gain:+.3f}" for name, gain in result.gains.items()}
        columns |= {"baseline": baseline.metrics, "baseline labels": baseline.sample_sizes, "difference": gains}
    rows = [(name, *(column[name] for column in columns.values())) for name in result.metrics]
    print_table(("measure", *columns), rows)


def serialize_evaluation(result: Evaluation, split: str) -> dict[str, object]:
    """The keys are documented output. An undefined metric is null."""
    values, intervals = _split_estimates(result.metrics)
    output: dict[str, object] = {
        "model_version": result.model_version,
        "n": result.label_count,
        "hateful": result.hateful_count,
        "left_out": result.skipped_count,
        "fitted": result.fitted_count,
        "threshold": result.threshold,
        **values,
        "split": split,
        "intervals": intervals,
        "sample_sizes": result.sample_sizes,
    }
    if result.baseline:
        values, intervals = _split_estimates(result.gains)
        output["baseline"] = serialize_evaluation(result.baseline, split)
        output["difference"] = {**values, "intervals": intervals}
    return output


def _split_estimates(estimates: Mapping[str, Estimate]) -> tuple[dict[str, object], dict[str, object]]:
    defined = {name: None if math.isnan(estimate.value) else estimate for name, estimate in estimates.items()}
    return (
        {name: estimate and estimate.value for name, estimate in defined.items()},
        {name: estimate and [estimate.low, estimate.high] for name, estimate in defined.items()},
    )
