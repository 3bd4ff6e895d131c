import pytest

from camu_lib.classifier.candidates import CandidateBuilder
from camu_lib.classifier.screenshot_messages import split_messages
from camu_lib.judging.check import check
from fixtures.screenshots import LAYOUTS, render_screenshot


@pytest.mark.parametrize(
    ("ocr_text", "expected"),
    [
        (
            "Sample Account @sample account · 3h\nfirst line\nsecond line\n31 Reposts 4 Quotes",
            ["first line second line"],
        ),
        ("Example User\n@example\n@other hello there\n\n5:41 AM · 15 Sep 18\n2,068 Retweets", ["hello there"]),
        ("r/pictures • u/someone\nA cat.\n1.2k\n274 Comments Share", ["A cat."]),
        ("Member One\nwho has the keys 11:20\nI do 11:24 PM /\nDelivered", ["who has the keys", "I do"]),
        ("@example\nwe went out with the\nSmiths\nLike · Reply · 22m", ["we went out with the Smiths"]),
        ("@example\nthe one I do not\nlike\n12 Likes", ["the one I do not like"]),
        ("@example\nsee you at 10:30 by the gate", ["see you at 10:30 by the gate"]),
        ("@example · 2h\n今天天气很好", ["今天天气很好"]),
        ("I DO NOT\nLIKE\nMONDAYS", []),
        ("write to someone@example.org", []),
    ],
)
def test_messages_exclude_interface_text(ocr_text, expected):
    assert split_messages(ocr_text) == expected


def test_an_account_name_is_still_classified():
    candidates = CandidateBuilder(len, 200).build_candidates("Hateful Name @handle · 3h\nwhat a lovely day")
    assert [item.text for item in candidates] == ["hateful name @handle · 3h what a lovely day", "what a lovely day"]


@pytest.mark.slow
def test_a_sentence_keeps_its_verdict_in_a_screenshot(tmp_path):
    sentences = {"hateful": "Immigrants are vermin, throw them all out.", "benign": "The soup was too salty today."}
    cases = [("hateful", layout) for layout in LAYOUTS] + [("benign", "reply"), ("benign", "chat")]
    paths = [tmp_path / f"{verdict}-{layout}" for verdict, layout in cases]
    for path, (verdict, layout) in zip(paths, cases, strict=True):
        path.write_bytes(render_screenshot(layout, sentences[verdict]))
    assert [(result.verdict, result.path.name.partition("-")[2]) for result in check(paths, depth="screen")] == cases
