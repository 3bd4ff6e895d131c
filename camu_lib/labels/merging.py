"""Merges the rows of one label file with the stored decisions: it skips known rows, and finds disagreements."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import batched, chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from camu_lib.labels.storage import get_subject, store_decisions, update_labelled_verdicts
from camu_lib.store.database import fetch_records, open_transaction
from camu_lib.types import Label

# The subjects in one transaction. A meme costs far more than a text, because its verdicts are recomputed.
MEME_BATCH_SIZE, TEXT_BATCH_SIZE = 200, 20_000
# A known row may correct these columns. They never decide a verdict.
DETAIL_COLUMNS = ("text", "ordinary", "weight", "rule_id", "target_groups", "note", "metadata")
STORED_LABELS_SQL = f"""
    SELECT seq, subject, scope, source, uri, hateful, quarantined, decided_by AS moderator,
        if(is_dated, decided_at, NULL) AS decided_at, {", ".join(DETAIL_COLUMNS)}
    FROM labels WHERE subject IN (SELECT unnest(?)) ORDER BY labels.decided_at, seq
"""
UPDATE_DETAILS_SQL = f"""
    UPDATE labels SET {", ".join(f"{name} = corrected.{name}" for name in DETAIL_COLUMNS)}
    FROM corrected WHERE labels.seq = corrected.seq
"""
type Target = tuple[str, str, str | None]  # the subject, the scope, and the source or URI that the scope names


class Conflict(NamedTuple):
    labels: list[Label]
    is_disputed: bool  # otherwise the last of them applies


@dataclass
class MergeResult:
    added_count: int = 0
    superseded_count: int = 0  # the targets whose rows are all known, and contradict a later decision
    conflicts: list[Conflict] = field(default_factory=list)


def merge_labels(home: Path, labels: Sequence[Label], origin: str) -> MergeResult:
    """A killed import has stored whole targets, so importing the file again completes it."""
    labels_by_target: dict[Target, list[Label]] = defaultdict(list)
    for label in labels:
        labels_by_target[_get_target(get_subject(label), label)].append(label)
    memes = [item for item in labels_by_target.items() if item[1][0].sha256]
    texts = [item for item in labels_by_target.items() if not item[1][0].sha256]
    result = MergeResult()
    for batch in chain(batched(memes, MEME_BATCH_SIZE, strict=False), batched(texts, TEXT_BATCH_SIZE, strict=False)):
        with open_transaction(home) as db:
            _merge_batch(db, dict(batch), origin, result)
    return result


def _merge_batch(
    db: DuckDBPyConnection, labels_by_target: dict[Target, list[Label]], origin: str, result: MergeResult
) -> None:
    stored_by_target: dict[Target, dict[int, Label]] = defaultdict(dict)  # by seq, in decision order
    for row in fetch_records(db, STORED_LABELS_SQL, [[subject for subject, _, _ in labels_by_target]]):
        seq, subject = row.pop("seq"), row.pop("subject")
        row["target_groups"] = row["target_groups"] and tuple(row["target_groups"])
        label = Label(None, **row)
        stored_by_target[_get_target(subject, label)][seq] = label
    added_labels, corrections = [], dict[int, tuple[Label, dict[str, Any]]]()
    for target, labels in labels_by_target.items():
        labels, stored = _remove_repeats(labels), stored_by_target[target]
        conflict, is_known = _find_conflict(labels), True
        for label, seq in _pair_with_stored(labels, stored):
            if seq is None:
                is_disputed = conflict is not None and conflict.is_disputed and label in conflict.labels
                added_labels.append(replace(label, disputed=is_disputed))
                is_known = False
            elif details := _merge_details(stored[seq], label):
                corrections[seq] = label, details
        if is_known:
            result.superseded_count += not conflict and labels[-1].hateful != list(stored.values())[-1].hateful
        elif conflict:
            result.conflicts.append(conflict)
    if corrections:
        db.register("corrected", pa.Table.from_pylist([{"seq": seq} | item[1] for seq, item in corrections.items()]))
        db.execute(UPDATE_DETAILS_SQL)
    store_decisions(db, added_labels, origin, from_file=True)
    update_labelled_verdicts(db, [label for label, _ in corrections.values()])
    result.added_count += len(added_labels)


def _get_target(subject: str, label: Label) -> Target:
    return subject, label.scope, {"source": label.source, "object": label.uri}.get(label.scope)


def _get_moderator_key(label: Label) -> str:
    return (label.moderator or "").casefold()


def _get_identity(label: Label) -> tuple[object, ...]:
    """It does not depend on the file, so a row is known in any later version of a sheet."""
    return label.hateful, bool(label.quarantined), _get_moderator_key(label), label.decided_at


def _remove_repeats(labels: Sequence[Label]) -> list[Label]:
    """Order the rows by time, and drop each one that its moderator's next row repeats."""
    ordered = sorted(labels, key=lambda label: label.decided_at or datetime.max)
    next_identities, retained = dict[str, tuple[object, ...]](), []
    for label in reversed(ordered):
        if next_identities.get(_get_moderator_key(label)) != _get_identity(label):
            retained.append(label)
        next_identities[_get_moderator_key(label)] = _get_identity(label)
    return retained[::-1]


def _pair_with_stored(labels: Sequence[Label], stored: dict[int, Label]) -> Iterator[tuple[Label, int | None]]:
    """Yield each row with the seq of its stored decision. A change of mind and back needs a second stored one."""
    seqs, occurrences = defaultdict(list), Counter[tuple[object, ...]]()
    for seq, label in stored.items():
        seqs[_get_identity(label)].append(seq)
    for label in labels:
        identity = _get_identity(label)
        yield label, next(iter(seqs[identity][occurrences[identity] :]), None)
        occurrences[identity] += 1


def _merge_details(stored: Label, label: Label) -> dict[str, Any]:
    """Return nothing if the row corrects no detail."""
    stored_details = {name: getattr(stored, name) for name in DETAIL_COLUMNS}
    details = stored_details | {name: value for name in DETAIL_COLUMNS if (value := getattr(label, name)) is not None}
    return {} if details == stored_details else details


def _find_conflict(labels: Sequence[Label]) -> Conflict | None:
    """Moderators who disagree at the same time, or with no times, have a dispute. An appeal settles earlier rows."""
    open_labels: dict[str, Label] = {}  # each moderator's last row
    for label in labels:
        if label.kind == "appeal" or label.hateful is None or label.quarantined:
            open_labels.clear()
        else:
            key = _get_moderator_key(label) or f" {label.hateful}"  # unnamed rows may have different authors
            open_labels.pop(key, None)
            open_labels[key] = label
    if len({label.hateful for label in open_labels.values()}) < 2:
        return None
    simultaneous = [label for label in labels if label.decided_at == labels[-1].decided_at]
    if len({label.hateful for label in open_labels.values() if label.moderator and label in simultaneous}) == 2:
        return Conflict([label for label in simultaneous if not label.quarantined and label.kind != "appeal"], True)
    return Conflict(list(open_labels.values()), False)
