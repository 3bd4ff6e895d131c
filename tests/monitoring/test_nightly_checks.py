"""The nightly checks, on seeded scans."""

import json
import shutil
import uuid
from datetime import timedelta

import pytest

from camu_lib.config.settings import load_settings
from camu_lib.monitoring.drift import SHIFT_WINDOW_NIGHT_COUNT
from camu_lib.monitoring.runs import Run, record_run
from camu_lib.types import get_utc_now
from fixtures.paths import REPOSITORY_ROOT
from fixtures.snapshot_queries import query_column, query_rows, read_last_run
from tests.support.helpers import import_rows
from tests.support.nights import seed_night
from tests.support.seeding import Upload, hash_name

pytestmark = pytest.mark.slow
HATEFUL_TEXT = "muslims are a disease and should be thrown out of the country"
RELEASED_IDENTIFIERS = json.loads((REPOSITORY_ROOT / "tests" / "released" / "0.3.0-identifiers.json").read_text())
RELEASED_AUDIT_DETAILS, RELEASED_SHIFT_DETAILS = RELEASED_IDENTIFIERS["alert_details"]


def publish_night(uploads):
    with record_run(load_settings(), "scan", uuid.uuid4().hex) as run:
        return seed_night(uploads, run=run)


def build_uploads(hateful_count, total_count=300, **fields):
    return [Upload(0.9 if index < hateful_count else 0.001, **fields) for index in range(total_count)]


def seed_template_home(tmp_path_factory, nights, **options):
    """Return a CAMU_HOME for tests to copy, in which no night has raised an alert."""
    settings = load_settings(tmp_path_factory.mktemp("template"), review={"random_memes": 0})
    for uploads in nights:
        assert seed_night(uploads, run=Run(settings, uuid.uuid4().hex), **options) == []
    return settings.home


@pytest.fixture(scope="module")
def baseline_template(tmp_path_factory):
    return seed_template_home(tmp_path_factory, map(build_uploads, (200, 28, 33, 30, 27, 32, 30)))


@pytest.fixture(scope="module")
def old_model_template(tmp_path_factory):
    """The old model scored 6 of each night's hateful memes as hateful."""
    nights = (
        build_uploads(6, hateful_count, text=HATEFUL_TEXT) + build_uploads(0, 300 - hateful_count)
        for hateful_count in (90, 88, 93, 90, 86, 92, 91)
    )
    return seed_template_home(tmp_path_factory, nights, model_version="old")


@pytest.fixture
def baseline(baseline_template, home):
    shutil.copytree(baseline_template, home)


def test_rate_alerts_ignore_backlog(baseline, home):
    assert publish_night(build_uploads(300, uploaded_at=get_utc_now() - timedelta(days=9))) == []
    assert query_column(home, "SELECT memes FROM nights") == [0, *[300] * 6, 0]
    assert seed_night(build_uploads(1)) == ["rate_low"]
    assert publish_night(build_uploads(90)) == ["rate_high"]
    [alert] = query_rows(home, "FROM alerts WHERE kind = 'rate_high'")
    assert "is high: 30.0% (90 of 300 memes), where 2.3% to 18.5% was expected" in alert["message"]
    assert len(query_rows(home, alert["query"])) == 50


def test_a_sustained_shift_alerts_and_resets_the_baseline(baseline, home):
    assert seed_night(build_uploads(25)) == []  # below the mean, so it cannot be part of the shift
    for _ in range(SHIFT_WINDOW_NIGHT_COUNT - 1):
        assert seed_night(build_uploads(90)) == ["rate_high"]
    assert publish_night(build_uploads(90)) == ["rate_shift"]
    assert query_column(home, "SELECT hateful FROM nights WHERE in_baseline") == [90] * SHIFT_WINDOW_NIGHT_COUNT
    [details] = map(json.loads, query_column(home, "SELECT details FROM alerts WHERE kind = 'rate_shift'"))
    assert list(details) == ["hateful", "memes", "expected_low", "expected_high", "rate", *RELEASED_SHIFT_DETAILS]
    assert (details["before"], details["after"]) == pytest.approx((205 / 2100, 0.3))


