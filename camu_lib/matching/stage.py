"""The stage that computes a meme's hashes."""

from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image

from camu_lib.execution.stage import Model, Stage
from camu_lib.matching.pdq import compute_pdq_hashes
from camu_lib.matching.perceptual_hash import compute_hashed_crops, compute_screenshot_hashes
from camu_lib.media.decode import Meme
from camu_lib.utils.cpu import map_in_threads


class MemeHashes(NamedTuple):
    perceptual: set[int]
    pdq: set[bytes]
    rotated_pdq: set[bytes]  # searched but not stored; the reference ignores the EXIF orientation that CAMU applies


@dataclass(frozen=True)
class HashStage(Stage[Meme, MemeHashes]):
    """It has no cache, because its outputs are stored in the tables `fingerprints` and `pdq_hashes`."""

    stage_type = "hash"
    resource = "cpu"

    def load_model(self) -> Model[Meme, MemeHashes]:
        return lambda memes: map_in_threads(compute_meme_hashes, memes)


def compute_meme_hashes(meme: Meme) -> MemeHashes:
    crops = compute_hashed_crops(meme.image)
    perceptual = {crop.hash for crop in crops} | (compute_screenshot_hashes(crops[0].pixels) if crops else set())
    images = [*meme.frames.images, *(Image.fromarray(crop.pixels) for crop in crops[1:2])]
    pdq = list(map(compute_pdq_hashes, images))
    return MemeHashes(perceptual, {item for row in pdq for item in row[:2]}, {item for row in pdq for item in row[2:]})
