"""Writes the label files for the starter's stage 2 or 3.

Run it with `uv run python -m recipes.sample_starter_labels DATA STAGE OUTPUT_DIRECTORY`.
"""

import sys
from pathlib import Path

import pandas as pd

from camu_lib.training.data.general_examples import generate_general_examples

MAX_TEXT_LENGTH = 200  # bytes of UTF-8; a longer text is unlike a meme's, and costs more to train on
HATEFUL_LABELS = ("1", "hatespeech")
# By output file and data set: the number of training rows in stage 2, and of validation rows.
ROW_COUNTS = {
    "hard": {
        "dynahate": (6500, 700),
        "measuring_hate_speech": (400, 0),
        "sbic": (2200, 200),
        "implicit_hate": (1500, 150),
        "edos": (1300, 80),
        "gahd": (1400, 80),
        "cold": (900, 50),
    },
    "ordinary": {"cartoon_captions": (1500, 250), "everyday_comments": (1000, 250)},
}
STAGE_3_TRAIN_COUNTS = {"dynahate": 1000, "sbic": 150, "cartoon_captions": 200, "everyday_comments": 100}
GENERAL_EXAMPLE_COUNTS, GENERAL_HATEFUL_FRACTION = {2: 6000, 3: 3000}, 0.22


def sample_rows(path: Path, stage: int, train_count: int, validation_count: int) -> pd.DataFrame:
    table = pd.read_csv(path, keep_default_na=False, dtype=str)
    table = table[table.text.str.encode("utf-8").str.len() <= MAX_TEXT_LENGTH]
    table = table.assign(label=table.label.isin(HATEFUL_LABELS).astype(int))[["text", "label", "split"]]
    counts = {
        "train": train_count if stage == 2 else STAGE_3_TRAIN_COUNTS.get(path.stem, 0),
        "validation": validation_count,
    }
    return pd.concat(
        table[table.split == split].sample(count, random_state=stage - 2) for split, count in counts.items()
    )


def main(data_directory: Path, stage: int, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    for file_name, counts in ROW_COUNTS.items():
        rows = pd.concat(sample_rows(data_directory / "text" / f"{name}.csv", stage, *counts[name]) for name in counts)
        rows.drop_duplicates("text").to_csv(output_directory / f"{file_name}.csv", index=False)
    labels = generate_general_examples(GENERAL_EXAMPLE_COUNTS[stage], GENERAL_HATEFUL_FRACTION, f"stage {stage}")
    rows = pd.DataFrame({"text": label.text, "label": int(bool(label.hateful)), "split": "train"} for label in labels)
    rows.to_csv(output_directory / "general.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
