"""The argument parser. It imports no heavy library, so that `--help` is fast."""

import argparse
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import get_args

from camu_lib.types import Scope, convert_to_utc, get_utc_now

DEPTHS = ("auto", "screen", "full")
SPLITS = ("train", "validation", "test")
LABEL_COLUMNS = (
    *("label", "image", "sha256", "text", "split", "decided_by", "decided_at"),
    *("rule_id", "target_groups", "note", "kind", "scope"),
)
JSON_RUN_HELP = "print the result as one JSON object, and the log as JSON lines"
DEPTH_HELP = (
    "screen: OCR text only; full: also detection and captions; auto (default): full above the screening threshold"
)


def parse_time(text: str) -> datetime:
    try:
        if match := re.fullmatch(r"(\d+)([hd])", text):
            return get_utc_now() - timedelta(hours=int(match[1]) * (24 if match[2] == "d" else 1))
        return convert_to_utc(datetime.fromisoformat(text))
    except ValueError, OverflowError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not in the form 2026-01-31, 2026-01-31T14:00Z, 36h or 7d"
        ) from None


def build_number_parser[T](
    convert: Callable[[str], T], is_valid: Callable[[T], bool], expected: str
) -> Callable[[str], T]:
    def parse_number(text: str) -> T:
        with suppress(ValueError):
            if is_valid(value := convert(text)):
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not {expected}")

    return parse_number


parse_positive_count = build_number_parser(int, lambda value: 0 < value < 2**53, "an integer of 1 or more")
parse_worker_count = build_number_parser(int, lambda value: 0 <= value <= 1024, "an integer from 0 to 1024")
parse_port = build_number_parser(int, lambda value: 0 < value < 2**16, "an integer from 1 to 65535")
parse_hours = build_number_parser(float, lambda value: 0 < value < math.inf, "a number above 0")
parse_fraction = build_number_parser(float, lambda value: 0 < value <= 1, "a number above 0 and at most 1")


def parse_column_mapping(text: str) -> tuple[str, str]:
    name, _, header = text.partition("=")
    if name not in LABEL_COLUMNS or not header:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not NAME=HEADING, where NAME is one of {', '.join(LABEL_COLUMNS)}"
        )
    return name, header


def parse_variable(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def parse_partition(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)) or not 0 < int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not in the form 2/3, for the second of three")
    return int(match[1]), int(match[2])


def parse_name(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise argparse.ArgumentTypeError(f"{text!r} is blank, or has a character that cannot be printed")
    return text.strip()


def escape_argument(text: str) -> str:
    """An argument can contain bytes that are not valid UTF-8, which the database refuses."""
    return os.fsencode(text).decode(errors="backslashreplace")


def add_decision_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--scope",
        choices=get_args(Scope),
        default="meme",
        help="meme (default): its duplicates and reposts everywhere; source: those in its source; object: this one",
    )
    command.add_argument(
        "--no-snapshot", action="store_true", help="emit the events, and leave the snapshot to the next publication"
    )


def add_quarantine_actions(command: argparse.ArgumentParser) -> None:
    actions = command.add_subparsers(dest="action", required=True, metavar="ACTION")
    actions.add_parser("list", help="show the memes in quarantine")
    for name, description in {
        "hold": "put a meme on legal hold, which prevents its erasure",
        "unhold": "lift a legal hold",
        "release": "end a quarantine; the meme stays hateful",
        "erase": "erase a meme and its reposts; it cannot be undone",
    }.items():
        action = actions.add_parser(name, help=description)
        action.add_argument("target", metavar="MEME", help="a URI, a path or a SHA-256")
        if name != "erase":
            action.add_argument("--by", type=parse_name, required=True, metavar="NAME", help="the admin")
        if name in ("hold", "release"):
            action.add_argument("--note", type=escape_argument, metavar="TEXT", help="such as a case number")


