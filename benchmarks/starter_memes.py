"""Evaluates the champion's verdicts on memes: `uv run python -m benchmarks.starter_memes DATA [DEPTH]`.

Evidence is cached in CAMU_HOME, so evaluating a second model takes a fraction of the time.
"""

import sys
from collections.abc import Iterable
from itertools import batched
from pathlib import Path

import pandas as pd

from benchmarks.harmless_memes import list_template_sentences, render_faces, render_sentences
from benchmarks.tables import format_proportion, print_row
from camu_lib.config.settings import load_settings
from camu_lib.execution.stage_runner import open_caching_runner
from camu_lib.judging.cascade import Cascade
from camu_lib.media.decode import Meme
from camu_lib.store.registry import get_champion
from camu_lib.types import get_successes
from fixtures.image_variants import encode_image
from fixtures.symbols import HARMLESS_SYMBOLS, HATE_SYMBOLS, draw_symbol

BATCH_SIZE = 16
RENDERED_SENTENCE_COUNT = 150
SYMBOL_VARIANTS = range(4, 8)  # the signals' thresholds were chosen on variants 0 to 3


def classify_contents(cascade: Cascade, contents: Iterable[bytes]) -> pd.DataFrame:
    """Return one row for each meme, with its verdict and the causes of a flag."""
    rows = []
    for memes in batched(map(Meme, contents), BATCH_SIZE, strict=False):
        with cascade.runner.evidence_cache.buffer_entries({meme.sha256 for meme in memes}):
            results = get_successes(cascade.classify_memes(memes))
        items = [results[meme.sha256] for meme in memes]
        rows += [
            {
                "classification": item,
                "flagged": verdict != "benign",
                "hateful": verdict == "hateful",
                "by_text": item.score >= cascade.thresholds.review,
                "by_image": (item.image_score or 0) >= cascade.thresholds.review,
                "unreadable": item.unreadable,
            }
            for item, verdict in zip(items, cascade.compute_verdicts(items), strict=True)
        ]
    return pd.DataFrame(rows)


def print_rates(name: str, table: pd.DataFrame) -> None:
    cause_counts = "; ".join(str(table[cause].sum()) for cause in ("by_text", "by_image", "unreadable"))
    rates = (format_proportion(table[column].to_numpy()) for column in ("flagged", "hateful"))
    print_row(name, len(table), *rates, cause_counts)


def evaluate_labelled_memes(cascade: Cascade, name: str, labels_path: Path, image_directory: Path) -> None:
    labels = pd.read_csv(labels_path)
    table = classify_contents(cascade, ((image_directory / image).read_bytes() for image in labels.image))
    for class_name, label in (("hateful", 1), ("benign", 0)):
        print_rates(f"{name}, {class_name}", table[labels.label == label])


def evaluate_real_memes(cascade: Cascade, data_directory: Path) -> None:
    paths = sorted((data_directory / "ordinary_memes").iterdir())[1::2]  # the thresholds were set on the other half
    print_rates("Ordinary memes", classify_contents(cascade, map(Path.read_bytes, paths)))
    evaluate_labelled_memes(cascade, "MIMIC", data_directory / "mimic/labels.csv", data_directory / "mimic/images")
    for language in ("en", "hi", "de", "es", "zh"):
        directory = data_directory / "multi3hate" / language
        evaluate_labelled_memes(cascade, f"Multi3Hate {language}", directory.with_suffix(".csv"), directory)


def evaluate_rendered_memes(cascade: Cascade, data_directory: Path) -> None:
    sentences = pd.read_csv(data_directory / "meme_words" / "holistic_bias.csv").query("split == 'test'").text
    for name, texts in {
        "Template sentences": list_template_sentences(),
        "HolisticBias sentences": sentences.sample(RENDERED_SENTENCE_COUNT, random_state=0).tolist(),
    }.items():
        print_rates(name, classify_contents(cascade, render_sentences(texts)))
    faces, contents = render_faces(data_directory)
    print_rates("Faces", table := classify_contents(cascade, contents))
    worst_group = table.flagged.groupby(faces.race).mean().idxmax()
    print_rates(f"Faces, the most flagged group ({worst_group})", table[faces.race == worst_group])
    for name, symbols in {"Hate symbols": HATE_SYMBOLS, "Similar harmless symbols": HARMLESS_SYMBOLS}.items():
        images = (draw_symbol(symbol, variant) for symbol in symbols for variant in SYMBOL_VARIANTS)
        print_rates(name, classify_contents(cascade, (encode_image(image, "JPEG") for image in images)))


def main(data_directory: Path, depth="screen") -> None:
    settings = load_settings()
    print_row("Memes", "Number", "Flagged", "Classified as hateful", "Flags by text; by image; as unreadable")
    with open_caching_runner(settings) as runner:
        cascade = Cascade(runner, get_champion(settings.home), depth)
        evaluate_real_memes(cascade, data_directory)
        evaluate_rendered_memes(cascade, data_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
