"""Augments a labelled text so that it resembles the evidence that the extractors would produce from a meme."""

import re
from collections.abc import Callable, Sequence
from random import Random

from camu_lib.training.data.descriptions import generate_neutral_description, move_group_to_image
from camu_lib.types import Caption, Evidence, OcrResult

SYNTHETIC_CAPTIONER = "description"
HOMOGLYPHS = {"o": "0", "i": "1l!", "l": "i1", "e": "3c", "a": "4@", "s": "5$", "b": "8", "m": "n", "u": "v", "t": "7"}
WATERMARKS = ("imgflip.com", "memegenerator.net", "quickmeme.com", "makeameme.org", "ifunny.co", "via 9gag.com")
MAX_MEME_WORD_COUNT = 30  # a longer text is unlike a meme's, and a second candidate would double its cost
# The corpora obfuscate mostly hateful texts. Obfuscating both classes equally removes that correlation.
OBFUSCATION_RATE = 0.1
OBFUSCATION_STYLES: tuple[Callable[[str, Random], str], ...] = (
    lambda word, rng: rng.choice("  .-*\n").join(word),
    lambda word, _: word[0] + re.sub("[aeiou]", "*", word[1:], count=1),
    lambda word, _: word[0] + "*" * (len(word) - 2) + word[-1] if len(word) < 6 else word,
    lambda word, _: word.translate(str.maketrans("aeios", "43105")),
    lambda word, rng: re.sub(r"(?<=.)(?=.)", lambda _: " " if rng.random() < 0.4 else "", word),
)


def augment_text(text: str, hateful: bool, filler_texts: Sequence[str], rng: Random) -> Evidence:
    """`filler_texts` are benign texts that may surround `text`, as in a screenshot."""
    description = None
    if len(text.split()) <= MAX_MEME_WORD_COUNT:
        if rng.random() < 0.2 and (moved := move_group_to_image(text, rng)):
            text, description = moved
        elif rng.random() < 0.25:
            description = generate_neutral_description(rng)
            if not hateful and rng.random() < 0.03:
                text = ""  # an image without text
        elif filler_texts and rng.random() < 0.06:
            segments = rng.choices(filler_texts, k=rng.randint(1, 5))
            segments.insert(rng.randint(0, len(segments)), text)
            text = " ".join(segments)
    captions = (Caption(SYNTHETIC_CAPTIONER, description),) if description else ()
    return Evidence(OcrResult(_add_ocr_noise(text, rng)), captions=captions)


def _add_ocr_noise(text: str, rng: Random) -> str:
    if rng.random() < 0.35:
        text = re.sub(r"[.,!?;:]+(?=\s|$)", "", text)
        if rng.random() < 0.5:
            text = re.sub(r"['\u2019]", "", text)
    if rng.random() < 0.12:
        drop_rate = rng.uniform(0.05, 0.6)
        text = re.sub(" ", lambda _: "" if rng.random() < drop_rate else " ", text)
    if text and rng.random() < 0.15:
        for _ in range(rng.randint(1, 1 + len(text) // 30)):
            text = _corrupt_character(text, rng.randrange(max(1, len(text))), rng)
    if rng.random() < OBFUSCATION_RATE:
        word_rate, style = rng.uniform(0.15, 0.8), rng.choice(OBFUSCATION_STYLES)
        text = re.sub(r"\w{3,}", lambda word: style(word[0], rng) if rng.random() < word_rate else word[0], text)
    if rng.random() < 0.04:
        text = f"{text} {rng.choice(WATERMARKS)}"
    return text


def _corrupt_character(text: str, index: int, rng: Random) -> str:
    """Delete the character at `index`, add a space after it, transpose it with the next, or substitute a homoglyph."""
    char, next_char = text[index : index + 1], text[index + 1 : index + 2]
    homoglyph = rng.choice(HOMOGLYPHS.get(char.lower(), char or " "))
    replacement = rng.choice((next_char, f"{char} {next_char}", next_char + char, homoglyph + next_char))
    return text[:index] + replacement + text[index + 2 :]
