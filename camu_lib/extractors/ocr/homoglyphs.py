"""Cyrillic and Greek capitals are recognized, with high confidence, as the Latin ones that they resemble."""

import re
from functools import cache

from spellchecker import SpellChecker

HOMOGLYPHS, MIN_HOMOGLYPH_COUNT = set("ABCEHKMOPTXY3\u018f"), 9
COMMON_WORD_COUNT = 30_000
MIN_ENGLISH_FRACTION = 0.75  # of the letters


def may_be_other_script(text: str) -> bool:
    """Whether `text` has only those capitals, and does not spell English words."""
    characters = [character for character in text if character.isalnum()]
    if len(characters) < MIN_HOMOGLYPH_COUNT or len(set(characters)) <= 3 or not set(characters) <= HOMOGLYPHS:
        return False
    english_count = sum(len(word) for word in re.findall(r"\w+", text) if word in _load_english_words())
    return english_count < MIN_ENGLISH_FRACTION * len(characters)


@cache
def _load_english_words() -> frozenset[str]:
    frequencies = SpellChecker().word_frequency.dictionary
    return frozenset(word.upper() for word in sorted(frequencies, key=frequencies.__getitem__)[-COMMON_WORD_COUNT:])
