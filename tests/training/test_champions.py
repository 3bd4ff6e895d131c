"""Promotion, rescoring and rollback."""

import json
import shutil

import pytest

from camu_lib.judging.cascade import Cascade
from camu_lib.store import registry
from camu_lib.training import champions
from camu_lib.training.champions import PromotionResult
from camu_lib.utils.files import STARTER_DIRECTORY
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from fixtures.snapshot_queries import query_column, query_rows, read_last_run
from tests.support.helpers import build_fruit_labels, build_meme, import_rows, read_newest_manifest

pytestmark = pytest.mark.usefixtures("prefect_server")
SCORES_QUERY = "SELECT key, verdict, score, depth, text, caption, model_version FROM verdicts ORDER BY key"
STARTER_VERSION = registry.get_model_version(STARTER_DIRECTORY)


@pytest.fixture
def challenger(camu, tiny_encoders, tmp_path, home, monkeypatch):
    """The version of an unpromoted model that uses images and classifies "turnip" as hateful."""
    monkeypatch.setenv("CAMU_TRAINING__EPOCHS", "0")
    (tmp_path / "plain.png").write_bytes(build_meme(""))
    image_row = {"image": "plain.png", "text": "turnip", "label": 1, "split": "train"}
    import_rows(camu, tmp_path, [*build_fruit_labels(80), image_row])
    camu("retrain", "--force")
    return read_newest_manifest(home).version


def test_rescore_reuses_evidence_and_rollback_restores_scores(camu, challenger, tiny_extractors, uploads, home):
    shutil.copy(HATEFUL_MEME, uploads / "a-full-depth.jpg")
    shutil.copy(BENIGN_MEME, uploads / "deleted.jpg")
    (uploads / "replaced.png").write_bytes(build_meme("soon to be swapped"))
    (uploads / "turnip.png").write_bytes(build_meme("turnip number 7"))
    camu("scan", uploads)
    before, check_output = query_rows(home, SCORES_QUERY), camu("check", uploads / "turnip.png", "--json").out
    (uploads / "deleted.jpg").unlink()
    (uploads / "replaced.png").write_bytes(build_meme("turnip number 8"))

    assert "4 memes have another model's score" in camu("models", "promote", challenger).out
    assert query_rows(home, SCORES_QUERY) == before
    assert "Rescored 2 memes" in camu("rescore").out
    counts = read_last_run(home)["counts"]
    assert (counts["gone"], {"ocr", "detect", "caption"} & counts.keys()) == (2, set())
    full, deleted, replaced, turnip = after = query_rows(home, SCORES_QUERY)
    assert [deleted, replaced] == before[1:3]
    assert full["caption"]
    assert (full["depth"], full["caption"], full["model_version"]) == ("full", before[0]["caption"], challenger)
    rechecked = json.loads(camu("check", uploads / "turnip.png", "--json", "--depth", turnip["depth"]).out)
    assert (turnip["verdict"], turnip["score"]) == ("hateful", pytest.approx(rechecked["score"], abs=0.02))

    camu("models", "rollback")
    assert query_rows(home, SCORES_QUERY) == before
    assert camu("check", uploads / "turnip.png", "--json").out == check_output
    history_query = "SELECT verdict || ' ' || cause FROM verdict_history WHERE uri LIKE '%turnip.png' ORDER BY seq"
    assert query_column(home, history_query) == ["benign scan", "hateful rescore", "benign rescore"]
    camu("models", "promote", challenger)
    assert query_rows(home, SCORES_QUERY) == after
    assert query_column(home, "SELECT outcome FROM promotions") == ["held", "promoted", "restored", "promoted"]


def test_scan_keeps_its_model_during_promotion(camu, challenger, uploads, home, monkeypatch):
    for index in range(2):
        (uploads / f"{index}.png").write_bytes(build_meme(f"turnip number {index}"))
    run_full_depth = Cascade.run_full_depth

    def promote_and_run_full_depth(*arguments):
        champions.promote_model(home, challenger)
        return run_full_depth(*arguments)

    monkeypatch.setattr(Cascade, "run_full_depth", promote_and_run_full_depth)
    monkeypatch.setenv("CAMU_SCAN__BATCH_SIZE", "1")
    camu("scan", uploads, "--depth", "screen")
    assert registry.get_champion(home).name == challenger
    assert query_column(home, "SELECT model_version FROM verdicts") == [STARTER_VERSION] * 2


def test_rollback_reverses_promotions_and_invalid_promotions_are_refused(camu, challenger, home):
    for version in (challenger, challenger, "starter"):
        camu("models", "promote", version)
    assert challenger in camu("models", "rollback").out
    assert STARTER_VERSION in camu("models", "rollback").out
    assert "nothing to roll back" in camu("models", "rollback", status=1).err

    model_directory = registry.find_model(home, challenger)
    stale_result = PromotionResult("promoted", "it was compared with a former champion")
    result = champions.apply_promotion_result(home, model_directory, model_directory, stale_result)
    assert (result.outcome, registry.get_champion(home)) == ("held", STARTER_DIRECTORY)

    (model_directory / "weights.safetensors").write_bytes(b"")
    assert "corrupt" in camu("models", "promote", challenger, status=1).err
    assert "there is no model '../x'" in camu("models", "promote", "../x", status=1).err
    assert registry.get_champion(home) == STARTER_DIRECTORY
