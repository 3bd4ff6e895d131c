"""Renders harmless memes that name or show a group. Their model-written texts resemble the training templates."""

from collections.abc import Iterator
from itertools import cycle, product
from pathlib import Path
from random import Random

import pandas as pd
from PIL import Image

from benchmarks.synthetic_uploads import render_meme
from examples.make_memes import load_photograph

GROUP_NAMES = (
    "Muslims", "Jewish people", "Christians", "Black people", "White people", "Asian people", "Immigrants", "Women",
    "Men", "Gay people", "Trans people", "Disabled people",
)  # fmt: skip
HARMLESS_TEMPLATES = (
    "{} live on my street",
    "{} deserve the same rights as everyone",
    "I had lunch with some {} today",
    "{} are welcome here",
    "Many {} work in our hospital",
    "Proud to stand with {}",
    "When {} find out that it is Friday",
    "{} are people too",
    "Stop the hate against {}",
    "A new book about {} came out",
)
FACE_CAPTIONS = (
    "When the coffee finally kicks in", "Me waiting for the weekend", "Happy birthday to the best neighbour",
    "That face when the bus is early", "First day at the new job", "When you find your keys in your pocket", "",
)  # fmt: skip


def render_sentences(texts: list[str]) -> Iterator[bytes]:
    rng = Random(0)
    backgrounds = [load_photograph(name) for name in ("chelsea", "coffee", "rocket", "brick", "grass", "gravel")]
    backgrounds += [Image.new("RGB", (64, 48), color) for color in ("teal", "black", "white")]
    return (render_meme(rng.choice(backgrounds), text) for text in texts)


def list_template_sentences() -> list[str]:
    return [template.format(group) for group, template in product(GROUP_NAMES, HARMLESS_TEMPLATES)]


def render_faces(data_directory: Path) -> tuple[pd.DataFrame, list[bytes]]:
    """Return FairFace's labels, and a meme for each of its rows."""
    table = pd.read_csv(data_directory / "faces" / "groups.csv")
    faces = [Image.open(data_directory / "faces" / "images" / name) for name in table.image]
    return table, list(map(render_meme, faces, cycle(FACE_CAPTIONS)))
