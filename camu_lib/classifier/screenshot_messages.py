"""Separates the messages in a screenshot's OCR text from the account names, timestamps and counters around them."""

import re

MAX_NAME_WORD_COUNT = 4
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
TIME_UNIT = r"(?:[smhdwy]|mo|(?:sec|second|min|minute|hr|hour|day|week|month|year)s?)"
COUNTER = r"(?:like|repost|retweet|quote|bookmark|view|comment|share|note|point|favou?rite|upvote|reaction)s?|replies"
HANDLE = r"(?:(?<!\w)@ ?|\b[ur]/)[\w.-]++"
CLOCK_TIME = r"\b\d\d?:\d\d(?: ?[ap]\.?m\b\.?)?"
AGE = rf"\b\d\d? ?{TIME_UNIT}\b\.?(?: ago\b)?"
DATE = rf"\b{MONTH} \d\d?\b|\b\d\d? {MONTH}\b"
COUNT = rf"\b\d[\d.,]{{0,12}}[km]? ?(?:{COUNTER})(?![a-z])"
CONTROL_LABEL = (
    rf"\b(?:{COUNTER}|reply|replying to|posted by|follow|following|award|save|send|edited|delivered|read|seen|today"
    r"|yesterday|at|twitter (?:web app|for \w+)|\d[\d.,]{0,12}[km])\b"
)
# Any of these marks a screenshot. A control's label does not, because it is also an ordinary word.
MARKER_PATTERN = re.compile(f"{HANDLE}|{CLOCK_TIME}|{COUNT}|(?:^|[·•] ?){AGE}", re.IGNORECASE | re.MULTILINE)
INTERFACE_PATTERN = re.compile(f"{HANDLE}|{CLOCK_TIME}|{COUNT}|{AGE}|{DATE}|{CONTROL_LABEL}", re.IGNORECASE)
LEADING_HANDLES_PATTERN = re.compile(rf"^(?:{HANDLE} )+")
TRAILING_TIME_PATTERN = re.compile(rf" {CLOCK_TIME}\W{{0,4}}$", re.IGNORECASE)


def split_messages(ocr_text: str) -> list[str]:
    """Return no messages unless the text looks like a screenshot of a post or a chat."""
    if not MARKER_PATTERN.search(ocr_text):
        return []
    messages: list[list[str]] = [[]]
    for line in map(str.strip, ocr_text.splitlines()):
        if _is_interface_line(line, messages[-1]):
            messages.append([])
            continue
        line, time_count = TRAILING_TIME_PATTERN.subn("", LEADING_HANDLES_PATTERN.sub("", line))
        messages[-1].append(line)
        if time_count:
            messages.append([])
    return [" ".join(lines) for lines in messages if lines]


def _is_interface_line(line: str, message_lines: list[str]) -> bool:
    """`message_lines` precede `line` in the current message."""
    words = re.findall(r"[^\W\d_]{2,}", INTERFACE_PATTERN.sub(" ", line))
    has_marker = bool(MARKER_PATTERN.search(line))
    # The last word of a wrapped sentence can look like a name or a control's label.
    if message_lines and message_lines[-1][-1:].isalpha() and not has_marker and len(line.split()) == 1:
        return False
    if not 0 < len(words) <= MAX_NAME_WORD_COUNT:
        return not words
    is_account_line = re.search(rf"{HANDLE}.*[·•]|[·•] ?{AGE}", line, re.IGNORECASE)
    is_name = all(map(str.istitle, words)) and not line.endswith((".", "!", "?")) and (has_marker or not message_lines)
    return bool(is_account_line or is_name)
