"""Computes PDQ hashes, in the bit order of ThreatExchange's tools."""

import cv2
import numpy as np
import pdqhash
from PIL.Image import Image

# The reference implementation's values.
MAX_PDQ_DISTANCE, MIN_PDQ_QUALITY, MAX_PDQ_SIDE = 31, 50, 512
DIHEDRAL_ORDER = (0, 5, 1, 2, 3, 4, 6, 7)


def compute_pdq_hashes(image: Image) -> list[bytes]:
    """Return the hashes of the image, its mirror image and their rotations, or none if it has too little detail."""
    pixels = np.asarray(image)
    if max(image.size) > MAX_PDQ_SIDE:  # as the reference does; a better filter changes up to 16 bits
        pixels = cv2.resize(pixels, (MAX_PDQ_SIDE, MAX_PDQ_SIDE), interpolation=cv2.INTER_NEAREST)
    vectors, quality = pdqhash.compute_dihedral(pixels)
    return [np.packbits(vectors[index]).tobytes() for index in DIHEDRAL_ORDER if quality >= MIN_PDQ_QUALITY]
