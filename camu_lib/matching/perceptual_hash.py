"""Determines whether one image is a repost of another: re-encoded, resized or given a border.

A perceptual hash selects candidates, and a pixel comparison verifies them. OCR text cannot verify them, because the
OCR errors in a repost can exceed the three characters of an inserted "not".
"""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from camu_lib.media.borders import MAX_RINGING_WIDTH, STRONG_CONTRAST, Pixels, crop_border
from camu_lib.media.resize import downscale_image

MAX_COMPARISON_PIXELS = 1280**2
MAX_BORDER_COUNT = 2  # the repost's border, and the original's margin inside it
MIN_CROP_SIDE = 32  # pixels
MIN_EDGE_DENSITY = 0.004  # the fraction of pixels on an edge; an image below it is nearly blank
MAX_HAMMING_DISTANCE = 28
MAX_SCALE_RATIO = 3  # beyond it, a word in the larger image could be invisible in the smaller
MAX_ASPECT_RATIO_CHANGE = 1.08
MAX_ALIGNMENT_PIXELS = 400**2
IGNORED_MARGIN = 2  # pixels, in which resampling mixes the border with the content
NOISE_LEVELS = np.array([12, 40, 40], np.float32)  # for Y, Cr and Cb; codecs preserve chroma less accurately
MIN_EMBEDDED_AREA, MAX_EMBEDDED_AREA = 0.08, 0.9  # fractions of a screenshot
BACKGROUND_TOLERANCE = 6  # of 255
MAX_LOCAL_DIFFERENCE = 0.7  # reposts seldom exceed 0.6; an added word in a small font gives over 1.2


@dataclass(frozen=True)
class HashedCrop:
    """An image with zero or more borders removed."""

    pixels: Pixels
    hash: int


def compute_hashed_crops(image: Image) -> list[HashedCrop]:
    """Return the image, then the content inside each border. A nearly blank image has no crops, so it never matches."""
    crops = [np.asarray(downscale_image(image, MAX_COMPARISON_PIXELS))]
    while len(crops) <= MAX_BORDER_COUNT and (content := crop_border(crops[-1])).shape != crops[-1].shape:
        if min(content.shape[:2]) < MIN_CROP_SIDE:
            return []
        crops.append(content)
    gray_crops = [cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY) for crop in crops]
    if min(gray_crops[-1].shape) < MIN_CROP_SIDE or _compute_edge_density(gray_crops[-1]) < MIN_EDGE_DENSITY:
        return []
    return [HashedCrop(crop, compute_dct_hash(gray)) for crop, gray in zip(crops, gray_crops, strict=True)]


def compute_perceptual_hashes(image: Image) -> set[int]:
    return {crop.hash for crop in compute_hashed_crops(image)}