def add_hash_actions(command: argparse.ArgumentParser) -> None:
    actions = command.add_subparsers(dest="action", required=True, metavar="ACTION")
    import_command = actions.add_parser("import", help="add or replace a list; a meme that matches goes to review")
    import_command.add_argument("file", type=Path, help="a text file with one hash on each line")
    import_command.add_argument("--name", type=parse_name, help="default: the file's name, without its extension")
    actions.add_parser("export", help="print the hashes of the images that are labelled hateful")
    actions.add_parser("list", help="show every list")
    actions.add_parser("remove", help="remove a list and its matches").add_argument("name", type=parse_name)


def add_time_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--since", type=parse_time, metavar="TIME", help="only uploads from a UTC date or time, or 36h, 7d"
    )
    command.add_argument("--max-hours", type=parse_hours, metavar="H", help="start no batch after H hours")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="camu", description="Finds hateful memes.", epilog="State and camu.toml live in CAMU_HOME (~/.camu)."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    scan = commands.add_parser("scan", help="classify the new objects of a source, and publish the verdicts")
    scan.add_argument(
        "source",
        nargs="?",
        help="a name from [sources], a directory, an s3:// prefix, a list of URIs or an inventory's manifest.json",
    )
    scan.add_argument("--depth", choices=DEPTHS, help=DEPTH_HELP)
    add_time_arguments(scan)
    scan.add_argument("--limit", type=parse_positive_count, metavar="N", help="only the newest N")
    scan.add_argument("--include", action="append", default=[], metavar="GLOB", help="only keys that match; repeatable")
    scan.add_argument("--exclude", action="append", default=[], metavar="GLOB", help="no keys that match; repeatable")
    scan.add_argument("--dry-run", action="store_true", help="count the new objects, and run no model")
    scan.add_argument(
        "--sample", type=parse_positive_count, metavar="N", help="scan N at random, and estimate the rest"
    )
    scan.add_argument("--follow", action="store_true", help="consume the source's SQS queue, until stopped")
    scan.add_argument("--json", action="store_true", help=JSON_RUN_HELP)

    check = commands.add_parser("check", help="classify files and show the evidence, storing nothing")
    check.add_argument("files", nargs="+", type=Path, metavar="FILE")
    check.add_argument("--text", help="use this text instead of the OCR text")
    check.add_argument("--post-text", type=escape_argument, metavar="TEXT", help="the text of the post that shows it")
    check.add_argument("--depth", choices=DEPTHS, help=DEPTH_HELP)
    check.add_argument("--json", action="store_true", help="print a line of JSON for each file")

    sql = commands.add_parser("sql", help="query the published verdicts")
    sql.add_argument("query", nargs="?", help="SQL, or a shipped query's name; with none, they are listed")
    sql.add_argument(
        "--set", type=parse_variable, action="append", default=[], metavar="NAME=VALUE", help="for getvariable()"
    )
    formats = sql.add_mutually_exclusive_group()
    for name in ("csv", "json"):
        formats.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, default="table", help=f"print {name.upper()}"
        )

    explain = commands.add_parser("explain", help="show why one object got its verdict")
    explain.add_argument("uri", help="or its path, its key or its SHA-256")
    explain.add_argument("--json", action="store_true", help="print one JSON object")

    report = commands.add_parser("report", help="write a one-file HTML summary")
    report.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: report.html in CAMU_HOME")

    review = commands.add_parser("review", help="serve the moderators' review queue, until stopped")
    review.add_argument("--port", type=parse_port, help="default: 4300")
    review.add_argument("--host", help="default: 127.0.0.1; any other needs TLS or a trusted proxy")

    users = commands.add_parser("users", help="add, remove or list the users of the review application")
    actions = users.add_subparsers(dest="action", required=True, metavar="ACTION")
    add_user = actions.add_parser("add", help="add a user, or reset a password, and print a one-time link")
    add_user.add_argument("name", type=parse_name)
    add_user.add_argument("--role", choices=("moderator", "admin", "platform"), help="default: moderator")
    actions.add_parser("remove", help="remove a user, who is logged out at once").add_argument("name", type=parse_name)
    actions.add_parser("list", help="show every user")

    appeals = commands.add_parser("appeals", help="file an appeal, or list the open ones")
    actions = appeals.add_subparsers(dest="action", required=True, metavar="ACTION")
    file_appeal = actions.add_parser("file", help="queue an object for another moderator")
    file_appeal.add_argument("uri", help="or its path")
    file_appeal.add_argument("--reason", type=escape_argument, default="", metavar="TEXT", help="the author's words")
    actions.add_parser("list", help="show the open appeals")

    commands.add_parser("publish", help="apply the thresholds in the settings to the stored scores")

    labels = commands.add_parser("labels", help="make, import or retract moderators' decisions")
    actions = labels.add_subparsers(dest="action", required=True, metavar="ACTION")
    set_command = actions.add_parser("set", help="make one decision")
    set_command.add_argument("target", metavar="MEME", help="a URI, a path or a SHA-256")
    set_command.add_argument("outcome", choices=("hateful", "benign", "quarantine"))
    set_command.add_argument("--moderator", "--by", type=parse_name, required=True, metavar="NAME")
    set_command.add_argument("--rule-id", type=parse_name, metavar="ID", help="the rule that it breaks")
    set_command.add_argument(
        "--target-group", type=parse_name, action="append", default=[], metavar="GROUP", help="repeatable"
    )
    set_command.add_argument("--note", type=escape_argument, metavar="TEXT", help="it becomes the event's rationale")
    set_command.add_argument("--kind", choices=("review", "appeal"), default="review", help="default: review")
    add_decision_arguments(set_command)
    import_command = actions.add_parser("import", help="read CSV, JSON Lines or Parquet files, in order")
    import_command.add_argument("files", nargs="+", type=Path, metavar="FILE")
    import_command.add_argument(
        "--images", type=Path, metavar="DIR", help="the image directory (default: that of the file)"
    )
    import_command.add_argument("--split", choices=SPLITS, help="put every row in this split")
    import_command.add_argument(
        "--column",
        type=parse_column_mapping,
        action="append",
        default=[],
        metavar="NAME=HEADING",
        help="as in label=outcome",
    )
    for label in ("hateful", "benign"):
        import_command.add_argument(
            f"--{label}", action="append", default=[], metavar="WORD", help=f"a label that means {label}"
        )
    import_command.add_argument(
        "--ordinary", action="store_true", help="the rows are representative of uploads; thresholds are fitted on them"
    )
    import_command.add_argument(
        "--weight", type=parse_fraction, default=1.0, help="the fraction of epochs that train on each row"
    )
    export = actions.add_parser("export", help="write the review queue as CSV, with an empty label column")
    export.add_argument("file", type=Path, nargs="?", help="default: standard output")
    export.add_argument(
        "--part", type=parse_partition, default=(1, 1), metavar="K/N", help="the Kth of N partitions of the queue"
    )
    export.add_argument(
        "--limit", type=parse_positive_count, metavar="N", help="maximum number of memes (default: all)"
    )
    retract = actions.add_parser("retract", help="retract labels, so that the model's verdict applies")
    retract.add_argument("targets", nargs="+", metavar="MEME", help="a URI, a path or a SHA-256")
    retract.add_argument("--by", "--moderator", metavar="NAME", help="the moderator")
    add_decision_arguments(retract)

    add_quarantine_actions(commands.add_parser("quarantine", help="administer memes that may be illegal to hold"))

    retrain = commands.add_parser("retrain", help="train a model on the labels, and promote it if that is safe")
    retrain.add_argument("--force", action="store_true", help="train even if few labels are new")
    retrain.add_argument("--json", action="store_true", help=JSON_RUN_HELP)

    models = commands.add_parser("models", help="list models, or choose the one that scans use")
    actions = models.add_subparsers(dest="action", required=True, metavar="ACTION")
    actions.add_parser("list", help="show every model")
    actions.add_parser("promote", help="make a model the champion").add_argument("version", help="or `starter`")
    actions.add_parser("rollback", help="restore the previous champion and its scores")

    evaluate = commands.add_parser("evaluate", help="measure a model against labels")
    evaluate.add_argument("--split", choices=SPLITS, default="test")
    evaluate.add_argument("--model", metavar="VERSION", help="default: the champion")
    evaluate.add_argument("--baseline", metavar="VERSION", help="another model, to compare with on the same labels")
    evaluate.add_argument("--depth", choices=DEPTHS, help=DEPTH_HELP)
    evaluate.add_argument("--ocr", action="store_true", help="use the OCR text even where a label has a text")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")

    evaluate.add_argument("--policy", type=Path, metavar="FILE", help="measure the judge under this policy instead")

    judge = commands.add_parser("judge", help="qualify the VLM judge, or print its policy")
    actions = judge.add_subparsers(dest="action", required=True, metavar="ACTION")
    qualify = actions.add_parser("evaluate", help="measure the judge on the qualification set and on your labels")
    qualify.add_argument("--policy", type=Path, metavar="FILE", help="default: judge.policy_path")
    qualify.add_argument(
        "--limit", type=parse_positive_count, default=200, metavar="N", help="maximum number of labels (default: 200)"
    )
    qualify.add_argument("--json", action="store_true", help="print one JSON object")
    actions.add_parser("policy", help="print the policy in force, as a starting point for your own")

    rescore = commands.add_parser("rescore", help="apply the champion, the extractors and the policy to earlier memes")
    add_time_arguments(rescore)
    rescore.add_argument("--dry-run", action="store_true", help="count the memes, and run no model")

    add_hash_actions(commands.add_parser("hashes", help="import or export lists of PDQ hashes"))

    forget = commands.add_parser("forget", help="erase an object, or a meme everywhere; it cannot be undone")
    forget.add_argument("targets", nargs="*", metavar="URI|SHA256", help="an object's URI or path, or a meme's hash")
    forget.add_argument("--prefix", type=escape_argument, help="the objects whose URI starts with it, or a directory")
    forget.add_argument("--list", type=Path, metavar="FILE", help="the objects in a URI list, or one URI on each line")
    forget.add_argument(
        "--where", type=parse_variable, action="append", default=[], metavar="KEY=VALUE", help="in metadata; repeatable"
    )
    forget.add_argument("--yes", action="store_true", help="erase the objects that match, without a prompt")

    export = commands.add_parser("export", help="write new events and verdicts as partitioned Parquet")
    export.add_argument("destination", help="a directory or an s3:// prefix")

    metrics = commands.add_parser("metrics", help="print Prometheus metrics, or serve them")
    metrics.add_argument("--port", type=parse_port, help="serve them on this port, until stopped")
    metrics.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")

    backup = commands.add_parser("backup", help="write the database, models and images to a file, even during a scan")
    backup.add_argument("file", type=Path, help="the tar file to write")
    restore = commands.add_parser("restore", help="restore a backup to a CAMU_HOME that has no database")
    restore.add_argument("file", type=Path, help="a file from `camu backup`")

    up = commands.add_parser("up", help="run the scheduled scan and retrain on this machine, until stopped")
    up.add_argument("--port", type=parse_port, help="for the Prefect server (default: 4200)")
    up.add_argument(
        "--gpus", type=parse_worker_count, default=0, metavar="N", help="also run Dask, with a worker on each of N GPUs"
    )

    commands.add_parser("env", help="print the shell variables that connect `prefect` to the server of `camu up`")

    workers = commands.add_parser("workers", help="run this machine's workers for a Dask scheduler, until stopped")
    workers.add_argument("scheduler", help="as in tls://10.0.0.5:8786")
    workers.add_argument("--gpus", type=parse_worker_count, default=0, metavar="N", help="a worker on each of N GPUs")
    workers.add_argument(
        "--cpus", type=parse_worker_count, metavar="N", help="workers for OCR (default: one for each spare core)"
    )

    commands.add_parser("doctor", help="check settings, storage, weights, devices, the cluster and Gemini")
    return parser
