from random import Random

import pytest

from camu_lib.classifier.candidates import CandidateBuilder
from camu_lib.types import Caption


def count_tokens(text):
    return sum((len(word) + 2) // 3 for word in text.split())


BUILDER = CandidateBuilder(count_tokens, window_tokens=44)


def test_empty_text_gives_one_empty_window():
    assert [candidate.text for candidate in BUILDER.build_candidates(" \n")] == [""]


def test_caption_is_joined_to_ocr_text_unless_empty():
    candidates = BUILDER.build_candidates("TOP\nBOTTOM", [Caption("one", "A cat."), Caption("two", " ")])
    expected = [("words", "top bottom"), ("one", "a cat. top bottom")]
    assert [(candidate.source, candidate.text) for candidate in candidates] == expected


@pytest.mark.parametrize("seed", range(20))
def test_every_short_span_is_contained_in_a_window(seed):
    rng = Random(seed)
    words = [f"{index}{'x' * rng.randrange(5)}" for index in range(rng.randrange(1, 300))]
    windows = BUILDER.split_into_windows(" ".join(words))
    for start in range(len(words)):
        assert any(" ".join(words[start : start + 6]) in window for window in windows)
    assert max(map(count_tokens, windows)) <= 40


def test_text_without_spaces_is_split_into_windows():
    text = "".join(chr(0x4E00 + index) for index in range(900))
    windows = BUILDER.split_into_windows(text)
    assert set("".join(windows)) == set(text)
    assert max(map(len, windows)) <= 120
