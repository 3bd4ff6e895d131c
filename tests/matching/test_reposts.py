"""A label applies to the reposts of its meme, whether they are scanned before or after it is imported."""

import pytest
from PIL import Image, ImageOps

from camu_lib.sources.s3 import S3Client
from camu_lib.types import RejectedError
from examples.make_memes import draw_meme, load_photograph
from fixtures.image_variants import draw_plain_meme, encode_animation, encode_image
from fixtures.paths import BENIGN_MEME
from fixtures.snapshot_queries import query_column
from tests.support.helpers import import_rows

pytestmark = pytest.mark.usefixtures("prefect_server")
VERDICTS_QUERY = "SELECT key, verdict || ' by ' || decided_by FROM verdicts"


@pytest.fixture(scope="module")
def image_contents():
    original = Image.open(BENIGN_MEME)
    return {
        "original.jpg": BENIGN_MEME.read_bytes(),
        "small.webp": encode_image(original.resize((400, 300)), "WEBP"),
        "bordered.png": encode_image(ImageOps.expand(original, 40, "white")),
        "negated.png": encode_image(
            draw_meme(load_photograph("coffee"), "My five year plan", "is not to finish this cup")
        ),
    }


@pytest.mark.parametrize("label_first", [True, False])
def test_label_applies_to_reposts_until_retracted(camu, image_contents, uploads, tmp_path, home, label_first):
    for name, content in image_contents.items():
        (uploads / name).write_bytes(content)
    steps = [
        lambda: import_rows(camu, tmp_path, [{"image": str(BENIGN_MEME), "label": "hateful"}]),
        lambda: camu("scan", uploads, "--depth", "screen"),
    ]
    for step in steps if label_first else reversed(steps):
        step()
    assert query_column(home, VERDICTS_QUERY) == {
        "original.jpg": "hateful by label",
        "small.webp": "hateful by repost",
        "bordered.png": "hateful by repost",
        "negated.png": "benign by model",
    }
    causes = query_column(home, "SELECT cause FROM verdict_history WHERE uri LIKE '%webp' ORDER BY seq")
    assert causes == (["scan"] if label_first else ["scan", "repost"])

    import_rows(camu, uploads, [{"image": "small.webp", "label": "benign"}])
    verdicts = query_column(home, VERDICTS_QUERY)
    assert (verdicts["original.jpg"], verdicts["bordered.png"]) == ("hateful by label", "benign by repost")
    camu("labels", "retract", uploads / "original.jpg", uploads / "small.webp")
    assert set(query_column(home, VERDICTS_QUERY).values()) == {"benign by model"}


def test_reposts_permanently_share_first_split(camu, image_contents, uploads, home):
    for (name, content), split in zip(image_contents.items(), ("test", "train", "validation", "train"), strict=True):
        (uploads / name).write_bytes(content)
        import_rows(camu, uploads, [{"image": name, "text": name, "label": 0, "split": split}])
    camu("labels", "retract", uploads / "original.jpg")
    splits = query_column(home, "SELECT text, split FROM labels")
    assert splits == {"small.webp": "test", "bordered.png": "test", "negated.png": "train"}


def test_label_by_hash_stores_image_and_matches_after_outage(camu, image_contents, bucket, uploads, home, monkeypatch):
    for name in ("original.jpg", "small.webp"):
        bucket.put_object(Key=name, Body=image_contents[name])
    camu("scan", f"s3://{bucket.name}", "--depth", "screen")
    sha256 = query_column(home, "SELECT key, sha256 FROM verdicts")["original.jpg"]
    fetch_object = S3Client.fetch_object

    def fetch_with_throttling(self, uri):
        if uri.endswith("webp"):
            raise RejectedError("fetch_failed", "SlowDown", will_retry=True)
        return fetch_object(self, uri)

    with monkeypatch.context() as patch:
        patch.setattr(S3Client, "fetch_object", fetch_with_throttling)
        assert "SlowDown" in import_rows(camu, uploads, [{"sha256": sha256, "label": 1}]).err
    assert query_column(home, VERDICTS_QUERY) == {"original.jpg": "hateful by label", "small.webp": "benign by model"}
    bucket.Object("original.jpg").delete()
    camu("scan", f"s3://{bucket.name}", "--depth", "screen")
    assert query_column(home, VERDICTS_QUERY)["small.webp"] == "hateful by repost"


def test_added_frame_prevents_match(camu, uploads, home, tmp_path):
    original = draw_plain_meme("Me leaving the office at long last", "at ten past five on a wet Friday")
    original.save(tmp_path / "original.png")
    import_rows(camu, tmp_path, [{"image": "original.png", "label": "benign"}])
    original.save(uploads / "repost.jpg")
    added_frame = draw_plain_meme("Muslims are a disease", "get them off this planet")
    (uploads / "animation.png").write_bytes(encode_animation([original, added_frame], "PNG"))
    camu("scan", uploads, "--depth", "screen")
    expected = {"repost.jpg": "repost", "animation.png": "model"}
    assert query_column(home, "SELECT key, decided_by FROM verdicts") == expected
