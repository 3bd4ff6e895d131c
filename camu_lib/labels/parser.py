"""Parses the rows of a label file, accepting the common column names and label values."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, get_args

from camu_lib.sources.tables import Row, get_cell, normalize_name, parse_timestamp, serialize_metadata
from camu_lib.types import MAX_TEXT_LENGTH, CamuError, DecisionKind, Label, Scope, Split, get_utc_now, is_sha256

MAX_CLOCK_SKEW = timedelta(minutes=10)  # of a moderator's clock
# `verdict` is excluded: in the output of a query, it is the model's classification.
LABEL_COLUMNS = ("label", "labels", "decision", "class", "is_hateful", "hateful")
IMAGE_COLUMNS = (
    *("uri", "image", "img", "image_name", "image_path", "img_path", "image_file"),
    *("path", "file", "file_path", "filepath", "filename", "file_name"),
)
TEXT_COLUMNS = ("text", "sentence", "meme_text", "ocr_text")
MODERATOR_COLUMNS = ("decided_by", "moderator", "reviewer", "annotator", "reviewed_by", "labelled_by", "labeled_by")
RULE_COLUMNS = ("rule_id", "rule")
TARGET_GROUP_COLUMNS = ("target_groups", "target_group")
NOTE_COLUMNS = ("note", "notes", "comment", "comments")
TIMESTAMP_COLUMNS = ("decided_at", "reviewed_at", "labelled_at", "labeled_at")

QUARANTINE_VALUES = ("quarantine", "quarantined")
HATEFUL_VALUES = ("1", "1.0", "true", "yes", "hate", "hateful", "hatespeech", "hate_speech")
LABEL_VALUES: dict[str, bool | None] = {
    **dict.fromkeys((*HATEFUL_VALUES, "harmful", "somewhat_harmful", "very_harmful"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "benign", "normal", "harmless", "nothate"), False),
    **{
        f"{prefix}_{value}": False for prefix in ("not", "non") for value in ("hate", "hateful", "harmful", "offensive")
    },
    "non_offensiv": False,  # as MultiOFF spells it
    **dict.fromkeys(("retract", "retracted")),
    **dict.fromkeys(QUARANTINE_VALUES, True),
}
SPLIT_VALUES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "dev_seen", "dev_unseen"), "validation"),
    **dict.fromkeys(("test", "testing", "test_seen", "test_unseen"), "test"),
}
KIND_VALUES: dict[str, DecisionKind] = {name: name for name in get_args(DecisionKind)}
SCOPE_VALUES: dict[str, Scope] = {name: name for name in get_args(Scope)}


@dataclass(frozen=True)
class ImportOptions:
    images: Path | None = None
    split: Split | None = None
    label_values: Mapping[str, bool] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)  # maps CAMU's column name to the file's
    ordinary: bool = False
    weight: float = 1.0

    def list_expected_columns(self) -> set[str]:
        """Return the column names that identify the header line."""
        standard_columns = {*LABEL_COLUMNS, *IMAGE_COLUMNS, *TEXT_COLUMNS, "sha256"} - LABEL_VALUES.keys()
        return standard_columns | set(self.columns.values())


class ParsedRow(NamedTuple):
    location: str
    label: Label
    image: str | None


def parse_rows(path: Path, table: Sequence[tuple[str, Row]], options: ImportOptions) -> list[ParsedRow]:
    """Parse the rows that have a label; skip the others."""
    file_columns = list({column: None for _, row in table for column in row})
    normalized_columns = {normalize_name(column) for column in file_columns}
    column_aliases = {
        "label": next(([name] for name in LABEL_COLUMNS if name in normalized_columns), []),
        "image": IMAGE_COLUMNS,
        "sha256": ["sha256"],
        "text": TEXT_COLUMNS,
        "split": ["split"],
        "decided_by": MODERATOR_COLUMNS,
        "decided_at": TIMESTAMP_COLUMNS,
        "rule_id": RULE_COLUMNS,
        "target_groups": TARGET_GROUP_COLUMNS,
        "note": NOTE_COLUMNS,
    }
    for name, choices in (("kind", KIND_VALUES), ("scope", SCOPE_VALUES)):
        # These names are common, so a column with none of the expected values is ordinary metadata.
        if name in normalized_columns and any(normalize_name(str(get_cell(row, name))) in choices for _, row in table):
            column_aliases[name] = [name]
    columns_hint = f"its columns are {', '.join(file_columns)}" if file_columns else "it is empty"
    for name, column in options.columns.items():
        if normalize_name(column) not in normalized_columns:
            raise CamuError(f"{path} has no column {column!r}; {columns_hint}")
        column_aliases[name] = [normalize_name(column)]
    matched_columns = {
        name: matches
        for name, aliases in column_aliases.items()
        if (matches := [alias for alias in aliases if alias in normalized_columns])
    }
    known_names = {aliases[0] for aliases in matched_columns.values()}  # a second alias may hold another value
    other_columns = [column for column in file_columns if normalize_name(column) not in known_names]
    rows = [
        (
            location,
            {name: get_cell(row, *aliases) for name, aliases in matched_columns.items()}
            | {"metadata": {column: row[column] for column in other_columns if row.get(column) not in (None, "")}},
        )
        for location, row in table
    ]
    for _, row in rows:
        if isinstance(values := row.get("label"), list):  # as in HarMeme, where the target follows the label
            row["label"] = next(iter(values), None)
    labelled_rows = [(location, row) for location, row in rows if row.get("label") is not None]
    if not labelled_rows:
        raise CamuError(
            f"{path} has no row with a label; {columns_hint}; select the label column with --column label=NAME"
        )
    label_values = _resolve_label_values({normalize_name(str(row["label"])) for _, row in labelled_rows}, options)
    return [_parse_row(location, row, label_values, options, columns_hint) for location, row in labelled_rows]


def _resolve_label_values(file_values: Collection[str], options: ImportOptions) -> dict[str, bool | None]:
    label_values = LABEL_VALUES | {normalize_name(value): hateful for value, hateful in options.label_values.items()}
    # "offensive" is the positive class if the other is "non-offensive". Next to "hate", it often means merely rude.
    if any("_offensiv" in value for value in file_values) and not any(label_values.get(value) for value in file_values):
        label_values.setdefault("offensive", True)
    return label_values


def _parse_row(
    location: str, row: Row, label_values: Mapping[str, bool | None], options: ImportOptions, columns_hint: str
) -> ParsedRow:
    image, sha256, text, split_name, moderator, rule_id, note = (
        None if row.get(name) is None else str(row[name])
        for name in ("image", "sha256", "text", "split", "decided_by", "rule_id", "note")
    )
    if image is None and sha256 is None and text is None:
        raise CamuError(
            f"{location}: no image, sha256 or text; {columns_hint}; select the image column with --column image=NAME"
        )
    if sha256 is not None and not is_sha256(sha256):
        raise CamuError(f"{location}: {sha256!r} is not a SHA-256")
    if text and len(text) > MAX_TEXT_LENGTH:
        raise CamuError(f"{location}: text exceeds the limit: {len(text):,} characters, maximum {MAX_TEXT_LENGTH:,}")
    decided_at = parse_timestamp(row.get("decided_at"), location)
    if decided_at and decided_at > get_utc_now() + MAX_CLOCK_SKEW:  # it would override every decision until then
        raise CamuError(
            f"{location}: decided_at is in the future; a time that is not UTC needs its offset, as in +01:00"
        )
    split = options.split
    if split_name and not split:
        split = _look_up_value(split_name, SPLIT_VALUES, f"{location}: unknown split", "use train, validation or test")
    hateful = _look_up_value(
        row["label"], label_values, f"{location}: unknown label", "map it with --hateful or --benign"
    )
    kind = _look_up_value(
        row.get("kind") or "import", KIND_VALUES, f"{location}: unknown kind", "use review, appeal or import"
    )
    scope = _look_up_value(
        row.get("scope") or "meme", SCOPE_VALUES, f"{location}: unknown scope", "use meme, source or object"
    )
    is_quarantine = bool(hateful) and normalize_name(str(row["label"])) in QUARANTINE_VALUES
    if scope != "meme" and (is_quarantine or not image):
        raise CamuError(f"{location}: the scope {scope} needs a uri, and an outcome other than quarantine")
    label = Label(
        *(sha256 and sha256.lower(), text, hateful, split, moderator, decided_at, options.ordinary, options.weight),
        rule_id=rule_id,
        target_groups=_parse_target_groups(row.get("target_groups")),
        note=note,
        metadata=serialize_metadata(row["metadata"]) if row["metadata"] else None,
        kind=kind,
        scope=scope,
        quarantined=is_quarantine or None,
    )
    return ParsedRow(location, label, image)


def _parse_target_groups(value: object) -> tuple[str, ...] | None:
    """Accept a list, or text such as `women; muslims` and `['women', 'muslims']`."""
    items = value if isinstance(value, list) else re.split(r"[,;|]", str(value or "").strip("[]"))
    return tuple(dict.fromkeys(filter(None, (str(item).strip(" '\"").lower() for item in items)))) or None


def _look_up_value[T](value: object, mapping: Mapping[str, T], message: str, hint: str) -> T:
    if normalize_name(str(value)) not in mapping:
        raise CamuError(f"{message} {value!r}; {hint}")
    return mapping[normalize_name(str(value))]
