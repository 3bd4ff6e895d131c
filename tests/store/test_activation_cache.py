import sqlite3
from contextlib import closing

import pytest

from camu_lib.store.activation_cache import ActivationCache


def test_least_recently_used_entry_is_evicted(home):
    with closing(ActivationCache(home)) as cache:
        for key in "abc":
            cache.write_entries({key: key.encode() * 100})
        cache.claim_keys(["a"])
        cache.evict_entries(200)
    with closing(ActivationCache(home)) as cache:
        assert cache.claim_keys(list("abc")) == {"a", "c"}
        assert cache.read_entry("a") == b"a" * 100


@pytest.mark.parametrize("corruption", ["entry", "header", "truncation"])
def test_corrupt_entry_is_a_cache_miss(home, corruption):
    with closing(ActivationCache(home)) as cache:
        cache.write_entries({"a": b"A" * 99_000, "b": b"B" * 100})
    content = cache.path.read_bytes()
    corrupt_contents = {
        "entry": content.replace(b"AAAA", b"AAAZ", 1),
        "header": b"junk" + content,
        "truncation": content[:70_000],
    }
    cache.path.write_bytes(corrupt_contents[corruption])
    with closing(ActivationCache(home)) as cache:
        assert cache.claim_keys(["a", "b"]) == ({"b"} if corruption == "entry" else set())
        cache.write_entries({"a": b"recomputed"})
        assert cache.read_entry("a") == b"recomputed"


def test_cache_with_older_schema_is_cleared(home):
    (home / "cache").mkdir(parents=True)
    with closing(sqlite3.connect(home / "cache" / "activations.sqlite")) as db:
        db.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, content BLOB NOT NULL)")
    with closing(ActivationCache(home)) as cache:
        cache.write_entries({"a": b"new"})
        assert cache.find_entries(["a"]) == {"a": b"new"}
