from camu_lib.execution.stage_runner import StageRunner
from camu_lib.media.decode import Meme
from camu_lib.store.database import open_transaction
from fixtures.paths import BENIGN_MEME
from tests.support.toy_stages import ImageSizeStage


def run_cached_stage(settings, content):
    """Return the result, and the number of inputs that missed the cache."""
    runner, meme = StageRunner(settings), Meme(content)
    with runner.evidence_cache.buffer_entries([meme.sha256]):
        [result] = runner.run_stage(ImageSizeStage(), {meme.sha256: meme}).values()
    return result, runner.metrics.counts.get("image_size", 0)


def test_an_output_is_cached_until_the_stage_version_changes(settings, monkeypatch):
    content = BENIGN_MEME.read_bytes()
    assert [run_cached_stage(settings, content) for _ in range(2)] == [((640, 480), 1), ((640, 480), 0)]
    monkeypatch.setattr(ImageSizeStage, "version", 2)
    assert run_cached_stage(settings, content) == ((640, 480), 1)


def test_a_failure_is_not_cached(settings):
    assert [run_cached_stage(settings, b"")[1] for _ in range(2)] == [1, 1]


def test_a_corrupt_entry_is_recomputed_and_replaced(settings, home):
    content = BENIGN_MEME.read_bytes()
    run_cached_stage(settings, content)
    with open_transaction(home) as db:
        db.execute("""UPDATE readings SET value = '{"not": "a size"}'""")
    assert [run_cached_stage(settings, content) for _ in range(2)] == [((640, 480), 1), ((640, 480), 0)]
