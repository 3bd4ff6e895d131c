"""Measures near-duplicate matching: `uv run python -m benchmarks.near_duplicates DATA [tuning|evaluation]`."""

import sys
import time
from collections import defaultdict
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.real_uploads import list_images, select_half
from benchmarks.tables import format_proportion, print_row
from camu_lib.matching.hash_index import HASH_BYTES, HashIndex, parse_hashes
from camu_lib.matching.near_duplicates import MAX_VARIANT_DISTANCE, compute_variant_hashes, is_near_duplicate
from camu_lib.matching.stage import compute_meme_hashes
from camu_lib.media.decode import Meme, decode_image
from fixtures.image_alterations import build_near_duplicates
from fixtures.image_variants import encode_image

ORIGINAL_COUNTS = {"multi3hate/en": 40, "mimic": 30, "multioff": 30}
INDEX_SIZE = 1_000_000


class Originals:
    def __init__(self, paths: list[Path]) -> None:
        self.images = {path: decode_image(path.read_bytes()) for path in paths}
        blobs = list(map(compute_variant_hashes, self.images.values()))
        self.paths = np.repeat(paths, [len(blob) // HASH_BYTES for blob in blobs])
        self.index = HashIndex(parse_hashes(blobs))

    def find_matches(self, image: Image.Image) -> set[Path]:
        hashes = compute_meme_hashes(Meme(encode_image(image, "BMP"))).perceptual
        rows = self.index.search_hashes(
            parse_hashes(item.to_bytes(HASH_BYTES) for item in hashes), MAX_VARIANT_DISTANCE
        )
        return {path for path in {self.paths[row] for _, row, _ in rows} if is_near_duplicate(image, self.images[path])}


def measure_lookup(data_directory: Path) -> None:
    """The index holds the variants of real memes, whose hashes are far from uniform, repeated with random noise."""
    rng, paths = np.random.default_rng(0), list_images(data_directory / "harmeme")[:1000]
    hashes = rng.choice(
        parse_hashes(compute_variant_hashes(decode_image(path.read_bytes())) for path in paths), INDEX_SIZE
    )
    noise = np.bitwise_and.reduce(rng.integers(0, 2**64, (4, *hashes.shape), np.uint64))
    index, durations = HashIndex(hashes ^ noise), []
    for path in list_images(data_directory / "multioff")[:100]:
        meme_hashes = compute_meme_hashes(Meme(path.read_bytes()))
        queries = parse_hashes(
            [
                *(item.to_bytes(HASH_BYTES) for item in meme_hashes.perceptual),
                *meme_hashes.pdq,
                *meme_hashes.rotated_pdq,
            ]
        )
        start = time.perf_counter()
        index.search_hashes(queries, MAX_VARIANT_DISTANCE)
        durations.append(1000 * (time.perf_counter() - start))
    print(f"A look-up among {INDEX_SIZE:,} hashes: mean {np.mean(durations):.1f} ms, maximum {max(durations):.1f} ms")


def main(data_directory: Path, half: str) -> None:
    rng, results = Random(0), defaultdict(list)
    paths = {
        name: select_half(list_images(data_directory / name), half) for name in (*ORIGINAL_COUNTS, "ordinary_memes")
    }
    originals = Originals([path for name, count in ORIGINAL_COUNTS.items() for path in rng.sample(paths[name], count)])
    for path, image in originals.images.items():
        for name, altered in build_near_duplicates(image, rng).items():
            results[name].append(path in originals.find_matches(altered))
    results["All of those"] = [is_match for matches in results.values() for is_match in matches]
    for path in paths["ordinary_memes"]:
        results["An ordinary meme"].append(bool(originals.find_matches(decode_image(path.read_bytes()))))
    templates = pd.read_csv(data_directory / "multi3hate" / "en.csv").set_index("image").template
    for path in list_images(data_directory / "multi3hate" / "en"):
        others = {item for item in originals.images if templates.get(item.name) == templates[path.name]} - {path}
        matches = originals.find_matches(decode_image(path.read_bytes()))
        results["Another meme on the same template"] += [other in matches for other in others]
    print_row("Upload", "Number", "Matched")
    for name, matches in results.items():
        print_row(name, len(matches), format_proportion(np.array(matches)))
    if half == "evaluation":
        measure_lookup(data_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "evaluation")
