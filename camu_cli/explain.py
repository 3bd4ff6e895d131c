"""`camu explain`."""

import json
from argparse import Namespace

from camu_cli.printing import format_json, print_table, sanitize_text
from camu_lib.config.settings import Settings
from camu_lib.reporting.explanation import Row, explain_object

# The title and columns of each table, by its key in the explanation.
SECTIONS = {
    "captions": ("Candidates", ("weight", "source", "text")),
    "masked_captions": ("Masked captions", ("source", "reason")),
    "detections": ("Detections", ("name", "confidence", "box")),
    "stage_outputs": ("Stage outputs", ("stage", "value")),
    "judgments": ("The judge", ("judged_at", "judge_model", "probability", "rule_id", "target_groups", "rationale")),
    "model_scores": ("Model scores", ("model_version", "score", "verdict")),
    "label_history": ("Decisions", ("decided_at", "label", "decided_by", "kind", "scope", "rule_id", "note", "origin")),
    "history": ("History", ("changed_at", "previous_verdict", "verdict", "cause", "model_version")),
}


def run_command(arguments: Namespace, settings: Settings) -> int:
    explanation = explain_object(settings.home, arguments.uri)
    if arguments.json:
        print(format_json(_parse_json_columns(explanation)))
        return 0
    print("\n".join(map(sanitize_text, [explanation["uri"], *_format_summary_lines(explanation)])))
    for name, (title, columns) in SECTIONS.items():
        if rows := explanation.get(name):
            print(f"\n{title}")
            print_table(columns, ([row[column] for column in columns] for row in rows))
    return 0


def _parse_json_columns(explanation: Row) -> Row:
    stage_outputs = [
        {"stage": row["stage"], "value": json.loads(row["value"])} for row in explanation.get("stage_outputs", ())
    ]
    return explanation | {"metadata": json.loads(explanation["metadata"]), "stage_outputs": stage_outputs}


def _describe_rejection(rejection: Row) -> str:
    retry_time = rejection["retry_at"]
    if retry_time is None:
        retry = "It is scanned again if it is overwritten."
    elif retry_time > rejection["scanned_at"]:
        retry = f"A scan retries it from {retry_time:%F %R} UTC."
    else:
        retry = "The next scan retries it."
    return f"rejected as {rejection['reason']}: {rejection['detail']}. {retry}"


def _describe_decision(explanation: Row) -> str:
    subject = "this meme" if explanation["decided_by"] == "label" else "a repost with the same text"
    if explanation["decided_by"] == "repost" and explanation["label_sha256"]:
        subject += f", {explanation['label_sha256']},"
    rule = f" under the rule {explanation['rule_id']}" if explanation["rule_id"] else ""
    moderator = explanation["moderator"] or "A moderator"
    return f"{moderator} labelled {subject} {explanation['verdict']}{rule}, which overrides the score."


def _format_summary_lines(explanation: Row) -> list[str]:
    if "reason" in explanation:
        return [f"It has no verdict. It was {_describe_rejection(explanation)}"]
    lines = [f"The verdict is {explanation['verdict']}."]
    if explanation["rejection"]:
        lines.append(
            f"That is the verdict of an earlier version. The latest was {_describe_rejection(explanation['rejection'])}"
        )
    if explanation["confirmed"]:
        lines.append(_describe_decision(explanation))
    lines.append(f"Rationale: {explanation['rationale']}")
    if explanation["decided_by"] == "judge":
        lines.append(f"The judge's probability of {explanation['judge_score']:.3f} changed the model's verdict.")
    if not explanation["confirmed"] and explanation["rule_id"]:
        lines.append(
            f"Rule: {explanation['rule_id']}. Target groups: {', '.join(explanation['target_groups'] or ['none'])}."
        )
    if explanation["translation"]:
        lines.append(f"According to the judge, it says: {explanation['translation']}")
    if explanation["post_score"] is not None:
        lines.append(f"The text of its post scored {explanation['post_score']:.3f}.")
    if explanation["disputed"]:
        lines.append("The verdict is disputed, and the meme is queued for another decision.")
    lines += [
        f"Model {explanation['model_version']} scored it {explanation['score']:.3f} at {explanation['depth']} depth, "
        f"and its verdict is {explanation['model_verdict']}: the review threshold is {explanation['review_from']:.3f}, "
        f"and the hateful threshold is {explanation['hateful_from']:.3f}.",
        f"OCR text: {explanation['text'] or '(none)'}",
    ]
    if explanation["image_signal"]:
        lines.append(f"Its image score of {explanation['image_score']:.3f} gives at least review.")
    if explanation["matched_sha256"]:
        lines.append(f"It is a near-duplicate of {explanation['matched_sha256']}, which is labelled hateful.")
    if explanation["partial"]:
        lines.append("It is damaged, or only part of it was read.")
    if explanation["unreadable"]:
        lines.append("It has unreadable text, so the model cannot classify it as benign.")
    lines.append(
        f"Meme: {explanation['sha256']}. Objects: {explanation['copies']:,}. Metadata: {explanation['metadata']}"
    )
    return lines
