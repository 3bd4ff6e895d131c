"""Parses the judge's reply, which may be JSON or a plain yes or no."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from camu_lib.extractors.vlm_judge.policy import Policy
from camu_lib.types import JudgeAnswer, RejectedError

DEFAULT_CONFIDENCE = 0.9  # of an answer that states none
MAX_FIELD_LENGTH, MAX_GROUP_LENGTH, MAX_GROUP_COUNT = 600, 60, 5
ANSWER_PREFIX_PATTERN = re.compile(r'(^|"answer"\s*:)[\s"*]*$')
PLAIN_ANSWER_PATTERN = re.compile(r"\W*(yes|no)\**(?:[.,:;!\n]|\s+-|$)\W*(.*)", re.IGNORECASE | re.DOTALL)
REFUSAL_PATTERN = re.compile(
    r"\bI(\W?m| am)? (can\W?t|can ?not|won\W?t|will not|unable|not able|sorry)\b", re.IGNORECASE
)


class Token(NamedTuple):
    text: str
    alternatives: Sequence[tuple[str, float]]  # the likeliest tokens at its position, with their log-probabilities


class Reply(NamedTuple):
    text: str
    tokens: Sequence[Token] = ()  # empty if the server gives no log-probabilities
    input_token_count: int = 0
    output_token_count: int = 0


def parse_reply(reply: Reply, policy: Policy) -> JudgeAnswer:
    """Raise RejectedError unless the reply clearly answers the question."""
    text = reply.text.rpartition("</think>")[2].strip()
    fields = _find_json_object(text)
    # A schema forces even a refusal into the form of an answer.
    if REFUSAL_PATTERN.match(str(fields.get("rationale"))) if fields else REFUSAL_PATTERN.search(text):
        raise RejectedError("refused", "the reply is a refusal")
    if not fields and (match := PLAIN_ANSWER_PATTERN.match(text)):
        fields = {"answer": match[1], "rationale": match[2]}
    if (answer := str(fields.get("answer")).strip().lower()) not in ("yes", "no", "true", "false"):
        raise RejectedError("nonsense", "the reply has no answer")
    is_hateful, confidence = answer in ("yes", "true"), fields.get("confidence")
    if not isinstance(confidence, int | float) or not 0 <= confidence <= 1:
        confidence = DEFAULT_CONFIDENCE if confidence is None else 0.5
    probability = max(confidence, 0.5) if is_hateful else min(1 - confidence, 0.499)
    # Constrained decoding can select an answer that the raw log-probabilities do not favour.
    if (measured := _compute_yes_probability(reply.tokens)) is not None:
        probability = max(measured, 0.5) if is_hateful else min(measured, 0.499)
    rule = policy.find_rule(str(fields.get("rule_id"))) if is_hateful else None
    groups = fields["target_groups"] if is_hateful and isinstance(fields.get("target_groups"), list) else []
    return JudgeAnswer(
        probability=round(probability, 6),
        rule_id=rule.id if rule else None,
        target_groups=tuple(
            dict.fromkeys(filter(None, (_clean_text(group, MAX_GROUP_LENGTH).lower() for group in groups)))
        )[:MAX_GROUP_COUNT],
        rationale=_clean_text(fields.get("rationale")),
        translation=_clean_text(fields.get("translation")),
    )


def _find_json_object(text: str) -> dict[str, Any]:
    """The object may be in a Markdown code block. One that follows prose may be quoted from the meme, so is ignored."""
    with suppress(ValueError, RecursionError):
        value, _ = json.JSONDecoder(strict=False).raw_decode(re.sub(r"^(.{0,80}\n+)?```(json)?\s*", "", text))
        if isinstance(value, dict):
            return value
    return {}


def _compute_yes_probability(tokens: Iterable[Token]) -> float | None:
    prefix = ""
    for token in tokens:
        if _normalize_token(token.text) in ("yes", "no") and ANSWER_PREFIX_PATTERN.search(prefix):
            yes, no = (
                sum(math.exp(min(value, 0)) for text, value in token.alternatives if _normalize_token(text) == word)
                for word in ("yes", "no")
            )
            return yes / (yes + no) if yes + no > 0 else None
        prefix += token.text
    return None


def _normalize_token(text: str) -> str:
    return re.sub(r"[^a-z]", "", text.lower())


def _clean_text(value: object, max_length: int = MAX_FIELD_LENGTH) -> str:
    """JSON allows an unpaired surrogate, which the database refuses."""
    return " ".join(value.split())[:max_length].encode(errors="replace").decode() if isinstance(value, str) else ""
