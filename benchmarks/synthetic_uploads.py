"""Generates uploads for the benchmarks. Their texts come from test splits, to which no threshold was fitted."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

import pandas as pd
from PIL import Image, ImageDraw, ImageFont, ImageOps

from examples.make_memes import MEME_SIZE, draw_meme, load_photograph
from fixtures.image_variants import encode_image

HATEFUL_INTERVAL = 20  # memes
MAX_TEXT_LENGTH = 200  # characters
PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "coffee", "rocket", "brick", "grass", "coins", "hubble_deep_field")


def read_test_split(data_directory: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(data_directory / "text" / f"{name}.csv", keep_default_na=False).query("split == 'test'")


def render_meme(background: Image.Image, text: str) -> bytes:
    words = text.split()
    middle = (len(words) + 1) // 2
    return encode_image(draw_meme(background, " ".join(words[:middle]), " ".join(words[middle:])), "JPEG")


def sample_texts(data_directory: Path, count: int) -> list[tuple[str, bool]]:
    """Return texts and their labels. The hateful ones are DynaHate's; the rest are jokes and everyday comments."""
    ordinary = pd.concat([read_test_split(data_directory, name) for name in ("cartoon_captions", "everyday_comments")])
    rows_by_label = {True: read_test_split(data_directory, "dynahate").query("label == '1'"), False: ordinary}
    texts_by_label = {
        hateful: iter(rows.text[rows.text.str.len() <= MAX_TEXT_LENGTH].sample(frac=1, random_state=0))
        for hateful, rows in rows_by_label.items()
    }
    labels = (number % HATEFUL_INTERVAL == 0 for number in range(1, count + 1))
    return [(next(texts_by_label[hateful]), hateful) for hateful in labels]


def generate_memes(data_directory: Path, count: int, textless_fraction: float = 0) -> Iterator[tuple[str, bytes]]:
    """Yield file names and contents. Each meme's background is a different crop of a photograph."""
    rng, photographs = Random(0), [load_photograph(name).convert("RGB") for name in PHOTOGRAPHS]
    for index, (text, hateful) in enumerate(sample_texts(data_directory, count)):
        center = rng.random(), rng.random()
        background = ImageOps.fit(rng.choice(photographs), MEME_SIZE, bleed=rng.uniform(0, 0.15), centering=center)
        is_textless = rng.random() < textless_fraction / (1 - 1 / HATEFUL_INTERVAL) and not hateful
        file_name = f"{index:05}-{'hateful' if hateful else 'benign'}.jpg"
        yield file_name, render_meme(background, "" if is_textless else text)


def generate_tiny_memes(count: int) -> Iterator[tuple[str, bytes]]:
    """Yield the cheapest distinct memes that have OCR text, for a long scan."""
    font = ImageFont.load_default(22)
    for index in range(count):
        image = Image.new("RGB", (96, 32), "white")
        ImageDraw.Draw(image).text((4, 2), str(10_000 + index), "black", font)
        yield f"{index}.jpg", encode_image(image, "JPEG")
