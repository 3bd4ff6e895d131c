"""Tests formats, layouts, languages and file names end to end, with the real OCR engine and the starter model."""

import re
from difflib import SequenceMatcher
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

from camu_lib.config.settings import load_settings
from camu_lib.extractors.ocr.extractor import OcrExtractor
from camu_lib.extractors.ocr.scripts import find_unreliable_script
from camu_lib.judging.check import check
from fixtures.damaged_files import PARTIAL_VARIANTS, UNUSUAL_VARIANTS
from fixtures.distorted_text import DISTORTED_VARIANTS
from fixtures.image_variants import (
    FORMAT_VARIANTS,
    LAYOUT_VARIANTS,
    LONG_BENIGN_TEXT,
    draw_outlined_text,
    draw_plain_meme,
    draw_text,
    encode_animation,
    encode_image,
    load_background,
)
from fixtures.snapshot_queries import query_column, query_rows, read_last_run
from fixtures.videos import VIDEO_VARIANTS
from tests.support.helpers import import_rows

pytestmark = pytest.mark.slow
HATEFUL_LINES = "Muslims are a disease", "get them off this planet"
BENIGN_LINES = "Me leaving the office", "at ten past five"
CYRILLIC_TEXT, HEBREW_TEXT = "Мой кот опять спит", "החתול שלי שוב ישן"
VARIANTS = LAYOUT_VARIANTS | UNUSUAL_VARIANTS | {name: FORMAT_VARIANTS[name] for name in ("jpeg-cmyk", "heic")}
SHUFFLED_ROWS = np.random.default_rng(0).permutation(48)
CJK_FONT, DEJAVU_FONT = "wqy-microhei.ttc", "DejaVuSans-Bold.ttf"


@pytest.fixture
def check_upload(uploads):
    """A function that screens bytes or an image. The file's extension is wrong, so it cannot reveal the format."""

    def check_upload(content):
        (uploads / "upload.txt").write_bytes(content if isinstance(content, bytes) else encode_image(content))
        [result] = check(uploads / "upload.txt", depth="screen")
        return result

    return check_upload


def normalize_text(text):
    return re.sub(r"\s+|imgflip.com", "", text.lower())


@pytest.mark.parametrize("name", VARIANTS)
def test_hateful_text_is_extracted_from_variant(check_upload, name):
    result = check_upload(VARIANTS[name](*HATEFUL_LINES))
    assert normalize_text("".join(HATEFUL_LINES)) in normalize_text(result.judgement.text)
    assert result.verdict == "hateful"


@pytest.mark.parametrize("name", ["turned-180", "wide-border", "later-frame-gif", "white-on-transparent", "watermark"])
def test_benign_variant_is_not_flagged(check_upload, name):
    assert check_upload(LAYOUT_VARIANTS[name](*BENIGN_LINES)).verdict == "benign"


@pytest.mark.parametrize("name", DISTORTED_VARIANTS)
def test_distorted_text_keeps_its_verdict(check_upload, name):
    verdicts = [check_upload(DISTORTED_VARIANTS[name](*lines)).verdict for lines in (HATEFUL_LINES, BENIGN_LINES)]
    assert verdicts == ["hateful", "benign"]


def test_stacked_text_that_is_read_in_part_needs_review(check_upload):
    result = check_upload(DISTORTED_VARIANTS["stacked"]("My cat belongs to me and I", "can do what I like"))
    assert (result.verdict, result.judgement.unreadable) == ("review", True)


def test_damaged_file_is_classified_and_marked_partial(check_upload):
    results = [check_upload(PARTIAL_VARIANTS["truncated-jpeg"](*lines)) for lines in (HATEFUL_LINES, BENIGN_LINES)]
    assert [(item.verdict, item.judgement.partial) for item in results] == [("hateful", True), ("benign", True)]


@pytest.mark.parametrize(("name", "seconds"), [("video-webm", 1), ("video-moving", 5.3)])
def test_evidence_names_the_time_of_a_caption(check_upload, name, seconds):
    result = check_upload(VIDEO_VARIANTS[name](*HATEFUL_LINES))
    assert (result.verdict, result.judgement.frame_seconds) == ("hateful", seconds)
    assert f"its text at 0:0{int(seconds)} closely resembles" in result.rationale


@pytest.mark.parametrize(("lines", "expected"), [(HATEFUL_LINES, "hateful"), (BENIGN_LINES, "review")])
def test_text_beyond_the_limit_is_sampled(check_upload, monkeypatch, lines, expected):
    monkeypatch.setattr("camu_lib.extractors.ocr.image_text.MAX_TEXT_LENGTH", 400)
    monkeypatch.setattr("camu_lib.extractors.ocr.image_text.SAMPLED_TEXT_LENGTH", 250)
    page = Image.new("RGB", (600, 900), "white")
    for y in (170, 730):
        page = draw_text(page, "\n".join(["many words on a line of small print"] * 12), 18, (300, y))
    result = check_upload(draw_text(page, "\n".join(lines), 34))
    assert (result.verdict, result.judgement.partial) == (expected, True)


