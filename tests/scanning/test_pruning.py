import os
import time

from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.scanning.pruning import SECONDS_PER_DAY, prune_expired_files
from camu_lib.store.database import fetch_column, open_database
from camu_lib.store.images import find_stored_image
from camu_lib.utils.files import ensure_directory
from tests.support.seeding import Upload, hash_name, seed_scan


def test_expired_queued_images_are_pruned(settings, home):
    (home / "queued").mkdir(parents=True)
    for name, age_days in {"old": 31, "new": 29}.items():
        (path := home / "queued" / name).touch()
        os.utime(path, (0, time.time() - age_days * SECONDS_PER_DAY))
    prune_expired_files(settings)
    assert (find_stored_image(home, "old"), find_stored_image(home, "new")) == (None, home / "queued" / "new")


def test_temporary_files_are_pruned_after_a_day(settings, home):
    temporary_files = ("private/listing-old/a", "models/.old/a", "pictures/.old.partial", "queued/.new.partial")
    for name in (*temporary_files, "pictures/old"):
        (path := home / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    for path in home.glob("*/*old*"):
        os.utime(path, (0, time.time() - 90_000))
    prune_expired_files(settings)
    assert sorted(path.name for path in home.glob("*/*")) == [".new.partial", "old"]


def test_unreviewed_image_expires_only_after_an_alert(settings, home, monkeypatch):
    seed_scan(home, [Upload(0.5, "unreviewed"), Upload(0.01, "not queued")])
    publish_snapshot(settings)
    for name in ("unreviewed", "not queued"):
        (path := ensure_directory(home, "queued") / hash_name(name)).touch()
        os.utime(path, (0, time.time() - 31 * SECONDS_PER_DAY))
    for _ in range(2):
        prune_expired_files(settings)
    assert os.listdir(home / "queued") == [hash_name("unreviewed")]
    with open_database(home) as db:
        [message] = fetch_column(db, "UPDATE alerts SET raised_at = raised_at - INTERVAL 2 DAYS RETURNING message")
    assert "1 unreviewed memes will be deleted" in message
    prune_expired_files(settings)
    assert os.listdir(home / "queued") == []
