"""Replaces the lines that the detector found in curved, stacked or spaced text with straightened ones."""

from collections.abc import Sequence

import numpy as np

from camu_lib.extractors.ocr.geometry import (
    VERTICAL_ASPECT_RATIO,
    Corners,
    Pixels,
    build_corners,
    contains_points,
    measure_sides,
)
from camu_lib.extractors.ocr.glyph_chains import MIN_CHAIN_LENGTH, GlyphChain, find_glyph_chains, straighten_chain
from camu_lib.extractors.ocr.line_reader import LineReader, TextLine
from camu_lib.extractors.ocr.recognizer import HIGH_CONFIDENCE

MAX_FAILED_CHAINS, MIN_COLUMN_COUNT = 3, 2
MIN_CERTAIN_CONFIDENCE, MIN_CERTAIN_DENSITY = 0.96, 0.9  # characters per line height
MIN_SUSPECT_HEIGHT = 18  # pixels
MIN_PROBED_CHAIN_LENGTH = 10  # glyphs
MIN_GLYPH_YIELD = 0.7  # the recognized characters, as a fraction of a chain's glyphs
MIN_QUALITY_RATIO = 0.85  # of a chain to the lines that it replaces, which often have stray characters
MIN_SUSPECT_FRACTION = 0.3  # of a chain's glyphs, which must lie where the detector was unsure


def read_distorted_lines(
    reader: LineReader, pixels: Pixels, lines: list[TextLine], irregular_regions: Corners
) -> list[TextLine]:
    single_letters = [line for line in lines if line.result.character_count == 1 and line.result.text.isalpha()]
    suspects = [line.corners for line in lines if _is_suspect(line)] + list(irregular_regions)
    suspects += [line.corners for line in single_letters if len(single_letters) >= MIN_CHAIN_LENGTH]
    if not suspects:
        return lines
    certain_lines = np.array([line.corners for line in lines if _is_certain(line) and line.result.character_count > 5])
    failure_count, read_points = 0, np.zeros(0, complex)
    for chain in find_glyph_chains(pixels, certain_lines):
        is_read = (np.abs(chain.centers[:, None] - read_points) < chain.glyph_size / 2).any(1)
        is_suspect = np.any([contains_points(corners, chain.points) for corners in suspects], axis=0)
        if is_read.mean() > 0.3 or is_suspect.mean() < MIN_SUSPECT_FRACTION:
            continue
        covered = [line for line in lines if line.anchor is None and _is_covered(line, chain)]
        new_line = _read_chain(reader, pixels, chain)
        min_quality = MIN_QUALITY_RATIO * sum(line.result.compute_quality() for line in covered)
        if new_line and new_line.result.compute_quality() >= min_quality:
            lines = [line for line in lines if not any(line is other for other in covered)] + [new_line]
            read_points = np.append(read_points, chain.centers)
        elif (failure_count := failure_count + 1) == MAX_FAILED_CHAINS:
            break
    return lines


def has_unread_remnants(lines: Sequence[TextLine]) -> bool:
    """Whether mirrored or stacked text was read only in part. Its fragments can have high confidence."""
    is_mirrored = any(line.reading.x_step != line.reading.y_step for line in lines)
    columns = [line for line in lines if line.anchor is not None and _is_vertical(line) and line.result.text.isascii()]
    if len(columns) >= MIN_COLUMN_COUNT:
        return any(line.result.character_count == 1 or line.result.confidence < HIGH_CONFIDENCE for line in lines)
    return is_mirrored and not all(map(_is_certain, lines))


def _is_certain(line: TextLine) -> bool:
    """A vertical line or a sparse one may be part of a distorted text."""
    is_dense = line.result.character_count >= MIN_CERTAIN_DENSITY * line.result.aspect_ratio
    return line.result.confidence >= MIN_CERTAIN_CONFIDENCE and is_dense and not _is_vertical(line)


def _is_suspect(line: TextLine) -> bool:
    return len(line.crop) >= MIN_SUSPECT_HEIGHT and line.result.aspect_ratio >= 1.5 and not _is_certain(line)


def _is_vertical(line: TextLine) -> bool:
    width, height = measure_sides(line.corners[None])[0]
    return bool(height >= VERTICAL_ASPECT_RATIO * width)


def _is_covered(line: TextLine, chain: GlyphChain) -> bool:
    return bool(contains_points(line.corners, chain.points).sum() >= max(1, line.result.character_count / 2))


def _read_chain(reader: LineReader, pixels: Pixels, chain: GlyphChain) -> TextLine | None:
    size, points = chain.glyph_size, chain.points
    corners = build_corners((points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0) + 1.5 * size, 0)
    candidates = [reader.read_line(corners, crop) for crop in straighten_chain(pixels, chain)]
    line = max(candidates, key=lambda item: item.result.compute_quality())
    if chain.is_curved and len(points) >= MIN_PROBED_CHAIN_LENGTH and not line.result.is_legible(HIGH_CONFIDENCE):
        reader.correct_lines([line])
    text = line.result.text
    is_text = len(set(filter(str.isalpha, text))) >= 2 and line.result.character_count >= MIN_GLYPH_YIELD * len(points)
    if not (is_text and line.result.is_legible(HIGH_CONFIDENCE)):
        return None
    # Columns are ordered by their first letters, and arcs by their middle ones.
    if chain.is_vertical:
        line.anchor = build_corners(points[0], (1.5 * size, 1.5 * size), 0)
    else:
        line.anchor = build_corners(
            (corners[:, 0].mean(), points[len(points) // 2, 1]), (np.ptp(corners[:, 0]), 1.5 * size), 0
        )
    return line
