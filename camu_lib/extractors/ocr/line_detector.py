"""Detects text lines, with a second pass at full resolution over the regions of a large image that have small text."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from camu_lib.extractors.ocr.geometry import Corners, Pixels, build_corners, measure_sides
from camu_lib.extractors.ocr.network import OcrNetwork
from camu_lib.media.resize import fit_size

MAX_DETECTION_PIXELS = 1024**2  # in one call of the detector
# The first pass downscales, since the detector finds text of 7 pixels. The recognizer reads the full resolution.
MIN_FIRST_PASS_PIXELS, MAX_AREA_RATIO = 448**2, 3
DETECTOR_STRIDE = 32
# The network marks a shrunken core of each line, which EXPANSION_RATIO restores.
MIN_TEXT_PROBABILITY, MIN_LINE_SCORE, EXPANSION_RATIO, MIN_CORE_SIDE = 0.3, 0.5, 1.6, 3
MIN_CORE_SCORE, MAX_CORE_THICKNESS = 0.65, 0.2  # the thickness is a fraction of the shorter side
MIN_IRREGULAR_AREA = 400  # pixels of a core that fits no rectangle
MIN_SECOND_PASS_SCALE = 1.8  # the factor by which the first pass downscaled the image
MIN_LINE_HEIGHT, MAX_MERGED_HEIGHT = 8, 24  # pixels of the detector's input; smaller lines are merged or fragmented
MAX_CHECKED_LINES = 100  # more may exceed the limit on text, past which most are never recognized
STRIP_OVERLAP = 96  # pixels
MAX_LINE_OVERLAP = 0.4  # the fraction of a line's bounding box that other lines may cover
# Small text is a word-sized region with a high density of stroke pixels, which differ from their local mean.
CELL_SIZE, MIN_STROKE_CONTRAST, MIN_STROKE_DENSITY = 8, 28, 0.16


class LineDetector:
    def __init__(self, network: OcrNetwork) -> None:
        self.network = network

    def compute_text_mask(self, pixels: Pixels) -> NDArray[np.bool_]:
        """Omit weak cores, and thick ones, which at a low resolution are faces and other objects."""
        probabilities = self._compute_probabilities(pixels)
        _, components, stats, _ = cv2.connectedComponentsWithStats(
            (probabilities > MIN_TEXT_PROBABILITY).view(np.uint8)
        )
        labels, areas = components.astype(int), stats[:, 4].clip(1)
        is_strong = np.bincount(labels.ravel(), probabilities.ravel(), len(stats)) / areas >= MIN_CORE_SCORE
        is_thin = areas / stats[:, 2:4].max(1).clip(1) < MAX_CORE_THICKNESS * min(labels.shape)
        return np.asarray(cv2.dilate((is_strong & is_thin)[labels].view(np.uint8), np.ones((5, 5))), bool)

    def detect_lines(
        self, pixels: Pixels, check_legibility: Callable[[Corners], list[bool]]
    ) -> tuple[Corners, Corners]:
        """Return the lines, and the regions of text that no rectangle fits, such as an arc."""
        height, width = pixels.shape[:2]
        size = fit_size(
            (width, height), min(max(MIN_FIRST_PASS_PIXELS, width * height // MAX_AREA_RATIO), MAX_DETECTION_PIXELS)
        )
        scale = np.array([width, height]) / size
        downscaled = pixels if size == (width, height) else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        coarse_lines, regions = (item * scale for item in self._run_detector(np.asarray(downscaled, np.uint8)))
        if scale.max() < MIN_SECOND_PASS_SCALE:
            return coarse_lines, regions
        heights = measure_sides(coarse_lines).min(1) / scale.max()
        is_reliable = heights >= MIN_LINE_HEIGHT
        may_be_merged = is_reliable & (heights < MAX_MERGED_HEIGHT)
        if may_be_merged.sum() <= MAX_CHECKED_LINES:
            is_reliable[may_be_merged] = check_legibility(coarse_lines[may_be_merged])
        else:
            is_reliable &= ~may_be_merged
        lines, unreliable_lines = coarse_lines[is_reliable], coarse_lines[~is_reliable]
        for left, top, right, bottom in _find_small_text_regions(pixels, lines, unreliable_lines):
            for strip_lines in self._detect_in_strips(pixels[top:bottom, left:right]):
                lines = _merge_lines(lines, strip_lines + np.array([left, top]))
        return _merge_lines(lines, unreliable_lines), regions

    def _detect_in_strips(self, pixels: Pixels) -> Iterator[Corners]:
        height, width = pixels.shape[:2]
        step = max(STRIP_OVERLAP, MAX_DETECTION_PIXELS // width - STRIP_OVERLAP)
        for top in range(0, max(1, height - STRIP_OVERLAP), step):
            bottom = top + step + STRIP_OVERLAP
            lines = self._run_detector(pixels[top:bottom])[0] + np.array([0, top])
            # A line in the overlap of two strips is taken from the strip whose edge is further from it.
            min_y = top + STRIP_OVERLAP / 2 if top else 0
            max_y = bottom - STRIP_OVERLAP / 2 if bottom < height else height
            center_y = lines[..., 1].mean(1)
            yield lines[(center_y >= min_y) & (center_y < max_y)]

    def _compute_probabilities(self, pixels: Pixels) -> NDArray[np.float32]:
        height, width = pixels.shape[:2]
        # Resizing to a multiple of the stride would distort a thin image, or reduce it to nothing.
        padded = np.pad(pixels, ((0, -height % DETECTOR_STRIDE), (0, -width % DETECTOR_STRIDE), (0, 0)))
        return self.network.run_network([padded])[0][0, :height, :width]

    def _run_detector(self, pixels: Pixels) -> tuple[Corners, Corners]:
        probabilities, lines, regions = self._compute_probabilities(pixels), [], []
        cores = cv2.dilate((probabilities > MIN_TEXT_PROBABILITY).view(np.uint8), np.ones((2, 2)))
        for contour in cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            (x, y), (width, height), degrees = cv2.minAreaRect(contour)
            if min(width, height) < MIN_CORE_SIDE:
                continue
            growth = EXPANSION_RATIO * width * height / (width + height)
            corners = build_corners((x, y), (width + growth, height + growth), degrees)
            if _compute_mean_inside(probabilities, build_corners((x, y), (width, height), degrees)) >= MIN_LINE_SCORE:
                lines.append(corners.round().clip(0, probabilities.shape[::-1]))
            elif cv2.contourArea(contour) >= MIN_IRREGULAR_AREA:
                regions.append(corners)
        line_corners = np.reshape(lines, (-1, 4, 2))
        return line_corners[measure_sides(line_corners).min(1) > MIN_CORE_SIDE], np.reshape(regions, (-1, 4, 2))


def _compute_mean_inside(values: NDArray[np.float32], corners: Corners) -> float:
    points = corners.round().astype(np.int32)
    (left, top), (right, bottom) = points.min(0).clip(0), points.max(0) + 1
    mask = np.zeros((window := values[top:bottom, left:right]).shape, np.uint8)
    cv2.fillConvexPoly(mask, points - (left, top), (1,))
    return cv2.mean(window, mask)[0]


def _find_small_text_regions(
    pixels: Pixels, excluded_lines: Corners, included_lines: Corners
) -> list[tuple[int, int, int, int]]:
    """Return the left, top, right and bottom of each region that may contain small text."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    height, width = gray.shape
    stroke_mask = (cv2.absdiff(gray, cv2.blur(gray, (7, 7))) > MIN_STROKE_CONTRAST).astype(np.uint8) * 255
    grid_size = -(-width // CELL_SIZE), -(-height // CELL_SIZE)
    densities = cv2.resize(stroke_mask, grid_size, interpolation=cv2.INTER_AREA)
    cell_mask = (cv2.blur(densities, (5, 2)) > MIN_STROKE_DENSITY * 255).astype(np.uint8)
    for lines, value in ((included_lines, 1), (excluded_lines, 0)):
        for line in lines:
            cv2.fillConvexPoly(cell_mask, (line / CELL_SIZE).round().astype(np.int32), (value,))
    _, _, components, _ = cv2.connectedComponentsWithStats(cv2.dilate(cell_mask, np.ones((7, 17), np.uint8)))
    regions = [
        (left, top, min(left + region_width, width), min(top + region_height, height))
        for left, top, region_width, region_height in (components[1:, :4] * CELL_SIZE).tolist()
    ]
    return [(left, top, right, bottom) for left, top, right, bottom in regions if left < right and top < bottom]


def _merge_lines(lines: Corners, new_lines: Corners) -> Corners:
    """Append each of `new_lines` that overlaps `lines` by less than MAX_LINE_OVERLAP."""
    top_left = np.maximum(new_lines.min(1)[:, None], lines.min(1))
    bottom_right = np.minimum(new_lines.max(1)[:, None], lines.max(1))
    overlaps = (bottom_right - top_left).clip(0).prod(2).sum(1) / np.ptp(new_lines, axis=1).prod(1)
    return np.concatenate([lines, new_lines[overlaps < MAX_LINE_OVERLAP]])
