"""`camu labels`."""

import sys
from argparse import Namespace
from contextlib import nullcontext

from camu_cli.printing import read_cursor, sanitize_text
from camu_lib.config.settings import Settings
from camu_lib.labels.decisions import make_decision, propagate_decisions, retract_decisions
from camu_lib.labels.merging import Conflict
from camu_lib.reporting.review_queue import QueuePartition
from camu_lib.store.snapshot import open_snapshot
from camu_lib.types import Label
from camu_lib.utils.csv_escaping import write_csv

MAX_CONFLICT_COUNT = 20  # that are printed for one file


def run_command(arguments: Namespace, settings: Settings) -> int:
    actions = {"set": set_label, "retract": retract_labels, "import": import_files, "export": export_queue}
    return actions[arguments.action](arguments, settings)


def set_label(arguments: Namespace, settings: Settings) -> int:
    is_quarantine = arguments.outcome == "quarantine"
    decision = Label(
        sha256=None,
        text=None,
        hateful=arguments.outcome != "benign",
        quarantined=is_quarantine or None,
        target_groups=tuple(dict.fromkeys(map(str.lower, arguments.target_group))) or None,
        **{name: getattr(arguments, name) for name in ("moderator", "rule_id", "note", "kind", "scope")},
    )
    is_overridden = make_decision(settings, arguments.target, decision)
    print(f"Decision stored: {arguments.outcome}.", flush=True)
    if is_overridden:
        print("The meme is in quarantine, so it stays hateful. `camu quarantine release` ends the quarantine.")
    propagate_decisions(settings, publish=not arguments.no_snapshot)
    return 0


def retract_labels(arguments: Namespace, settings: Settings) -> int:
    print(f"{retract_decisions(settings, arguments.targets, arguments.scope, arguments.by):,} labels retracted.")
    propagate_decisions(settings, publish=not arguments.no_snapshot)
    return 0


def import_files(arguments: Namespace, settings: Settings) -> int:
    from camu_lib.labels.importer import import_labels
    from camu_lib.labels.parser import ImportOptions

    label_values = dict.fromkeys(arguments.hateful, True) | dict.fromkeys(arguments.benign, False)
    options = ImportOptions(
        arguments.images, arguments.split, label_values, dict(arguments.column), arguments.ordinary, arguments.weight
    )
    results, repost_count = import_labels(settings, arguments.files, options)
    for result in results:
        merged, prefix = result.merged, f"{sanitize_text(result.path)}: " if len(results) > 1 else ""
        for error in result.errors:
            print(f"Skipped {sanitize_text(error)}", file=sys.stderr)
        print(
            f"{prefix}{merged.added_count:,} labels added, {len(result.labels) - merged.added_count:,} already known, "
            f"{result.blank_count:,} rows blank, {len(result.errors):,} skipped."
        )
        if merged.superseded_count:
            print(
                f"{merged.superseded_count:,} known rows contradict a later decision, which stands. "
                "To decide again, give the row a decided_at, or use `camu labels set`."
            )
        for conflict in merged.conflicts[:MAX_CONFLICT_COUNT]:
            print(sanitize_text(_describe_conflict(conflict)))
        if (remaining_count := len(merged.conflicts) - MAX_CONFLICT_COUNT) > 0:
            print(f"The rows of {remaining_count:,} more memes disagree; `label_history` has them.")
        if text_only_count := sum(label.sha256 is None for label in result.labels):
            print(f"{text_only_count:,} have no image or sha256: they train models, and affect no verdict.")
    if repost_count:
        print(f"{repost_count:,} pairs of memes were matched as reposts. Reposts share a split and a verdict.")
    return 0 if all(result.labels for result in results) else 1


def _describe_conflict(conflict: Conflict) -> str:
    first = conflict.labels[0]
    rulings = ", ".join(
        f"{label.moderator or 'an unnamed moderator'} says {'hateful' if label.hateful else 'benign'}"
        for label in conflict.labels
    )
    outcome = "It is disputed, and queued for another decision" if conflict.is_disputed else "The latest applies"
    return f"Moderators disagree about {first.uri or first.sha256 or (first.text or '')[:60]}: {rulings}. {outcome}."


def export_queue(arguments: Namespace, settings: Settings) -> int:
    """An existing file is never overwritten, since it may hold decisions. The byte-order mark is for Excel."""
    with open_snapshot(settings.home) as db:
        cursor, path = db.execute(*QueuePartition(*arguments.part).build_query(arguments.limit)), arguments.file
        with path.open("x", encoding="utf-8-sig", newline="") if path else nullcontext(sys.stdout) as file:
            write_csv(file, *read_cursor(cursor))
    return 0
