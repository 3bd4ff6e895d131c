"""The report, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from camu_lib.store.database import open_transaction
from tests.support.helpers import import_rows
from tests.support.seeding import Upload, hash_name, seed_scan

pytestmark = pytest.mark.slow
MARKUP = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a console message or a network request."""
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or errors.append(request.url))
        yield page
    assert errors == []


def test_quality_figures_have_intervals_and_the_workload_is_shown(page, camu, tmp_path, home, monkeypatch):
    seed_scan(home, [Upload(0.9, "hateful"), Upload(0.3), Upload(0.2), Upload(0.001, "sampled")])
    with open_transaction(home) as db:
        db.execute("INSERT INTO spot_checks (sha256, run_id, weight) VALUES (?, 'seeded', 50)", [hash_name("sampled")])
    import_rows(
        camu, tmp_path, [{"sha256": hash_name("hateful"), "label": 1}, {"sha256": hash_name("sampled"), "label": 0}]
    )
    monkeypatch.setenv("CAMU_REVIEW__DAILY_CAPACITY", "3")
    camu("report")
    page.goto((home / "report.html").as_uri())
    expect(page.get_by_role("row", name="hateful 1 100.0% (20.7% to 100.0%)")).to_be_visible()
    for text in (
        "0.0% (0.0% to 79.3%) of 50 benign verdicts are misses",
        "on 1,285 validation labels",
        "thresholds.review = 0.201 is the lowest that fits the capacity of 3 a day",
    ):
        expect(page.get_by_text(text)).to_be_visible()


def test_markup_is_escaped_and_the_rate_is_printed(page, camu, tmp_path, home):
    camu("publish")
    camu("report")  # with no verdicts
    seed_scan(home, [Upload(0.9, "hateful", text="quixotic"), Upload(0.2)], source=f"x://{MARKUP}")
    camu("labels", "set", hash_name("hateful"), "hateful", "--by", "m1", "--rule-id", MARKUP)
    camu("report", "--output", tmp_path / "out.html")
    page.goto((tmp_path / "out.html").as_uri())
    assert page.locator("script, img").count() == page.get_by_text("quixotic").count() == 0
    expect(page.get_by_text(f"x://{MARKUP}")).to_be_visible()
    expect(page.get_by_text("or 1 of 2 memes")).to_be_visible()
    expect(page.get_by_role("heading", name="Flags by rule")).to_be_visible()
