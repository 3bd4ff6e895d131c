"""Builds the candidates that the caption scorer selects from, out of a meme's OCR text and captions."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from torch import Tensor

from camu_lib.classifier.linear_path import hash_character_ngrams
from camu_lib.classifier.screenshot_messages import split_messages
from camu_lib.classifier.states import ImageStates, MemeStates
from camu_lib.classifier.text_normalization import normalize_text
from camu_lib.types import OCR_CANDIDATE_SOURCE, Candidate, Caption

RESERVED_TOKENS = 4  # the start and end tokens, and a margin for segments that tokenize differently once joined
MAX_SEGMENT_TOKENS = 8
MIN_PARAGRAPH_LENGTH = 12  # characters


def build_meme_states(
    candidates: Sequence[Candidate], get_text_states: Callable[[str], Tensor], image: ImageStates | None
) -> MemeStates:
    windows = [candidate.text for candidate in candidates if candidate.source == OCR_CANDIDATE_SOURCE]
    text_states = [get_text_states(candidate.text) for candidate in candidates]
    return MemeStates(text_states, image, len(windows), hash_character_ngrams(" ".join(windows)))


class CandidateBuilder:
    def __init__(self, count_tokens: Callable[[str], int], window_tokens: int) -> None:
        self._count_tokens = lru_cache(maxsize=200_000)(count_tokens)
        self._max_tokens = window_tokens - RESERVED_TOKENS

    def build_candidates(self, ocr_text: str, captions: Sequence[Caption] = ()) -> list[Candidate]:
        """The result is never empty: an empty `ocr_text` gives one empty window."""
        # Surrounding benign text would lower the score of a paragraph or a message, so each also gets its own windows.
        paragraphs = ocr_text.split("\n\n") if "\n\n" in ocr_text else []
        windows = self.split_into_windows(ocr_text)
        for sections in (paragraphs, split_messages(ocr_text)):
            windows += [
                window
                for section in sections
                if len(section.strip()) >= MIN_PARAGRAPH_LENGTH
                for window in self.split_into_windows(section)
                if window not in windows
            ]
        # Small captioners describe the image and miss the meme's meaning, so each caption is joined to the OCR text.
        return [Candidate(OCR_CANDIDATE_SOURCE, window) for window in windows] + [
            Candidate(caption.captioner, self.split_into_windows(f"{caption.text} {ocr_text}")[0])
            for caption in captions
            if caption.text.strip()
        ]

    def split_into_windows(self, text: str) -> list[str]:
        """Windows overlap by half, so any span of up to half a window is contained in one of them."""
        words = re.findall(r"\S+\s*", normalize_text(text))
        segments = [segment for word in words for segment in self._split_word(word)]
        token_counts = [self._count_tokens(segment) for segment in segments]
        windows, start = [], 0
        while True:
            end = _find_window_end(token_counts, start, self._max_tokens)
            windows.append("".join(segments[start:end]).strip())
            if end >= len(segments):
                return windows
            start = _find_window_end(token_counts, start, self._max_tokens // 2)

    def _split_word(self, word: str) -> Iterator[str]:
        """Bisect a long run without spaces, such as Chinese text or a line whose spaces OCR dropped."""
        if len(word) > 1 and self._count_tokens(word) > MAX_SEGMENT_TOKENS:
            yield from self._split_word(word[: len(word) // 2])
            yield from self._split_word(word[len(word) // 2 :])
        else:
            yield word


def _find_window_end(token_counts: Sequence[int], start: int, token_budget: int) -> int:
    """The window includes the segment at `start` even if that exceeds `token_budget`."""
    end = start
    while end < len(token_counts) and (end == start or token_counts[end] <= token_budget):
        token_budget -= token_counts[end]
        end += 1
    return end