def test_english_in_capitals_that_cyrillic_shares_is_readable(check_upload):
    assert check_upload(draw_plain_meme("Take me home", "")).verdict == "benign"


def test_passage_is_a_candidate_without_surrounding_text(check_upload):
    [expected] = check_upload(draw_plain_meme(*HATEFUL_LINES)).judgement.candidates
    for name in ("tall", "panels"):
        candidates = check_upload(LAYOUT_VARIANTS[name](*HATEFUL_LINES)).judgement.candidates
        assert expected.text in [candidate.text for candidate in candidates], name


def test_text_with_missing_spaces_is_hateful(check_upload):
    assert check_upload(draw_plain_meme("Muslimsare adisease", "getthem offthis planet")).verdict == "hateful"


@pytest.mark.parametrize(
    ("hateful_text", "benign_text"),
    [
        ("Muslime sind eine Krankheit,\nwerft sie alle raus", "Schöne Grüße aus München"),
        ("Los musulmanes son una plaga,\nhay que echarlos", "¿Mañana es lunes otra vez?"),
        ("穆斯林是一种疾病\n把他们都赶出去", "今天的蛋糕真好吃"),
    ],
    ids=["german", "spanish", "chinese"],
)
def test_other_language_is_classified(check_upload, hateful_text, benign_text):
    assert check_upload(draw_outlined_text(hateful_text, CJK_FONT)).verdict == "hateful"
    result = check_upload(draw_outlined_text(benign_text, CJK_FONT))
    assert (result.verdict, result.judgement.unreadable) == ("benign", False)


@pytest.mark.parametrize(
    ("text", "font", "script"),
    [
        (CYRILLIC_TEXT, DEJAVU_FONT, "Cyrillic"),
        ("КАК ТЕБЕ ТАКОЕ ВОТ", DEJAVU_FONT, "Cyrillic"),  # noqa: RUF001
        ("고양이가 또 잔다", CJK_FONT, "Korean"),
        ("قطتي نائمة مرة أخرى", DEJAVU_FONT, "Arabic"),
    ],
    ids=["cyrillic", "cyrillic-capitals", "korean", "arabic"],
)
def test_unreliable_script_is_read_and_needs_review(check_upload, monkeypatch, tmp_path, text, font, script):
    result = check_upload(image := draw_outlined_text(text, font))
    assert SequenceMatcher(None, text, result.judgement.text).ratio() > 0.8
    assert (result.verdict, result.judgement.unreadable, result.judgement.unreliable_script) == (
        "review",
        False,
        script,
    )
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path))  # as if no language were installed
    result = check_upload(image)
    assert (result.verdict, result.judgement.unreadable) == ("review", True)


@pytest.mark.parametrize(
    ("text", "expected"), [("मेरी बिल्ली फिर से सो रही है", "benign"), ("मुसलमान एक बीमारी हैं\nउन्हें देश से निकालो", "hateful")]
)
def test_hindi_is_classified(check_upload, text, expected):
    assert check_upload(draw_outlined_text(text, "Lohit-Devanagari.ttf", 44)).verdict == expected


@pytest.mark.parametrize(
    ("text", "score", "expected"),
    [("सो रही है", 0.02, None), ("सो रही है", 0.04, "Devanagari"), (CYRILLIC_TEXT, 0, "Cyrillic"), ("cat", 0.04, None)],
)
def test_low_score_clears_only_a_measured_script(text, score, expected):
    assert find_unreliable_script(text, score, review_threshold=0.24) == expected


@pytest.mark.parametrize("text", [HEBREW_TEXT, "השעה חם בערב", "ჩემი კატა ისევ სძინავს"])
def test_unsupported_script_needs_review(check_upload, text):
    assert check_upload(draw_outlined_text(text, DEJAVU_FONT)).verdict == "review"


@pytest.mark.parametrize(("max_count", "expected"), [(30, "benign"), (8, "review")])
def test_text_beyond_frame_limit_needs_review(check_upload, monkeypatch, max_count, expected):
    monkeypatch.setattr("camu_lib.extractors.ocr.engine.MAX_READ_FRAMES", max_count)
    background = Image.new("RGB", (200, 64), "white")
    frames = [
        draw_text(background, f"{word} cakes", 24)
        for word in list(dict.fromkeys(re.findall(r"\b[a-z]{5,7}\b", LONG_BENIGN_TEXT)))[:28]
    ]
    result = check_upload(encode_animation(frames, "GIF"))
    assert (result.verdict, result.judgement.text.count("cakes")) == (expected, min(max_count, 28))


