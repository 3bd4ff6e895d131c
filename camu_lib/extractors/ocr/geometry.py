"""The quadrilaterals around text lines."""

import cv2
import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.uint8]  # in BGR order
type Pair = tuple[float, float] | NDArray[np.float64]
type Corners = NDArray[np.float64]  # four for each line, clockwise from its top left, in pixels

VERTICAL_ASPECT_RATIO = 1.5  # a line whose height is at least this multiple of its width is rotated for recognition


def build_corners(center: Pair, size: Pair, degrees: float) -> Corners:
    """Return the corners of one rotated rectangle."""
    quarter_turns = round(degrees / 90)
    width, height = size[::-1] if quarter_turns % 2 else size
    offsets = np.array([-1, 1, 1, -1]) * width / 2 + np.array([-1j, -1j, 1j, 1j]) * height / 2
    points = complex(*center) + offsets * np.exp(1j * np.radians(degrees - 90 * quarter_turns))
    return np.stack([points.real, points.imag], axis=1)


def measure_sides(corners: Corners) -> NDArray[np.float64]:
    """Return the lengths of each line's top side and left side."""
    lengths: NDArray[np.float64] = np.linalg.norm(corners[:, [1, 3]] - corners[:, :1], axis=2)
    return lengths


def contains_points(line_corners: Corners, points: NDArray[np.float64]) -> NDArray[np.bool_]:
    edges, offsets = np.roll(line_corners, -1, axis=0) - line_corners, points[:, None] - line_corners
    return np.asarray((edges[:, 0] * offsets[..., 1] >= edges[:, 1] * offsets[..., 0]).all(1))


def crop_line(pixels: Pixels, line_corners: Corners) -> Pixels:
    width, height = measure_sides(line_corners[None])[0].round().clip(1).astype(int).tolist()
    target = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    transform = cv2.getPerspectiveTransform(line_corners.astype(np.float32), target)
    crop = cv2.warpPerspective(
        pixels, transform, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(np.rot90(crop) if height >= VERTICAL_ASPECT_RATIO * width else crop, np.uint8)
