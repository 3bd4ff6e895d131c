"""Identifies the language of OCR text."""

from functools import cache
from typing import Any

MIN_PROBABILITY = 0.5
MAX_SAMPLE_LENGTH = 1000  # characters


def detect_language(text: str) -> str | None:
    """Return an ISO 639 code, or None if the language is uncertain."""
    if not any(map(str.isalpha, text)):
        return None
    language, probability = _load_identifier().classify(text[:MAX_SAMPLE_LENGTH].lower())
    return str(language) if probability > MIN_PROBABILITY else None


@cache
def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
