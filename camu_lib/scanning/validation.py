"""Validates classifications before they are written."""

from dataclasses import replace

from camu_lib.extractors.language import detect_language
from camu_lib.judging.cascade import Cascade
from camu_lib.monitoring.expectations import Validator
from camu_lib.types import Classification, Results, get_successes


def validate_results(
    validator: Validator, cascade: Cascade, results: Results[Classification]
) -> Results[Classification]:
    """Replace each invalid classification with a Rejection, and give the others their language."""
    if not (classifications := list(get_successes(results).values())):
        return results
    with cascade.runner.metrics.measure_time("validate"):
        invalid = validator.find_invalid_results(classifications, cascade.compute_verdicts(classifications))
    valid = [item for item in classifications if item.sha256 not in invalid]
    return {**results, **invalid, **{item.sha256: replace(item, language=detect_language(item.text)) for item in valid}}