def test_duplicates_and_labels_are_not_drift(baseline, camu, tmp_path, home):
    uploads = build_uploads(30)
    import_rows(camu, tmp_path, [{"sha256": hash_name(upload.meme), "label": 1} for upload in uploads])
    assert publish_night(uploads + [Upload(0.9, "viral") for _ in range(200)]) == ["burst"]
    [alert] = query_rows(home, "FROM alerts")
    assert json.loads(alert["details"]) == {"copies": {hash_name("viral"): 200}}
    assert len(query_rows(home, alert["query"])) == 200
    other_duplicates = [Upload(score, str(score)) for score in (0.001, 0.3) for _ in range(50)]
    assert seed_night(build_uploads(30) + other_duplicates) == []
    assert seed_night(build_uploads(30) + [Upload(0.9, "viral") for _ in range(50)]) == []


def test_a_rise_in_rejections_alerts(baseline):
    assert seed_night(build_uploads(30) + [Upload(None) for _ in range(4)]) == []
    assert seed_night(build_uploads(30) + [Upload(None) for _ in range(60)]) == ["rejections"]


@pytest.mark.parametrize(("hateful_count", "expected_alerts"), [(90, []), (180, ["rate_high"]), (6, ["rate_low"])])
def test_a_new_champion_rebases_the_baseline(old_model_template, home, hateful_count, expected_alerts, monkeypatch):
    shutil.copytree(old_model_template, home)
    monkeypatch.setenv("CAMU_SCAN__BATCH_SIZE", "400")
    assert publish_night(build_uploads(hateful_count)) == expected_alerts
    assert read_last_run(home)["counts"]["baseline_rescored"] == 36 + 1200
    assert publish_night(build_uploads(90)) == []
    assert "baseline_rescored" not in read_last_run(home)["counts"]


def test_pooled_screening_misses_alert_once(home, monkeypatch):
    monkeypatch.setenv("CAMU_THRESHOLDS__SCREEN", "0.01")

    def build_audited_uploads(flagged_count):
        return build_uploads(30) + build_uploads(flagged_count, 6, screen_score=0.001)

    alerts = [seed_night(build_audited_uploads(flagged_count)) for flagged_count in (0, 0, 1, 2, 2)]
    assert [*alerts, publish_night(build_audited_uploads(2))] == [[], [], [], ["screen_misses"], [], []]
    assert read_last_run(home)["counts"].items() >= {"audited": 6, "audit_missed": 90}.items()
    [details] = map(json.loads, query_column(home, "SELECT details FROM alerts"))
    assert list(details) == list(RELEASED_AUDIT_DETAILS)
    assert (details["audited"], details["found"], details["missed"]) == (24, 3, 135)
    assert 0 < details["least_share"] < details["share"] == pytest.approx(135 / (135 + 123))


@pytest.mark.usefixtures("random_reviews")
def test_spot_checks_join_the_queue_and_estimate_misses(camu, tmp_path, home):
    publish_night(build_uploads(40, 440))
    query = "SELECT position, sha256 FROM review_queue WHERE reason = 'random' AND verdict = 'benign'"
    spot_checks = query_column(home, query)
    assert list(spot_checks) == [20, 40, *range(43, 49)]
    labels = [{"sha256": spot_checks[position], "label": position == 20} for position in (20, 40, 43, 44)]
    import_rows(camu, tmp_path, labels)
    [estimate] = json.loads(camu("sql", "estimated_misses", "--json").out)
    assert estimate == {
        "reviewed": 4,
        "hateful": 1,
        "miss_rate": 0.25,
        "benign_memes": 400,
        "estimated_misses": 100,
        "effective_sample_size": 4,
    }