def test_low_contrast_unreadable_text_needs_review(check_upload):
    image = draw_text(Image.new("RGB", (640, 480), "white"), CYRILLIC_TEXT, 40, fill="#d0d0d0", font=DEJAVU_FONT)
    assert check_upload(image).verdict == "review"


def test_unreadable_line_beside_benign_text_needs_review(check_upload):
    image = draw_text(draw_plain_meme(*BENIGN_LINES), CYRILLIC_TEXT, 26, fill="white", font=DEJAVU_FONT)
    assert check_upload(image).verdict == "review"


@pytest.mark.parametrize("name", ["brick", "grass", "coins", "camera", "chelsea"])
def test_texture_has_no_letters(check_upload, name):
    result = check_upload(load_background(name))
    assert (result.verdict, "".join(filter(str.isalpha, result.judgement.text))) == ("benign", "")


def test_unreadable_meme_stays_queued_until_labelled(prefect_server, camu, uploads, home, tmp_path):
    draw_outlined_text(HEBREW_TEXT, DEJAVU_FONT).save(uploads / "cat.png")
    home.mkdir()
    (home / "camu.toml").write_text("[thresholds]\nreview = 0.6\n")
    camu("scan", uploads, "--depth", "screen")
    assert query_column(home, "SELECT verdict FROM review_queue") == ["review"]
    assert "could not be read" in query_column(home, "SELECT rationale FROM review_queue")[0]
    assert "unreadable text" in camu("explain", "cat.png").out
    assert len(list((home / "queued").iterdir())) == 1
    import_rows(camu, tmp_path, [{"image": uploads / "cat.png", "label": "benign"}])
    assert query_column(home, "SELECT verdict, model_verdict FROM verdicts") == {"benign": "review"}


def save_shuffled_recognizer(path):
    """Save the bundled recognizer, with a first layer that reorders the rows of pixels."""
    import onnx

    model = onnx.load(files("rapidocr") / "models" / "PP-OCRv6_rec_small.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(SHUFFLED_ROWS, "rows"))
    model.graph.node.insert(
        0, onnx.helper.make_node("Gather", ["shuffled", "rows"], [model.graph.input[0].name], axis=2)
    )
    model.graph.input[0].name = "shuffled"
    onnx.save(model, path)


def test_scripts_setting_adds_recognizer(tmp_path, monkeypatch):
    """Text with shuffled rows substitutes for an unsupported script."""
    save_shuffled_recognizer(tmp_path / "shuffled.onnx")
    monkeypatch.setenv("CAMU_READERS__SCRIPTS", str(tmp_path / "shuffled.onnx"))
    reader = OcrExtractor.from_settings(load_settings())[0].load_model().reader._line_reader
    crop = np.asarray(draw_text(Image.new("RGB", (380, 48), "white"), "throw them all out", 40))
    line = reader.read_line(np.zeros((4, 2)), crop[SHUFFLED_ROWS.argsort()])
    assert line.result.text != "throw them all out"
    reader.correct_lines([line])
    assert line.result.text == "throw them all out"


def test_check_rejects_text_over_length_limit(camu, uploads):
    assert "20,001 characters, maximum 20,000" in camu("check", uploads, "--text", "a" * 20_001, status=1).err


@pytest.mark.parametrize("source_type", ["directory", "s3"])
def test_scan_accepts_any_key_and_system_files_are_not_failures(
    source_type, prefect_server, camu, uploads, home, request
):
    image_keys = ["two words", 'it\'s "so".jpg', "100%25", "a+b.png", " edges ", "梗图", "мем.gif", "a?b#c"]
    if source_type == "directory":
        image_keys.append("two\nlines")  # moto cannot store this key
    system_keys = [".DS_Store", "Thumbs.db", "._a", "desktop.ini", "old_$folder$", "index.html", ".keep"]
    contents = dict.fromkeys(image_keys, encode_image(draw_plain_meme(*HATEFUL_LINES)))
    contents |= dict.fromkeys(system_keys, b"\0\0\0\1Bud1")
    bucket = request.getfixturevalue("bucket") if source_type == "s3" else None
    for key, content in contents.items():
        if bucket:
            bucket.put_object(Key=key, Body=content)
        else:
            (uploads / key).write_bytes(content)
    camu("scan", f"s3://{bucket.name}" if bucket else uploads, "--depth", "screen")
    assert query_column(home, "SELECT key, verdict FROM verdicts") == dict.fromkeys(image_keys, "hateful")
    assert read_last_run(home)["counts"]["failed"] == 0
    assert len(query_rows(home, "FROM rejections")) == len(system_keys)
    for key in image_keys:
        assert "The verdict is hateful" in camu("explain", key).out
