"""A near-duplicate of a hateful meme, and a meme on a hash list, go to review."""

from random import Random

import numpy as np
import pytest
from PIL import Image, ImageOps

from camu_lib.matching.hash_index import HashIndex
from camu_lib.matching.hash_lists import read_hash_file
from camu_lib.types import CamuError
from examples.make_memes import draw_meme, load_photograph
from fixtures.image_alterations import build_near_duplicates
from fixtures.paths import BENIGN_MEME
from fixtures.snapshot_queries import query_column
from tests.support.helpers import find_files_containing

VERDICTS_QUERY = "SELECT key, verdict FROM verdicts"
# ThreatExchange's C++ `pdq-photo-hasher` gives it for BENIGN_MEME.
REFERENCE_HASH = "7dcb18779a66f218618b78644c37c27c3786e1f6fe3603f8cf9ba7c2300278a0"


def test_index_finds_every_hash_within_31_bits():
    rng = np.random.default_rng(0)
    bits, distances = rng.integers(0, 2, (2000, 256), np.uint8), np.arange(2000) % 40
    flips = rng.permuted(np.arange(256) < distances[:, None], axis=1)
    hashes, queries = (np.packbits(item, axis=1).view(np.uint64) for item in (bits, bits ^ flips))
    expected = {(row, row, distance) for row, distance in enumerate(distances.tolist()) if distance <= 31}
    assert HashIndex(hashes).search_hashes(queries, 31) == expected


@pytest.mark.parametrize("label_first", [True, False])
def test_near_duplicates_need_review_while_the_original_is_hateful(prefect_server, camu, uploads, home, label_first):
    images = build_near_duplicates(Image.open(BENIGN_MEME), Random(0))
    for name, image in images.items():
        image.save(uploads / name, "PNG")
    draw_meme(load_photograph("coffee"), "My five year plan", "has room for more cake").save(uploads / "other", "PNG")
    steps = [("labels", "set", BENIGN_MEME, "hateful", "--by", "m1"), ("scan", uploads, "--depth", "screen")]
    for arguments in steps if label_first else reversed(steps):
        camu(*arguments)
    assert query_column(home, VERDICTS_QUERY) == dict.fromkeys(images, "review") | {"other": "benign"}
    causes = query_column(home, "SELECT cause FROM verdict_history WHERE key = 'Mirrored' ORDER BY seq")
    assert causes == (["scan"] if label_first else ["scan", "match"])
    [original] = query_column(home, "SELECT DISTINCT matched_sha256 FROM review_queue")
    assert f"near-duplicate of {original}" in camu("explain", "Mirrored").out

    camu("labels", "set", BENIGN_MEME, "benign", "--by", "m2")
    assert set(query_column(home, VERDICTS_QUERY).values()) == {"benign"}
    assert query_column(home, "SELECT cause FROM verdict_history WHERE key = 'Mirrored' ORDER BY seq")[-1] == "match"
    camu("forget", original)
    assert not find_files_containing(home, original.encode())


def test_hash_list_matches_earlier_and_later_uploads(prefect_server, camu, uploads, home, tmp_path):
    image = Image.open(BENIGN_MEME)
    image.resize((400, 300)).save(uploads / "earlier.jpg")
    draw_meme(load_photograph("chelsea"), "My five year plan").save(uploads / "other.jpg")
    camu("scan", uploads, "--depth", "screen")
    (tmp_path / "industry.txt").write_text(f"pdq {REFERENCE_HASH}\n")
    assert "Scanned memes that match: 1." in camu("hashes", "import", tmp_path / "industry.txt").out
    ImageOps.mirror(image).save(uploads / "later.png")
    camu("scan", uploads, "--depth", "screen")
    expected = dict.fromkeys(("earlier.jpg", "later.png"), "It matches the hash list industry.")
    assert query_column(home, "SELECT key, rationale FROM verdicts WHERE verdict = 'review'") == expected
    assert "industry" in camu("hashes", "list").out
    camu("hashes", "remove", "industry")
    assert set(query_column(home, VERDICTS_QUERY).values()) == {"benign"}


@pytest.mark.slow
def test_exported_hash_matches_the_reference(camu):
    camu("labels", "set", BENIGN_MEME, "hateful", "--by", "m1")
    assert (int(camu("hashes", "export").out, 16) ^ int(REFERENCE_HASH, 16)).bit_count() <= 10


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        "\ufeff# A comment\r\n\r\npdq {}\r\nvideo_md5 d41d8cd98f00b204e9800998ecf8427e\r\n",
        'Hash,Quality\n"{}",100\n',
        "{},100,a file.jpg\n" + "0" * 64,
        "hash={},norm=128,quality=100",
    ],
)
def test_hash_file_forms(text, tmp_path):
    (path := tmp_path / "list.txt").write_text(text.format(REFERENCE_HASH.upper()))
    assert read_hash_file(path) == {bytes.fromhex(REFERENCE_HASH)}


def test_invalid_hash_names_its_line(tmp_path):
    (path := tmp_path / "list.txt").write_text(f"{REFERENCE_HASH}\n{REFERENCE_HASH[:-1]}\n")
    with pytest.raises(CamuError, match="line 2: expected a PDQ hash"):
        read_hash_file(path)
