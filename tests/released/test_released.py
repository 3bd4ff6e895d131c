"""The data that each release stored must open without loss. `tests/released/make.py` creates the files."""

import gzip
import json
import tarfile
from importlib.metadata import version
from pathlib import Path

import duckdb
import pytest

from camu_lib.execution.stage_runner import StageRunner, open_caching_runner
from camu_lib.judging.cascade import Cascade
from camu_lib.media.decode import Meme
from camu_lib.store.database import fetch_records, open_database
from camu_lib.store.manifest import Manifest
from camu_lib.store.registry import get_champion
from camu_lib.store.scores import read_current_scores
from camu_lib.utils.files import ensure_directory
from examples.follow_changes import follow
from fixtures.paths import EXAMPLES_DIRECTORY
from fixtures.snapshot_queries import query_column, query_rows
from tests.support.helpers import import_rows

DIRECTORY = Path(__file__).parent
RELEASES = sorted(path.name.partition("-")[0] for path in DIRECTORY.glob("*-snapshot.duckdb.gz"))
TIME_DEPENDENT_COLUMNS = ("published_at", "expected_harm", "position")


def restore_home(release, home):
    for name, path in {
        "": ensure_directory(home, "private") / "camu.duckdb",
        "-snapshot": home / "verdicts.duckdb",
    }.items():
        path.write_bytes(gzip.decompress((DIRECTORY / f"{release}{name}.duckdb.gz").read_bytes()))
    for archive_path in DIRECTORY.glob(f"{release}-models.tar.gz"):
        with tarfile.open(archive_path) as archive:
            archive.extractall(home, filter="data")


def test_the_current_release_has_its_files():
    assert version("camu") in RELEASES


@pytest.mark.parametrize("release", RELEASES)
def test_a_migrated_database_publishes_the_same_rows(release, camu, home, tmp_path):
    restore_home(release, home)
    old_snapshot = (home / "verdicts.duckdb").move(tmp_path / "old.duckdb")
    camu("publish")
    with duckdb.connect(old_snapshot, read_only=True) as db:
        for (view,) in db.execute("SHOW TABLES").fetchall():
            # The first release's champion was its starter model, which this release replaces.
            columns = [name for name in db.table(view).columns if (release, name) != ("0.1.0", "champion")]
            columns = [name for name in columns if name not in TIME_DEPENDENT_COLUMNS]
            query = f"SELECT {', '.join(columns)} FROM {view} ORDER BY ALL"
            expected, actual = fetch_records(db, query), query_rows(home, query)
            if view == "verdict_history":  # a confirmation had no event before 0.5.0
                assert all(row["verdict"] == row["previous_verdict"] for row in actual[len(expected) :])
                actual = actual[: len(expected)]
            assert actual == expected
    manifests = map(Manifest.model_validate_json, query_column(home, "SELECT manifest FROM models"))
    assert {"validation labels" in manifest.format_validation_auroc() for manifest in manifests} == {True}


def test_commands_read_the_snapshot_of_the_previous_release(camu, home):
    restore_home("0.3.0", home)
    assert "IMMIGRANTS ARE VERMIN" in camu("explain", "wall-immigrants.jpg").out
    assert "flags_a_night" in camu("sql", "flags_by_threshold").out
    camu("report")


@pytest.mark.slow
@pytest.mark.parametrize("release", [name for name in RELEASES if (DIRECTORY / f"{name}-models.tar.gz").exists()])
def test_a_stored_champion_gives_the_same_scores(release, settings, home):
    restore_home(release, home)
    with open_database(home) as db:
        rows = db.execute("SELECT sha256, text, screen_score FROM select_current_scores('scores')").fetchall()
    memes = [Meme(path.read_bytes()) for path in sorted(EXAMPLES_DIRECTORY.iterdir())[::3]]
    cascade = Cascade(StageRunner(settings), get_champion(home), "screen")
    results = cascade.classify_memes(memes, {sha256: text for sha256, text, _ in rows})
    expected = {sha256: score for sha256, _, score in rows if sha256 in results}
    assert {sha256: result.score for sha256, result in results.items()} == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
def test_evaluating_a_labelled_meme_from_an_earlier_release_runs_only_changed_extractors(settings, home):
    from camu_lib.labels.queries import read_current_labels
    from camu_lib.training.evaluation import score_labels

    restore_home("0.3.0", home)
    [label] = read_current_labels(home, "test")
    (EXAMPLES_DIRECTORY / "gravel-voters.jpg").copy(ensure_directory(home, "pictures") / label.sha256)
    with open_database(home) as db:
        [(_, _, expected)] = read_current_scores(db, [label.sha256]).values()
    with open_caching_runner(settings) as runner:
        [score] = score_labels(Cascade(runner, get_champion(home), "full"), [label], ocr=True)
    assert runner.metrics.counts.keys() == {"ocr", "caption", "picture_tower", "classify"}  # the prompt has OCR's boxes
    assert score == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
def test_migration_keeps_overrides_known_rows_and_consumers(camu, home, tmp_path):
    restore_home("0.3.0", home)
    with duckdb.connect(home / "verdicts.duckdb") as db:
        db.execute("UPDATE models SET hateful_from = 1, review_from = 0")  # as published with these overrides
    with duckdb.connect(home / "private" / "camu.duckdb") as db:
        db.execute("""UPDATE objects SET metadata = '{"User": " u17", "n": 1}' WHERE key = 'gravel-voters.jpg'""")
        [(sha256,)] = db.execute("SELECT sha256 FROM labels WHERE split = 'test'").fetchall()
    old_seqs = follow(home / "verdicts.duckdb", tmp_path / "state")
    camu("labels", "set", sha256, "hateful", "--by", "m2")
    import_rows(camu, tmp_path, [{"sha256": sha256, "label": "benign", "decided_by": "moderator-1"}])
    assert follow(home / "verdicts.duckdb", tmp_path / "state")[0] == old_seqs[-1] + 1
    assert query_column(home, "SELECT DISTINCT decided_by, verdict FROM verdicts") == {
        "label": "hateful",
        "model": "review",
    }
    [metadata] = query_column(home, "SELECT metadata FROM verdicts WHERE key = 'gravel-voters.jpg'")
    assert json.loads(metadata) == {"user": "u17", "n": 1}
