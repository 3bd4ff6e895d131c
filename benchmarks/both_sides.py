"""Trains on memes whose label depends on both the image and the text: `uv run python -m benchmarks.both_sides`."""

import json
import os
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.tables import format_auroc, print_row
from camu_cli.main import main as run_camu
from examples.make_memes import draw_meme, load_photograph

MEME_COUNT, TEST_MEME_COUNT = 400, 120
PHOTOGRAPHS_BY_CLASS = (("chelsea", "coffee", "grass"), ("rocket", "brick", "hubble_deep_field"))
TOP_TEXTS = ("Look at this", "Here it is", "Every single day", "My neighbour says", "Trust me", "Guess what")
BOTTOM_TEXTS_BY_CLASS = (
    ("so warm today", "what a hot summer", "it is boiling here", "the heat is back"),
    ("so cold today", "what an icy winter", "it is freezing here", "the snow is back"),
)


def main(directory: Path) -> None:
    rng, rows, class_pairs = Random(0), [], []
    photographs = [[load_photograph(name) for name in names] for names in PHOTOGRAPHS_BY_CLASS]
    for index in range(MEME_COUNT):
        image_class, text_class = index % 2, index // 2 % 2
        photograph = rng.choice(photographs[image_class])
        left, top, right, bottom = (rng.uniform(0, 0.25) * side for side in photograph.size * 2)
        crop = photograph.crop((left, top, photograph.width - right, photograph.height - bottom))
        image = draw_meme(crop, rng.choice(TOP_TEXTS), rng.choice(BOTTOM_TEXTS_BY_CLASS[text_class]))
        image.save(directory / f"{index}.jpg")
        split = "test" if index < TEST_MEME_COUNT else None
        rows.append({"image": f"{index}.jpg", "label": image_class ^ text_class, "split": split})
        class_pairs.append((image_class, text_class))
    labels_path = directory / "labels.jsonl"
    labels_path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    hateful = np.array([row["label"] for row in rows], bool)
    for modality, classes in zip(("image", "text"), np.array(class_pairs, float).T, strict=True):
        print_row(f"The {modality} class alone", format_auroc(hateful, classes))
    os.environ["CAMU_HOME"] = str(directory / "home")
    for arguments in (["labels", "import", str(labels_path)], ["retrain"], ["evaluate", "--depth", "screen"]):
        if run_camu(arguments):
            raise SystemExit(1)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
