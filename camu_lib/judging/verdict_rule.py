"""Maps scores to verdicts. The rule is defined once, in `sql/verdict_rule.sql`, which the snapshot also uses."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import duckdb

from camu_lib.config.sections import ThresholdOverrides
from camu_lib.types import Classification, Judgment, Thresholds, Verdict
from camu_lib.utils.files import read_sql_script


def resolve_thresholds(model_thresholds: Thresholds, overrides: ThresholdOverrides) -> Thresholds:
    return replace(model_thresholds, **overrides.model_dump(exclude_none=True))


def apply_verdict_rule(classifications: Sequence[Classification], thresholds: Thresholds) -> list[Verdict | None]:
    """Return the model's verdicts, ignoring labels. A score that is not a probability gives None."""
    with _get_memory_connection().cursor() as db:
        db.execute(read_sql_script("verdict_rule.sql"))
        query = """SELECT compute_verdict(score, image_score, needs_review, NULL, ?, ?)
                   FROM (SELECT unnest(?::DOUBLE[]) AS score, unnest(?::DOUBLE[]) AS image_score,
                                unnest(?::BOOLEAN[]) AS needs_review)"""
        columns = [[getattr(item, name) for item in classifications] for name in ("score", "image_score")]
        columns.append([item.unreadable or bool(item.unreliable_script) for item in classifications])
        rows = db.execute(query, [thresholds.hateful, thresholds.review, *columns]).fetchall()
    return [verdict for (verdict,) in rows]


def explain_verdict(
    classification: Classification, post: Classification | None, judgment: Judgment | None, thresholds: Thresholds
) -> tuple[Verdict | None, Verdict | None, str]:
    """Return the model's verdict, the verdict after the judge's ruling, and its rationale."""
    query = """
        SELECT
            compute_verdict($score, $image_score, $unreadable OR $unreliable_script NOT NULL, NULL, $hateful, $review)
                AS model_verdict,
            apply_ruling(model_verdict, $ruling, greatest($score, $image_score) >= $review, $unreadable, false)
                AS verdict,
            describe_verdict(
                verdict, $score, $post_score, $frame_seconds::DOUBLE,
                describe_evidence($image_signal, $unreadable, $unreliable_script::VARCHAR, NULL, NULL),
                $hateful, $review, $judge_score, $rationale)
    """
    parameters = {
        "score": max(classification.score, post.score) if post else classification.score,
        "post_score": post and post.score,
        "unreadable": classification.unreadable or bool(post and post.unreadable),
        **{
            name: getattr(classification, name)
            for name in ("image_score", "image_signal", "frame_seconds", "unreliable_script")
        },
        **{name: getattr(thresholds, name) for name in ("hateful", "review")},
        "ruling": judgment and judgment.ruling,
        "judge_score": judgment and judgment.answer.probability,
        "rationale": judgment and judgment.answer.rationale,
    }
    with _get_memory_connection().cursor() as db:
        db.execute(read_sql_script("verdict_rule.sql"))
        [(model_verdict, verdict, rationale)] = db.execute(query, parameters).fetchall()
    return model_verdict, verdict, rationale


@cache
def _get_memory_connection() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1})
