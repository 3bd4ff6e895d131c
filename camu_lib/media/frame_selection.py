"""Selects the frames of an animation or a video that have content, such as text, which the other frames lack."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from camu_lib.media.resize import fit_size

MAX_KEY_FRAMES = 24
MAX_TIMELINE_FRAMES = 750
# A short clip is sampled more often, since its captions are shorter.
TARGET_SAMPLE_COUNT, MIN_SAMPLE_INTERVAL, MAX_SAMPLE_INTERVAL = 120, 0.1, 0.5
MAX_EDGE_MAP_PIXELS = 384**2
# An edge is novel if it is strong in one frame and not even weak in the other. The margin ignores dither and noise.
WEAK_EDGE_THRESHOLD, STRONG_EDGE_THRESHOLD = 16, 40  # of 255
MIN_NOVEL_EDGE_PIXELS = 24  # about one character

type EdgeMap = NDArray[np.uint8]  # a row of packed bits for the strong edges, and one for the weak edges


def compute_edge_map(frame: Image) -> EdgeMap:
    size = fit_size(frame.size, MAX_EDGE_MAP_PIXELS)
    pixels = cv2.blur(cv2.resize(np.asarray(frame), size, interpolation=cv2.INTER_AREA), (2, 2))
    red, green, blue = cv2.split(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    gradients = np.maximum(np.maximum(red, green), blue).ravel()
    return np.stack([np.packbits(gradients > STRONG_EDGE_THRESHOLD), np.packbits(gradients > WEAK_EDGE_THRESHOLD)])


def has_novel_edges(edge_map: EdgeMap, previous_map: EdgeMap) -> bool:
    if edge_map.shape != previous_map.shape:
        return True
    return bool(np.bitwise_count(edge_map[0] & ~previous_map[1]).sum() >= MIN_NOVEL_EDGE_PIXELS)


def compute_sample_interval(duration: float) -> float:
    return min(max(duration / TARGET_SAMPLE_COUNT, MIN_SAMPLE_INTERVAL), MAX_SAMPLE_INTERVAL)


def sample_frames(start_times: Sequence[float | None]) -> list[int]:
    """Return the indices of the frames that are shown at a multiple of the sample interval, or that have no time."""
    times = np.array(start_times, float)
    if np.isnan(times).any():
        return list(range(len(times)))
    end_times = np.append(np.unique(times), np.inf)[np.unique(times, return_inverse=True)[1] + 1]
    interval = compute_sample_interval(times.max())
    return np.flatnonzero(np.ceil(times / interval) * interval < end_times).tolist()


def select_key_frames(edge_maps: Sequence[EdgeMap]) -> list[int]:
    """Return frame indices by farthest-point sampling, starting from the frame with the most edges."""
    width = max(edge_map.shape[1] for edge_map in edge_maps)  # a TIFF's pages can differ in size
    padded_maps = [np.pad(edge_map, ((0, 0), (0, width - edge_map.shape[1]))) for edge_map in edge_maps]
    strong_edges, weak_edges = np.stack(padded_maps, axis=1)
    novelty, indices = np.bitwise_count(strong_edges).sum(1), list[int]()
    while not indices or (len(indices) < MAX_KEY_FRAMES and novelty.max() >= MIN_NOVEL_EDGE_PIXELS):
        indices.append(index := int(novelty.argmax()))
        novelty = np.minimum(novelty, np.bitwise_count(strong_edges & ~weak_edges[index]).sum(1))
    return indices
