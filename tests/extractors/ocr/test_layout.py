import numpy as np
import pytest

from camu_lib.extractors.ocr.layout import group_passages

LINE_HEIGHT = 20


def build_corners(boxes):
    """Each box is a left, a top and a width."""
    corners = [
        [(left, top), (left + width, top), (left + width, top + LINE_HEIGHT), (left, top + LINE_HEIGHT)]
        for left, top, width in boxes
    ]
    return np.array(corners, float).reshape(-1, 4, 2)


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ([], []),
        ([(0, 400, 300), (0, 0, 300), (50, 22, 200)], [[1, 2, 0]]),
        ([(101, 2, 99), (0, 0, 100), (0, 22, 200)], [[1, 0, 2]]),
        ([(0, 0, 90), (120, 0, 90), (0, 22, 90), (120, 22, 90)], [[0, 2], [1, 3]]),
        ([(0, 0, 210), (0, 50, 90), (120, 50, 90), (0, 72, 90), (120, 72, 90)], [[0], [1, 3], [2, 4]]),
        ([(0, 0, 300), (0, 100, 300), (0, 122, 300), (0, 200, 300)], [[0], [1, 2], [3]]),
    ],
    ids=["empty", "top-and-bottom", "fragmented-line", "panels", "panels-under-title", "messages"],
)
def test_passages_are_in_reading_order(boxes, expected):
    assert group_passages(build_corners(boxes), 0) == expected


@pytest.mark.parametrize("seed", range(20))
def test_passages_partition_the_lines(seed):
    rng = np.random.default_rng(seed)
    corners = build_corners(rng.integers(1, 400, (rng.integers(40), 3)))
    passages = group_passages(corners, rng.uniform(-np.pi, np.pi))
    assert sorted(index for passage in passages for index in passage) == list(range(len(corners)))
