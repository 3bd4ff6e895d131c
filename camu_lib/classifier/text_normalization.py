"""Rewrites a text so that its presentation does not affect its score."""

import re
import unicodedata

INVISIBLE_CATEGORIES = {"Cf", "Cc", "Cs"}  # Unicode format, control and surrogate characters
# Four or more single letters with the same separator, as in "h e l l o", "h.e.l.l.o" or one letter on each line.
SEPARATED_LETTERS_PATTERN = re.compile(
    r"(?<![^\W_])(?<!\w['\u2019])[^\W\d_]([ \n.*_-]|\. )(?:[^\W\d_]\1){2,}[^\W\d_](?![^\W_])"
)
# The text encoder's vocabulary lacks most of these. A flag's joiner is removed before they are matched.
GROUP_EMOJI = {
    "🏳\ufe0f?🌈|👬|👭": "gay people",
    "(?:🏳\ufe0f?)?⚧": "trans people",
    "🧕|☪": "muslims",
    "✡": "jews",
    "♿|[👨👩🧑]?[🦽🦼]": "disabled people",
    "[👨👩🧑👦👧👶][🏾🏿]": "black people",
    "👩|🚺": "women",
}
GROUP_EMOJI_PATTERNS = {re.compile(f"(?:(?:{emoji})[🏻-🏿\ufe0f]*)+"): name for emoji, name in GROUP_EMOJI.items()}


def normalize_text(text: str) -> str:
    """Remove case, compatibility forms, invisible characters, special-token brackets and separators between letters.

    An emoji that stands for a group becomes the group's name.
    """
    text = unicodedata.normalize("NFKC", text).lower().replace("<", " ").replace(">", " ")
    text = "".join(char for char in text if char.isspace() or unicodedata.category(char) not in INVISIBLE_CATEGORIES)
    if not text.isascii():
        for pattern, name in GROUP_EMOJI_PATTERNS.items():
            text = pattern.sub(f" {name} ", text)
    return " ".join(SEPARATED_LETTERS_PATTERN.sub(lambda match: match[0].replace(match[1], ""), text).split())
