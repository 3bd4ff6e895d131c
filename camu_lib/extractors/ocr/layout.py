"""Layout analysis: groups text lines into passages in reading order, at any rotation of the image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MIN_COLUMN_GAP = 0.2  # in line heights; boxes are padded, so those of adjacent words touch
MIN_PASSAGE_GAP = 1.0  # in line heights

type Bounds = NDArray[np.float64]  # for each line: left, top, right, bottom


def estimate_text_angle(directions: NDArray[np.float64]) -> float:
    """Return the dominant angle, in radians clockwise from horizontal. `directions` has a vector along each line."""
    vectors = directions @ [1, 1j]
    quadrants = np.round(np.angle(vectors) / (np.pi / 2)).astype(int) % 4
    dominant_quadrant = np.bincount(quadrants, np.abs(vectors), 1).argmax()
    return float(np.angle(vectors[quadrants == dominant_quadrant].sum()))


def group_passages(corners: NDArray[np.float64], angle: float) -> list[list[int]]:
    """Return each passage's line indices, in reading order. A passage is a panel, or a message in a screenshot."""
    rotated = (corners @ [1, 1j]) * np.exp(-1j * angle)
    bounds = np.stack([rotated.real.min(1), rotated.imag.min(1), rotated.real.max(1), rotated.imag.max(1)], axis=1)
    return _split_passages(list(range(len(corners))), bounds)


def _split_passages(indices: list[int], bounds: Bounds) -> list[list[int]]:
    """Order rows from the top. Consecutive rows that share a column gap are panels, which are ordered from the left."""
    blocks: list[list[int]] = []
    for row in _split_rows(indices, bounds):
        if blocks and len(_split_columns(blocks[-1] + row, bounds)) > 1:
            blocks[-1] += row
        else:
            blocks.append(row)
    passages: list[list[int]] = []
    has_panels = False
    for block in blocks:
        block_passages = columns = _split_columns(block, bounds)
        if len(columns) > 1:
            block_passages = [passage for column in columns for passage in _split_passages(column, bounds)]
        block_indices = [index for passage in block_passages for index in passage]
        if sum(len(column) > 1 for column in columns) > 1 or len(block_passages) > 2:
            passages += block_passages
            has_panels = True
        elif passages and _is_continuation(passages[-1], block, bounds):
            passages[-1] += block_indices
        else:
            passages.append(block_indices)
    # Exactly two passages are a meme's top and bottom text, which must be classified together.
    return [passages[0] + passages[1]] if len(passages) == 2 and not has_panels else passages


def _is_continuation(upper_indices: Sequence[int], lower_indices: Sequence[int], bounds: Bounds) -> bool:
    _, top, _, bottom = bounds[list(lower_indices)].T
    return bool(top.min() - bounds[list(upper_indices), 3].max() < MIN_PASSAGE_GAP * (bottom - top).max())


def _split_rows(indices: Sequence[int], bounds: Bounds) -> list[list[int]]:
    centers, heights = (bounds[:, 1] + bounds[:, 3]) / 2, bounds[:, 3] - bounds[:, 1]
    rows: list[list[int]] = []
    for index in sorted(indices, key=lambda index: centers[index]):
        if rows and centers[index] - centers[rows[-1][0]] < min(heights[index], heights[rows[-1][0]]) / 2:
            rows[-1].append(index)
        else:
            rows.append([index])
    return rows


def _split_columns(indices: Sequence[int], bounds: Bounds) -> list[list[int]]:
    left, top, right, bottom = bounds[list(indices)].T
    order = left.argsort()
    gaps = left[order[1:]] - np.maximum.accumulate(right[order])[:-1]
    column_starts = np.flatnonzero(gaps > MIN_COLUMN_GAP * np.median(bottom - top)) + 1
    return [column.tolist() for column in np.split(np.array(indices)[order], column_starts)]
