"""Finds text that is curved, stacked or widely spaced, by chaining its glyphs, and straightens it for recognition.

The line detector was trained on quadrilaterals. It reports that such text exists, but not where its letters are.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
import scipy  # it imports a submodule on first use, which most images never reach
from numpy.typing import NDArray

from camu_lib.extractors.ocr.geometry import Corners, Pixels, contains_points
from camu_lib.media.resize import fit_size

MAX_SEARCH_PIXELS = 800**2
GRAY_THRESHOLDS = (64, 128, 192)
MIN_GLYPH_SIZE, MIN_GLYPH_FILL, MIN_GLYPH_CONTRAST = 8, 0.15, 24  # pixels; of its bounding box; of 255
MAX_GLYPH_COUNT, MIN_CHAIN_LENGTH, NEIGHBOR_COUNT = 1000, 3, 6
MAX_SIZE_RATIO, MAX_TURN_RADIANS = 1.7, 1.1
MIN_HORIZONTAL_LENGTH, MAX_SIZE_DEVIATION = 5, 0.17  # these exclude most chance alignments in a photograph
MAX_LINK_LENGTH = 7  # in glyph sizes
MAX_GAP_RATIO, WORD_GAP_RATIO = 3.2, 1.5  # of a link to its chain's median link
MIN_BEND, MIN_SPACED_PITCH = 0.3, 1.35  # in glyph sizes
CROP_HEIGHT = 1.7  # in glyph sizes


class GlyphChain(NamedTuple):
    centers: NDArray[np.complex128]  # in reading order
    extents: NDArray[np.float64]  # each glyph's width and height

    @property
    def glyph_size(self) -> float:
        return float(np.percentile(self.extents.max(1), 70))

    @property
    def points(self) -> NDArray[np.float64]:
        return np.stack([self.centers.real, self.centers.imag], axis=1)

    @property
    def pitch(self) -> float:
        return float(np.median(np.abs(np.diff(self.centers))))

    @property
    def is_vertical(self) -> bool:
        width, height = np.ptp(self.points, axis=0)
        return bool(height > 3 * width)

    @property
    def is_upright(self) -> bool:
        """The letters of a rotated line are wider than they are high."""
        return bool(np.median(self.extents[:, 1] / self.extents[:, 0]) >= 1)

    @property
    def is_spaced(self) -> bool:
        return self.pitch > MIN_SPACED_PITCH * self.glyph_size

    @property
    def is_curved(self) -> bool:
        offsets = self.points - self.points.mean(0)
        normal = np.linalg.svd(offsets, full_matrices=False)[2][1]
        return bool(
            np.ptp(scipy.ndimage.gaussian_filter1d(offsets @ normal, 1.5, mode="nearest")) > MIN_BEND * self.glyph_size
        )


def find_glyph_chains(pixels: Pixels, excluded_lines: Corners) -> list[GlyphChain]:
    """Return the distorted chains, longest first. The same text can appear once for each of GRAY_THRESHOLDS."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    size = fit_size(gray.shape[::-1], MAX_SEARCH_PIXELS)
    scale, gray = gray.shape[1] / size[0], cv2.resize(gray, size, interpolation=cv2.INTER_AREA)
    gradients = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    chains: list[GlyphChain] = []
    for mask in (mask for threshold in GRAY_THRESHOLDS for mask in (gray > threshold, gray < threshold)):
        points, extents = (values * scale for values in _find_glyphs(mask, gradients))
        for line_corners in excluded_lines:
            is_kept = ~contains_points(line_corners, points)
            points, extents = points[is_kept], extents[is_kept]
        if MIN_CHAIN_LENGTH <= len(points) <= MAX_GLYPH_COUNT:
            chains += _build_chains(points, extents)
    return sorted(filter(_is_distorted_text, chains), key=lambda chain: -len(chain.centers))


def straighten_chain(pixels: Pixels, chain: GlyphChain) -> Iterator[Pixels]:
    """Yield a crop for each way in which the glyphs may be oriented."""
    if chain.is_vertical or chain.is_spaced:
        yield _join_upright_glyphs(pixels, chain)
    if chain.is_curved:
        yield _sample_along_curve(pixels, chain, is_upright=False)
        if (np.diff(chain.centers.real) > 0).all():
            yield _sample_along_curve(pixels, chain, is_upright=True)


def _is_distorted_text(chain: GlyphChain) -> bool:
    sizes = chain.extents.max(1)
    if np.median(np.abs(sizes / np.median(sizes) - 1)) > MAX_SIZE_DEVIATION:
        return False
    if chain.is_vertical:
        return chain.is_upright and bool(np.ptp(chain.centers.real) < chain.glyph_size)
    return len(sizes) >= MIN_HORIZONTAL_LENGTH and (chain.is_spaced or chain.is_curved)