def compute_screenshot_hashes(pixels: Pixels) -> set[int]:
    """Hash the image that a screenshot shows. Its background is the most common level of its left and right edges."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    background_level = int(np.bincount(gray[:, [0, -1]].ravel().astype(int)).argmax())
    return set(map(compute_dct_hash, find_embedded_images(gray, background_level)))


def find_embedded_images(gray: Pixels, background_level: int) -> list[Pixels]:
    """Return the largest region that differs from the background, and the run of rows around it if that is larger."""
    mask = (np.abs(gray.astype(np.int16) - background_level) > BACKGROUND_TOLERANCE).view(np.uint8)
    mask = np.asarray(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3))), np.uint8)  # removes frames and ringing
    if not (
        boxes := list(map(cv2.boundingRect, cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]))
    ):
        return []
    left, top, width, height = max(boxes, key=lambda box: box[2] * box[3])
    empty_rows = np.flatnonzero(~mask.any(1))
    run_top, run_bottom = (
        empty_rows[empty_rows < top].max(initial=-1) + 1,
        empty_rows[empty_rows > top].min(initial=len(gray)),
    )
    run_left, _, run_width, _ = cv2.boundingRect(mask[run_top:run_bottom])
    regions = {(top, top + height, left, left + width), (run_top, run_bottom, run_left, run_left + run_width)}
    crops = [gray[top:bottom, left:right] for top, bottom, left, right in regions]
    return [crop for crop in crops if MIN_EMBEDDED_AREA < crop.size / gray.size < MAX_EMBEDDED_AREA]


def is_same_image(first_crops: list[HashedCrop], second_crops: list[HashedCrop]) -> bool:
    return any(
        (first.hash ^ second.hash).bit_count() <= MAX_HAMMING_DISTANCE
        and _compute_max_local_difference(first.pixels, second.pixels) <= MAX_LOCAL_DIFFERENCE
        for first, second in product(first_crops, second_crops)
    )


def has_same_frames(first_frames: list[list[HashedCrop]], second_frames: list[list[HashedCrop]]) -> bool:
    """Every frame must match, because a frame that is added to a benign meme can make it hateful."""
    if not first_frames or len(first_frames) != len(second_frames):
        return False
    return all(map(is_same_image, first_frames, second_frames, strict=True))


def _compute_edge_density(gray: Pixels) -> float:
    gradients = cv2.morphologyEx(cv2.blur(gray, (2, 2)), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return np.count_nonzero(gradients > STRONG_CONTRAST) / gradients.size


def compute_dct_hash(gray: Pixels) -> int:
    """Return 256 bits, which indicate the low-frequency DCT coefficients that exceed their median."""
    coefficients = cv2.dct(cv2.resize(gray, (64, 64), interpolation=cv2.INTER_AREA).astype(np.float32))[:16, :16]
    return int.from_bytes(np.packbits(coefficients > np.median(coefficients)).tobytes())


def _compute_max_local_difference(first: Pixels, second: Pixels) -> float:
    """Return the maximum RMS difference of a character-sized patch, relative to that patch's contrast."""
    smaller, larger = sorted((first, second), key=lambda pixels: pixels.size)
    height, width = smaller.shape[:2]
    scales = larger.shape[0] / height, larger.shape[1] / width
    if max(scales) > min(MAX_SCALE_RATIO, MAX_ASPECT_RATIO_CHANGE * min(scales)):
        return np.inf
    larger = cv2.resize(larger, (width, height), interpolation=cv2.INTER_AREA)
    first, second = (cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb).astype(np.float32) for pixels in (smaller, larger))
    if (transform := _estimate_affine_transform(first[..., 0], second[..., 0])) is None:
        return np.inf
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    max_displacement = np.abs(transform @ corners - corners[:2]).max()
    if max_displacement > MAX_RINGING_WIDTH / 2:  # the region outside the overlap could contain a word
        return np.inf
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    second = cv2.warpAffine(second, transform, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    margin = IGNORED_MARGIN + round(max_displacement)
    first, second = (
        cv2.GaussianBlur(pixels[margin:-margin, margin:-margin], (0, 0), 0.8) for pixels in (first, second)
    )
    variance = np.minimum(
        *(_compute_local_mean(pixels**2) - _compute_local_mean(pixels) ** 2 for pixels in (first, second))
    )
    return float(np.sqrt((_compute_local_mean((first - second) ** 2) / (variance + NOISE_LEVELS**2)).max()))


def _compute_local_mean(values: Pixels) -> Pixels:
    return np.asarray(cv2.blur(values, (7, 7)))


def _estimate_affine_transform(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float32] | None:
    """Alignment is needed because a border's position has an error of up to two pixels, the width of a stroke."""
    step = int(np.sqrt(first.size / MAX_ALIGNMENT_PIXELS)) + 1
    template, target = (cv2.blur(gray, (step, step))[::step, ::step] for gray in (first, second))
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4)
    identity = np.eye(2, 3, dtype=np.float32)
    try:
        _, transform = cv2.findTransformECC(template, target, identity, cv2.MOTION_AFFINE, criteria)
    except cv2.error:  # it does not converge on dissimilar images
        return None
    return np.asarray(transform * [1, 1, step], np.float32)
