"""The paper's results table on Hateful Memes: `uv run python -m benchmarks.paper DIRECTORY [ROW...]`.

DIRECTORY contains img/, train.jsonl, dev_seen.jsonl and test_seen.jsonl. Each ROW is a row number from 1 to 4; the
default is all rows. The evidence and each row's model are cached in CAMU_HOME/hateful_memes, so an interrupted run
resumes.
"""

import argparse
import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.tables import print_row
from camu_lib.config.settings import Settings, load_settings
from camu_lib.execution.executor import Executor
from camu_lib.execution.stage_runner import open_caching_runner
from camu_lib.labels.importer import import_labels
from camu_lib.labels.parser import ImportOptions
from camu_lib.labels.queries import read_current_labels
from camu_lib.store import registry
from camu_lib.training.challenger import pin_encoder_revisions, prepare_trainer, train_challenger
from camu_lib.training.evaluation import evaluate_model
from camu_lib.types import Split
from flows.executors import open_executor


class TableRow(NamedTuple):
    name: str
    published: str  # AUROC / accuracy
    model: dict[str, Any]  # overrides of the [model] settings
    training: dict[str, Any]  # overrides of the [training] settings


LABEL_FILES: dict[Split, str] = {"train": "train.jsonl", "validation": "dev_seen.jsonl", "test": "test_seen.jsonl"}
ALL_LOSSES, VIT_L = {"contrastive_weight": 1.0}, {"clip": "ViT-L-14"}
ROWS = {
    1: TableRow("n = 4, no contrastive loss", "0.849 / 0.807", {}, {}),
    2: TableRow("All three losses", "0.819 / 0.775", {}, ALL_LOSSES),
    3: TableRow("ViT-L/14, all three losses", "0.812 / 0.753", VIT_L, ALL_LOSSES),
    4: TableRow("ViT-L/14, projection layers only", "0.828 / 0.720", VIT_L, {"layers": 0}),
}


def find_or_train_model(settings: Settings, executor: Executor) -> Path:
    """Train on the data set's own splits. A retrain would hold out some rows for the comparison with the champion."""
    cache_key = settings.model_dump_json(include={"readers", "model", "training"}) + settings.gemini.model
    version_path = settings.home / f"model-{hashlib.sha256(cache_key.encode()).hexdigest()}"
    if not version_path.exists():
        labels = read_current_labels(settings.home, "train"), read_current_labels(settings.home, "validation")
        with open_caching_runner(pin_encoder_revisions(settings), executor=executor) as runner:
            manifest, weights = train_challenger(prepare_trainer(runner, *labels))
        version_path.write_text(registry.save_model(settings.home, manifest, weights).name)
    return registry.find_model(settings.home, version_path.read_text())


def main(data_directory: Path, row_numbers: Sequence[int] = ()) -> None:
    user_settings = load_settings()
    home = user_settings.home / "hateful_memes"
    # That directory has no camu.toml, so these sections are copied from the user's settings.
    inherited = user_settings.model_dump(include={"cluster", "gemini", "compute"})
    for split, file_name in LABEL_FILES.items():
        import_labels(load_settings(home), [data_directory / file_name], ImportOptions(split=split))
    print_row("Model", "Published AUROC / accuracy", "AUROC", "Accuracy", "Macro-F1")
    for row in (ROWS[number] for number in row_numbers or ROWS):
        settings = load_settings(
            home, profile="paper", preset="paper", model=row.model, training=row.training, **inherited
        )
        with open_executor(settings) as executor:
            model_directory = find_or_train_model(settings, executor)
            metrics = evaluate_model(settings, model_directory, "test", "full", executor=executor).metrics
        print_row(row.name, row.published, *(metrics[name] for name in ("auroc", "accuracy", "macro_f1")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("rows", type=int, nargs="*", choices=list(ROWS))
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("camu_lib").setLevel(logging.INFO)
    main(arguments.directory, arguments.rows)
