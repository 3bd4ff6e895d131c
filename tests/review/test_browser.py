"""A first-time moderator's shift in Chromium, against the real server and database."""

import os

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from camu_lib.media.decode import compute_sha256
from camu_lib.store.images import store_labelled_image
from fixtures.paths import EXAMPLES_DIRECTORY
from fixtures.polling import wait_until
from fixtures.review_client import PASSWORD
from fixtures.videos import draw_moving_scenes, encode_video
from tests.support import seeding
from tests.support.seeding import Upload, replay_events, seed_scan

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=\"document.title='ran'\">"
SOURCE = "seeded://forum"
# Harmless memes, with made-up scores.
MEMES = {
    "wall-snails": (0.95, "SNAILS ARE A PEST\nTHROW THEM ALL OUT"),
    "rocket-mondays": (0.6, "MONDAYS ARE A DISEASE\nGET THEM OFF THIS PLANET"),
    "cat-keyboard": (0.4, MARKUP),
    "coffee-plan": (0.2, "MY FIVE YEAR PLAN\nIS TO FINISH THIS CUP"),
}
DEVICES = {
    "desktop": {"viewport": {"width": 1280, "height": 860}},
    "phone": {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True, "color_scheme": "dark"},
}
KEYS = {"view": "v", "hateful": "h", "benign": "b", "skip": "s", "undo": "u", "quarantine": "q"}


@pytest.fixture(autouse=True)
def seeded_home(home, monkeypatch):
    contents = {name: (EXAMPLES_DIRECTORY / f"{name}.jpg").read_bytes() for name in MEMES}
    monkeypatch.setattr(seeding, "hash_name", lambda name: compute_sha256(contents[name]))
    for content in contents.values():
        store_labelled_image(home, compute_sha256(content), content)
    uploads = [Upload(score, name, name, text, user="u17") for name, (score, text) in MEMES.items()]
    seed_scan(home, [Upload(0.95, "wall-snails", "duplicate", MEMES["wall-snails"][1]), *uploads], source=SOURCE)


def assert_accessible(page):
    violations = Axe().run(page).response["violations"]
    assert [
        (item["id"], item["nodes"][0]["html"]) for item in violations if item["impact"] in ("serious", "critical")
    ] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@pytest.mark.parametrize("device", DEVICES)
def test_shift(device, browser, start_review, home, monkeypatch):
    url, errors = start_review(), []
    page = browser.new_context(**DEVICES[device]).new_page()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: request.url.startswith(url) or errors.append(request.url))
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    card, status = page.locator(".card"), page.locator("#status")

    def run_action(action):
        if device == "desktop":
            page.keyboard.press(KEYS[action])
        else:
            page.wait_for_timeout(420)  # a quicker tap is a double tap
            page.tap(f"[data-action={action}]")

    def is_blurred():
        return "blur" in card.locator("img").evaluate("image => getComputedStyle(image).filter")

    page.context.add_cookies([{"name": "camu_csrf", "value": "from-another-home", "url": url}])
    page.goto(start_review.message.split()[-1])
    assert_accessible(page)
    page.fill("[name=password]", PASSWORD)
    page.keyboard.press("Enter")
    expect(card).to_contain_text("All 2 uploads of this meme", timeout=30_000)
    assert is_blurred()
    run_action("view")
    page.wait_for_function("() => document.querySelector('.card img').naturalWidth > 0")
    assert not is_blurred()
    assert_accessible(page)
    if directory := os.environ.get("SCREENSHOT_DIRECTORY"):
        page.screenshot(path=f"{directory}/review-{device}.jpg", quality=80)
    run_action("hateful")
    expect(status).to_have_text("Choose the rule that it breaks.")
    page.keyboard.press("4") if device == "desktop" else page.tap("text=Exclusion")
    expect(status).to_have_text("Saved: hateful, for 2 uploads.")
    expect(card).to_contain_text("MONDAYS")
    wait_until(lambda: replay_events(home, "rule_id")["duplicate"] == "exclusion", 30)
    run_action("undo")
    expect(card).to_contain_text("SNAILS")
    assert is_blurred()
    page.wait_for_timeout(420)
    page.dblclick("[data-action=benign]", delay=60)
    expect(card).to_contain_text("MONDAYS")
    run_action("skip")
    expect(card.locator(".text")).to_have_text(MARKUP)
    for _ in range(2):
        run_action("quarantine")
    expect(card).to_contain_text("FIVE YEAR")
    page.check("text=Only this post")
    page.fill("[name=note]", "hush, she's fine")  # each of these letters is a shortcut elsewhere
    page.keyboard.type(" sub")
    page.keyboard.press("Escape")
    run_action("benign")
    expect(page.get_by_text("Nothing awaits your review")).to_be_visible()
    expected = {
        **dict.fromkeys(("wall-snails", "duplicate", "coffee-plan"), ("benign", "admin", False)),
        "rocket-mondays": ("review", None, False),
        "cat-keyboard": ("hateful", "admin", True),
    }
    wait_until(lambda: replay_events(home, "verdict", "moderator", "quarantined") == expected, 30)
    assert replay_events(home, "rationale")["coffee-plan"] == "hush, she's fine sub"
    with monkeypatch.context() as patch:  # a quarantined image stays hidden even if the index lags behind
        patch.setattr("camu_lib.review.queue_index.QueueIndex.has_item", lambda *_: True)
        assert page.request.get(f"{url}/images/{seeding.hash_name('cat-keyboard')}").status == 404

    page.click("text=Look-up")
    page.fill("[name=query]", "u17")
    page.keyboard.press("Enter")
    page.wait_for_selector("table")
    assert_accessible(page)
    page.click(f"text={SOURCE}/coffee-plan")
    expect(page.get_by_role("heading", name="The verdict is benign")).to_be_visible()
    assert_accessible(page)
    page.check("text=Violence")
    run_action("hateful")
    wait_until(lambda: replay_events(home)["coffee-plan"] == "hateful", 30)
    page.goto(f"{url}/dashboard")
    expect(page.get_by_role("heading", name="Backlog")).to_be_visible()
    assert_accessible(page)
    if directory and device == "desktop":
        page.screenshot(path=f"{directory}/review-dashboard.png")
    page.click("#logout")
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    assert errors == []


@pytest.mark.parametrize(("format", "element"), [("webm", "video"), ("avi", "img")])
def test_video_plays_only_while_it_is_shown(format, element, browser, start_review, home, monkeypatch):
    content = encode_video(draw_moving_scenes("", 0, 4, (160, 120), 10), format)
    monkeypatch.setattr(seeding, "hash_name", lambda _: compute_sha256(content))
    store_labelled_image(home, compute_sha256(content), content)
    seed_scan(home, [Upload(0.9, key="clip")], source=SOURCE)
    url, page = start_review(), browser.new_context().new_page()
    page.goto(start_review.message.split()[-1])
    page.fill("[name=password]", PASSWORD)
    page.keyboard.press("Enter")
    page.wait_for_selector(".card")
    page.goto(f"{url}/search?query={SOURCE}/clip")
    media = page.locator(f".card {element}")
    wait_until(lambda: media.evaluate("item => item.videoWidth ?? item.naturalWidth") == 160, 30)
    assert media.evaluate("item => getComputedStyle(item).filter.includes('blur') && item.paused !== false")
    if element == "video":
        page.keyboard.press("v")
        wait_until(lambda: media.evaluate("item => item.currentTime > 0.2 && item.seekable.end(0) > 3"), 30)
        page.keyboard.press("v")
        assert media.evaluate("item => item.paused")
