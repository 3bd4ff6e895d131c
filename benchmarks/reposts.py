"""Measures which altered memes match as reposts: `uv run python -m benchmarks.reposts DATA [SEED]`."""

import sys
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.tables import format_proportion, print_row
from camu_lib.labels.storage import store_decisions
from camu_lib.matching.perceptual_hash import HashedCrop, compute_hashed_crops, is_same_image
from camu_lib.matching.queries import add_labelled_hashes, find_labelled_candidates
from camu_lib.media.decode import decode_image
from camu_lib.store.database import open_transaction
from camu_lib.types import Label
from fixtures.image_alterations import build_blank_images, build_reposts, build_text_edits, reencode_image

MEMES_PER_SET = 60


def is_match_candidate(home: Path, original_crops: list[HashedCrop], altered_crops: list[HashedCrop]) -> bool:
    with open_transaction(home) as db:
        db.execute("DELETE FROM labelled_fingerprints")
        store_decisions(db, [Label("original", None, True)], "benchmark")
        add_labelled_hashes(db, {"original": [crop.hash for crop in original_crops]})
        return bool(find_labelled_candidates(db, {"altered": [crop.hash for crop in altered_crops]}))


def main(home: Path, data_directory: Path, seed: int) -> None:
    rng, matches_by_alteration, durations = Random(seed), defaultdict(list), []

    def compare_images(alteration: str, original: Image.Image, altered: Image.Image, is_repost: bool = False) -> None:
        start = time.perf_counter()
        original_crops, altered_crops = compute_hashed_crops(original), compute_hashed_crops(altered)
        is_match = is_same_image(original_crops, altered_crops)
        durations.append(time.perf_counter() - start)
        # An edit must fail the pixel comparison itself; a repost must also be found by the hash search.
        if is_match and is_repost:
            is_match = is_match_candidate(home, original_crops, altered_crops)
        matches_by_alteration[alteration].append(is_match)

    for directory_name in ("harmeme/images", "multioff/images", "multi3hate/en"):
        for path in rng.sample(sorted((data_directory / directory_name).iterdir()), MEMES_PER_SET):
            image = decode_image(path.read_bytes())
            reposts = build_reposts(image)
            for alteration, altered in (reposts | build_text_edits(image, rng)).items():
                compare_images(alteration, image, altered, is_repost=alteration in reposts)
    for _, rows in pd.read_csv(data_directory / "multi3hate" / "en.csv").groupby("template"):
        images = [decode_image((data_directory / "multi3hate" / "en" / name).read_bytes()) for name in rows.image]
        for first, second in combinations(images, 2):
            compare_images("The same template with different text", first, second)
    for image in build_blank_images(rng):
        compare_images("Blank or nearly blank, re-encoded", image, reencode_image(image))

    print_row("Alteration", "Pairs", "Matched")
    repost_matches = [is_match for alteration in reposts for is_match in matches_by_alteration[alteration]]
    for alteration, matches in ({"All reposts": repost_matches} | matches_by_alteration).items():
        print_row(alteration, len(matches), format_proportion(np.array(matches)))
    print(f"{1000 * np.mean(durations):.0f} ms per pair")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0)