def _find_glyphs(mask: NDArray[np.bool_], gradients: NDArray[Any]) -> tuple[NDArray[np.float64], ...]:
    """Return the centers and the extents of the connected components that may be glyphs."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    origins, extents, areas = stats[1:, :2], stats[1:, 2:4], stats[1:, 4]
    sizes = extents.max(1, initial=0)
    is_glyph = (sizes >= MIN_GLYPH_SIZE) & (sizes < max(mask.shape) / 4) & (areas > MIN_GLYPH_FILL * extents.prod(1))
    contrasts = np.bincount(labels[mask].astype(int), gradients[mask], len(stats))[1:] / areas
    is_glyph &= contrasts > MIN_GLYPH_CONTRAST
    return (origins + extents / 2)[is_glyph], extents[is_glyph].astype(float)


def _build_chains(points: NDArray[np.float64], extents: NDArray[np.float64]) -> Iterator[GlyphChain]:
    centers, neighbors = points @ [1, 1j], _link_glyphs(points, extents.max(1))
    visited = set()
    for start in (index for index, links in enumerate(neighbors) if len(links) == 1 and index not in visited):
        path = [start, neighbors[start][0]]
        while len(links := neighbors[path[-1]]) == 2:
            path.append(links[0] if links[1] == path[-2] else links[1])
        visited.add(path[-1])
        gaps = np.abs(np.diff(centers[path]))
        for part in np.split(np.array(path), np.flatnonzero(gaps > MAX_GAP_RATIO * np.median(gaps)) + 1):
            if len(part) >= MIN_CHAIN_LENGTH:
                chain = GlyphChain(centers[part], extents[part])
                span = chain.centers[-1] - chain.centers[0]
                is_reversed = (span.imag if chain.is_vertical else span.real) < 0
                yield GlyphChain(chain.centers[::-1], chain.extents[::-1]) if is_reversed else chain


def _link_glyphs(points: NDArray[np.float64], sizes: NDArray[np.float64]) -> list[list[int]]:
    """Link glyphs of similar size, nearest first, into paths without sharp turns or cycles."""
    distances, indices = scipy.spatial.KDTree(points).query(points, min(NEIGHBOR_COUNT + 1, len(points)))
    smaller, larger = np.minimum(sizes[:, None], sizes[indices]), np.maximum(sizes[:, None], sizes[indices])
    is_valid = (larger < MAX_SIZE_RATIO * smaller) & (distances < MAX_LINK_LENGTH * smaller) & (distances > smaller / 5)
    costs = (distances / smaller * larger)[is_valid]
    links = np.stack([np.nonzero(is_valid)[0], indices[is_valid]], axis=1)[costs.argsort()].tolist()
    centers, other_ends = (points @ [1, 1j]).tolist(), list(range(len(points)))
    neighbors: list[list[int]] = [[] for _ in centers]

    def can_extend(end: int, target: int) -> bool:
        if len(neighbors[end]) != 1:
            return not neighbors[end]
        turn = (centers[target] - centers[end]) / (centers[end] - centers[neighbors[end][0]])
        return bool(abs(np.angle(turn)) < MAX_TURN_RADIANS)

    for first, second in links:
        if other_ends[first] != second and can_extend(first, second) and can_extend(second, first):
            neighbors[first].append(second)
            neighbors[second].append(first)
            first_end, second_end = other_ends[first], other_ends[second]
            other_ends[first_end], other_ends[second_end] = second_end, first_end
    return neighbors


def _sample_along_curve(pixels: Pixels, chain: GlyphChain, *, is_upright: bool) -> Pixels:
    size = chain.glyph_size
    distances = np.append(0, np.abs(np.diff(chain.centers)).cumsum())
    curve = np.interp(np.arange(distances[-1]), distances, chain.centers)
    # An odd reflection continues the curve past its end glyphs. Smoothing removes the offsets of ascenders.
    curve = np.pad(curve, 4 * round(size), "reflect", reflect_type="odd")
    curve = scipy.ndimage.gaussian_filter1d(curve, size * 0.6)[3 * round(size) : -3 * round(size)]
    normals = 1j if is_upright else 1j * np.exp(1j * np.angle(np.gradient(curve)))
    if is_upright:
        curve = np.interp(np.arange(curve[0].real, curve[-1].real), curve.real, curve)
    return _sample_points(pixels, curve + normals * _list_offsets(CROP_HEIGHT * size)[:, None])


def _join_upright_glyphs(pixels: Pixels, chain: GlyphChain) -> Pixels:
    size, centers = chain.glyph_size, chain.centers
    if not (chain.is_vertical or chain.is_curved):  # keeps the baseline of lower-case letters
        centers = centers.real + 1j * np.polyval(np.polyfit(centers.real, centers.imag, 1), centers.real)
    rows = 1j * _list_offsets(CROP_HEIGHT * size)
    if chain.is_vertical:  # excludes the glyphs above and below
        rows = 1j * rows.imag.clip(-chain.pitch / 2, chain.pitch / 2)
    has_gap = np.append(np.abs(np.diff(chain.centers)) > WORD_GAP_RATIO * chain.pitch, False)
    columns = []
    for center, width, is_word_end in zip(centers, chain.extents[:, 0], has_gap, strict=True):
        offsets = _list_offsets(width + size / 4)
        columns.append(center + np.pad(offsets, (0, round(size * 0.6) * is_word_end), "edge"))
    return _sample_points(pixels, np.pad(np.concatenate(columns), round(size / 4), "edge") + rows[:, None])


def _list_offsets(length: float) -> NDArray[np.float64]:
    return np.arange(round(length)) - length / 2


def _sample_points(pixels: Pixels, points: NDArray[np.complex128]) -> Pixels:
    points = points[:, :: -(-points.shape[1] // 2**14)]  # OpenCV limits the width
    x_map, y_map = points.real.astype(np.float32), points.imag.astype(np.float32)
    return np.asarray(cv2.remap(pixels, x_map, y_map, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.uint8)
