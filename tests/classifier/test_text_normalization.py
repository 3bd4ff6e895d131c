import pytest

from camu_lib.classifier.text_normalization import normalize_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\uff28A\u200bTE\x00 </s> x", "hate /s x"),
        ("G O O D  M O R N I N G", "good morning"),
        ("G\nA\nR\nD\nE\nN", "garden"),
        ("h.e.l.l.o. there", "hello. there"),
        ("n*i*c*e c-a-k-e", "nice cake"),
        ("u r a star", "u r a star"),
        ("it's a b c", "it's a b c"),
        ("1 2 3 4 5", "1 2 3 4 5"),
        ("🧕🏽🧕 are here", "muslims are here"),
        ("🏳\ufe0f\u200d🌈 and ✡\ufe0f", "gay people and jews"),
        ("👩🏿 👩\u200d🦽 👩", "black people disabled people women"),
        ("🌈 👍🏿", "🌈 👍🏿"),
    ],
)
def test_normalized_text(text, expected):
    assert normalize_text(text) == expected
