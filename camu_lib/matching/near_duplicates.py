"""Determines whether an image shows another one cropped, mirrored, watermarked or in a screenshot.

A perceptual hash changes with a small crop, so an original is hashed at many crops. Keypoints then align a candidate
with it, and the candidate must have nearly all of its detail, which the same template with other text does not.
"""

from itertools import product

import cv2
import numpy as np
from PIL.Image import Image

from camu_lib.matching.hash_index import HASH_BYTES
from camu_lib.matching.perceptual_hash import compute_dct_hash, compute_hashed_crops, find_embedded_images
from camu_lib.media.borders import Pixels
from camu_lib.media.resize import downscale_image

CROP_FRACTIONS = (0, 0.05, 0.1)  # of each side
THUMBNAIL_SIDE = 320  # pixels
MAX_VARIANT_DISTANCE = 64
MAX_ORIGINAL_PIXELS, MAX_CANDIDATE_PIXELS = 600**2, 800**2
KEYPOINT_COUNT, MIN_INLIER_COUNT = 1500, 12
MIN_OVERLAP = 0.6  # of the original's area
PATCH_SIDE, MIN_PATCH_CONTRAST, MIN_PATCH_CORRELATION = 13, 25, 0.4
MAX_MISSING_FRACTION = 0.07  # of the original's detail; a watermark hides less, and a changed line more


def compute_variant_hashes(image: Image) -> bytes:
    """Return the concatenated hashes of an original's crops and their mirror images. A blank image has none."""
    if not (crops := compute_hashed_crops(image)):
        return b""
    gray = cv2.cvtColor(crops[0].pixels, cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(gray, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    margins = [round(fraction * THUMBNAIL_SIDE) for fraction in CROP_FRACTIONS]
    variants = [
        thumbnail[top : THUMBNAIL_SIDE - bottom, left : THUMBNAIL_SIDE - right]
        for left, top, right, bottom in product(margins, repeat=4)
    ]
    # A margin of the original merges with a screenshot's background, if that has the same color.
    variants += [cv2.cvtColor(crop.pixels, cv2.COLOR_RGB2GRAY) for crop in crops[1:]]
    variants += [region for level in (0, 255) for region in find_embedded_images(gray, level)]
    hashes = {compute_dct_hash(np.ascontiguousarray(item[:, ::step])) for item in variants for step in (1, -1)}
    return b"".join(value.to_bytes(HASH_BYTES) for value in sorted(hashes))


def is_near_duplicate(candidate: Image, original: Image) -> bool:
    first = np.asarray(downscale_image(original, MAX_ORIGINAL_PIXELS).convert("L"))
    second = np.asarray(downscale_image(candidate, MAX_CANDIDATE_PIXELS).convert("L"))
    return any(
        measure_missing_detail(np.ascontiguousarray(second[:, ::step]), first) <= MAX_MISSING_FRACTION
        for step in (1, -1)
    )


def measure_missing_detail(candidate: Pixels, original: Pixels) -> float:
    """Return the fraction of the original's contrast that the aligned candidate lacks."""
    if (transform := _estimate_transform(candidate, original)) is None:
        return 1
    size = original.shape[::-1]
    coverage = cv2.warpAffine(np.ones_like(candidate), transform, size, flags=cv2.INTER_NEAREST)
    if coverage.mean() < MIN_OVERLAP:
        return 1
    aligned = cv2.warpAffine(candidate, transform, size, borderMode=cv2.BORDER_REPLICATE)
    blur = float(np.sqrt(max(1, abs(np.linalg.det(transform[:, :2])))))  # the candidate's pixel size, if that is larger
    first, second = (cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), blur) for pixels in (original, aligned))
    first_variance, second_variance = _compute_covariance(first, first), _compute_covariance(second, second)
    correlation = _compute_covariance(first, second) / np.sqrt((first_variance * second_variance).clip(1))
    is_inside = cv2.erode(coverage, np.ones((PATCH_SIDE, PATCH_SIDE))) > 0
    weights = first_variance * (is_inside & (first_variance > (MIN_PATCH_CONTRAST / blur) ** 2))
    return float(weights[correlation < MIN_PATCH_CORRELATION].sum() / weights.sum()) if weights.any() else 1


def _compute_covariance(first: Pixels, second: Pixels) -> Pixels:
    product_mean, first_mean, second_mean = (
        np.asarray(cv2.blur(values, (PATCH_SIDE, PATCH_SIDE))) for values in (first * second, first, second)
    )
    return np.asarray(product_mean - first_mean * second_mean)


def _estimate_transform(candidate: Pixels, original: Pixels) -> Pixels | None:
    detector = cv2.ORB.create(KEYPOINT_COUNT, edgeThreshold=15, patchSize=23)
    (points, descriptors), (original_points, original_descriptors) = (
        detector.detectAndCompute(pixels, None) for pixels in (candidate, original)
    )
    if min(len(points), len(original_points)) < MIN_INLIER_COUNT:
        return None
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(descriptors, original_descriptors)
    sources = np.array([points[pair.queryIdx].pt for pair in pairs], np.float32)
    targets = np.array([original_points[pair.trainIdx].pt for pair in pairs], np.float32)
    if len(pairs) < MIN_INLIER_COUNT:
        return None
    transform, inliers = cv2.estimateAffine2D(sources, targets, ransacReprojThreshold=2.5)
    return np.asarray(transform) if transform is not None and inliers.sum() >= MIN_INLIER_COUNT else None
