"""Selects real memes for the benchmarks. Settings are chosen on the tuning half, and figures come from the other."""

from pathlib import Path
from random import Random

import pandas as pd

HALVES = ("tuning", "evaluation")
SCREENSHOT_COUNT, HATEFUL_COUNT = 40, 10  # with 150 ordinary memes, 5% of a stream is hateful


def list_images(directory: Path) -> list[Path]:
    return sorted(
        path for path in directory.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png", ".gif", ".webp")
    )


def select_half(paths: list[Path], half: str) -> list[Path]:
    return paths[HALVES.index(half) :: 2]


def list_stream(data_directory: Path, half: str) -> list[Path]:
    """Return ordinary memes, inoffensive MultiOFF screenshots and hateful Multi3Hate memes, in a random order."""
    rng, multioff = Random(0), pd.read_csv(data_directory / "multioff" / "Training_meme_dataset.csv")
    inoffensive = set(multioff.image_name[multioff.label != "offensive"])
    hateful = set(pd.read_csv(data_directory / "multi3hate" / "en.csv").query("label == 1").image)
    paths = select_half(list_images(data_directory / "ordinary_memes"), half)
    for name, file_names, count in (
        ("multioff", inoffensive, SCREENSHOT_COUNT),
        ("multi3hate/en", hateful, HATEFUL_COUNT),
    ):
        paths += rng.sample(
            [path for path in select_half(list_images(data_directory / name), half) if path.name in file_names], count
        )
    return rng.sample(paths, len(paths))
