"""Selects the frames of an animation or a video whose text differs from that of the frames before."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from camu_lib.extractors.ocr.line_detector import LineDetector
from camu_lib.media.frame_selection import MAX_KEY_FRAMES
from camu_lib.media.frames import TimedFrame
from camu_lib.media.resize import fit_size
from camu_lib.utils.cpu import map_in_threads

MAX_PREVIEW_PIXELS = 384 * 216
MAX_UNSCREENED_FRAMES = MAX_KEY_FRAMES // 4  # so few are cheaper to read than to miss
MIN_CHANGED_PIXELS, MIN_CHANGED_FRACTION = 12, 0.08  # of a line's edge pixels
WEAK_EDGE_THRESHOLD, STRONG_EDGE_THRESHOLD = 40, 80  # of 255


def select_text_frames(detector: LineDetector, timeline: Sequence[TimedFrame]) -> list[TimedFrame]:
    """The detector finds text in a preview of each frame. A frame is selected if a line has edges that are new."""
    if len(timeline) <= MAX_UNSCREENED_FRAMES:
        return list(timeline)

    def preview_frame(frame: TimedFrame) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        image = frame.decode_image()
        size = fit_size(image.size, MAX_PREVIEW_PIXELS)
        pixels = np.asarray(cv2.resize(np.asarray(image)[..., ::-1], size, interpolation=cv2.INTER_AREA), np.uint8)
        gradients = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)).max(2)
        return np.asarray(gradients, np.uint8), detector.compute_text_mask(pixels)

    selected, known_edges = [], np.zeros(0, bool)
    for frame, (gradients, text_mask) in zip(timeline, map_in_threads(preview_frame, timeline), strict=True):
        edges = text_mask & (gradients > STRONG_EDGE_THRESHOLD)
        new_edges = edges & ~known_edges if known_edges.shape == edges.shape else edges
        line_count, labels = cv2.connectedComponents(text_mask.view(np.uint8))
        totals, new_counts = (
            np.bincount(labels[mask].astype(int), minlength=line_count) for mask in (edges, new_edges)
        )
        if (new_counts >= np.maximum(MIN_CHANGED_PIXELS, MIN_CHANGED_FRACTION * totals)).any():
            selected.append(frame)
            known_edges = gradients > WEAK_EDGE_THRESHOLD
    return selected
