"""Crops the uniform border around an image."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image, fromarray

type Pixels = NDArray[Any]  # OpenCV's type stubs do not specify the dtype

WEAK_CONTRAST, STRONG_CONTRAST = 14, 48  # of 255
MAX_RINGING_WIDTH = 10  # pixels by which JPEG artifacts extend into a border
MIN_CONTENT_SIDE = 128  # pixels


def crop_wide_border(image: Image) -> Image:
    """Crop a border that covers over half of the image, since it would dominate an encoder's input."""
    content = crop_border(np.asarray(image))
    height, width = content.shape[:2]
    has_wide_border = min(height, width) >= MIN_CONTENT_SIDE and height * width < image.width * image.height / 2
    return fromarray(content) if has_wide_border else image


def crop_border(pixels: Pixels) -> Pixels:
    """The result is empty if the whole image has the border's color."""
    smoothed = cv2.blur(pixels, (2, 2))
    border_color = np.median(smoothed[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)
    # A lookup table is faster than subtraction.
    lookup_table = np.abs(np.arange(256)[:, None, None] - border_color).round().astype(np.uint8)
    contrast = cv2.cvtColor(cv2.LUT(smoothed, lookup_table), cv2.COLOR_RGB2GRAY)
    slices = []
    for axis in (1, 0):
        max_contrast = contrast.max(axis)
        weak_indices = np.flatnonzero(max_contrast > WEAK_CONTRAST)
        strong_indices = np.flatnonzero(max_contrast > STRONG_CONTRAST)
        if not len(strong_indices):
            return pixels[:0]
        first_index, last_index = (
            strong_index if abs(strong_index - weak_index) <= MAX_RINGING_WIDTH else weak_index
            for strong_index, weak_index in zip(strong_indices[[0, -1]], weak_indices[[0, -1]], strict=True)
        )
        slices.append(slice(first_index, last_index + 1))
    return pixels[slices[0], slices[1]]
