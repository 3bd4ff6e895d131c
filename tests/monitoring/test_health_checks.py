from itertools import pairwise

import pytest

from camu_lib.utils.files import ensure_directory
from tests.support.gemini_server import KEY
from tests.support.seeding import Upload, seed_scan


def list_failed_checks(camu):
    lines = camu("doctor", status=1).out.splitlines()
    remedies = {line[6:].partition(":")[0]: next_line for line, next_line in pairwise(lines) if line.startswith("FAIL")}
    assert all("To fix: " in remedy for remedy in remedies.values())
    return set(remedies)


def test_a_valid_configuration_passes_and_sends_no_image(camu, paper_profile, gemini, bucket, home, monkeypatch):
    bucket.put_object(Key="a", Body=b"1")
    monkeypatch.setenv("CAMU_SCAN__SOURCE", f"s3://{bucket.name}")
    monkeypatch.setenv("CAMU_COMPUTE__DEVICE", "cpu")
    monkeypatch.setenv("CAMU_REVIEW__DAILY_CAPACITY", "1")
    seed_scan(home, [Upload(0.3), Upload(0.2)])
    camu("publish")
    output = camu("doctor").out
    assert "note  review: The review threshold of 0.094 queues 2.0 memes a day" in output
    assert all(f"ok    {name}: " in output for name in ("settings", "source", "tagger", "device", "Gemini"))
    assert (gemini.requests, KEY in output) == ([], False)


@pytest.mark.slow
def test_each_failure_is_listed_with_its_remedy(camu, tiny_encoders, gemini, bucket, home, monkeypatch):
    (ensure_directory(home, "models") / "champions").write_text("missing\n")
    (ensure_directory(home, "private") / "camu.duckdb").write_text("text" * 5000)
    monkeypatch.setenv("CAMU_SCHEDULES__SCAN", "nightly")
    monkeypatch.setenv("CAMU_SCAN__SOURCE", "s3://no-such-bucket")
    monkeypatch.setenv("CAMU_READERS__DETECTOR", "/no/such/directory")
    monkeypatch.setenv("GEMINI_API_KEY", "wrong")
    assert list_failed_checks(camu) == {"settings", "database", "champion", "source", "detector", "Gemini"}


@pytest.mark.parametrize(
    ("variable", "value", "subject"), [("CAMU_SCAN__DEPTH", "deep", "settings"), ("CAMU_HOME", "/dev/null/x", "home")]
)
def test_invalid_settings_or_home_stop_the_checks(camu, monkeypatch, variable, value, subject):
    monkeypatch.setenv(variable, value)
    assert list_failed_checks(camu) == {subject}
