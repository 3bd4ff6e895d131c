"""Runs seeded sequences of operations, some of them killed, and compares the result with a reference model."""

import os
import signal
from contextlib import contextmanager, nullcontext, suppress
from random import Random

import pytest

from camu_lib.config.settings import load_settings
from camu_lib.enforcement.erasure import erase_targets
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.enforcement.thresholds import apply_source_settings
from camu_lib.labels.decisions import make_decision, retract_decisions
from camu_lib.labels.merging import merge_labels
from camu_lib.store import database, registry
from camu_lib.store.manifest import read_manifest, read_weights
from camu_lib.store.registry_records import flush_champion_history
from camu_lib.training import champions
from camu_lib.types import CamuError, Label
from camu_lib.utils.files import STARTER_DIRECTORY
from fixtures.snapshot_queries import query_column
from tests.support import seeding
from tests.support.seeding import SEEDED_THRESHOLDS, STARTER_VERSION, Upload, hash_name, seed_scan

SEEDS = range(int(os.environ.get("HISTORY_SEED_COUNT", 1)))
STEP_COUNT, KILL_PROBABILITY = 45, 0.25
KEYS, MEMES = [f"{source}{number}" for source in "xy" for number in range(3)], "abcd"
CHALLENGER = "20270101-challenger"


def get_source(key):
    return f"seeded://{key[0]}"


def get_uri(key):
    return f"{get_source(key)}/{key}"


class History:
    """Each operation updates the reference model, and returns a function that applies it to CAMU."""

    def __init__(self, settings, rng):
        self.settings, self.home, self.rng = settings, settings.home, rng
        self.step, self.champion, self.hateful_from = 0, STARTER_VERSION, SEEDED_THRESHOLDS.hateful
        self.objects, self.held_memes = {}, {}  # by key: the meme, and every meme that it has held
        self.scores, self.model_scores = {}, {STARTER_VERSION: {}, CHALLENGER: {}}  # by meme
        self.families = {meme: {meme} for meme in MEMES}
        self.decisions = {}  # (meme, target) -> (step, hateful); the target is None, a source or a key
        self.inherited = []  # (family, target, step, hateful)
        self.sheet = []

    def compute_verdicts(self):
        return {key: self._compute_verdict(key, meme) for key, meme in self.objects.items()}

    def _compute_verdict(self, key, meme):
        for target in (key, get_source(key), None):
            if own := self.decisions.get((meme, target)):
                return "hateful" if own[1] else "benign"
            others = [self.decisions.get((member, target)) for member in self.families[meme] if target != key]
            others += [item[2:] for item in self.inherited if meme in item[0] and item[1] == target]
            if others := list(filter(None, others)):
                return "hateful" if max(others)[1] else "benign"
        score = self.scores[meme]
        return "hateful" if score >= self.hateful_from else "review" if score >= SEEDED_THRESHOLDS.review else "benign"

    def choose_object(self):
        return self.rng.choice(sorted(self.objects.items()))

    def scan(self):
        key, meme, score = self.rng.choice(KEYS), self.rng.choice(MEMES), self.rng.choice((0.01, 0.5, 0.7, 0.9))
        self.objects[key], self.scores[meme] = meme, score
        self.held_memes.setdefault(key, set()).add(meme)
        self.model_scores[self.champion][meme] = score
        upload = Upload(score, meme, key, version=str(self.step))
        return lambda: seed_scan(self.home, [upload], self.champion, source=get_source(key))

    def fail(self):
        key, _ = self.choose_object()
        return lambda: seed_scan(self.home, [Upload(None, key=key, version=str(self.step))], source=get_source(key))

    def decide(self):
        (key, meme), hateful = self.choose_object(), self.rng.random() < 0.5
        scope, target = self.rng.choice((("meme", None), ("source", get_source(key)), ("object", key)))
        self.decisions.pop((meme, key), None)  # a decision that names an object replaces that object's own
        self.decisions[meme, target] = self.step, hateful
        decision = Label(None, None, hateful, moderator="m0", kind=self.rng.choice(("review", "appeal")), scope=scope)
        return lambda: make_decision(self.settings, get_uri(key), decision)

    def retract(self):
        key, meme = self.choose_object()
        scope, target = self.rng.choice((("meme", None), ("source", get_source(key)), ("object", key)))
        self.decisions.pop((meme, target), None)
        return lambda: retract_decisions(self.settings, [get_uri(key)], scope, "m0")

    def import_sheet(self):
        """The undated sheet gains a row, and is imported whole."""
        (_, meme), hateful = self.choose_object(), self.rng.random() < 0.5
        if not any(label.sha256 == hash_name(meme) for label in self.sheet):
            self.sheet.append(Label(hash_name(meme), None, hateful, moderator="m1"))
            self.decisions[meme, None] = self.step, hateful
        return lambda: merge_labels(self.home, self.sheet, "sheet.csv")

    def link_reposts(self):
        (_, original), (_, repost) = self.choose_object(), self.choose_object()
        family = self.families[original] | self.families[repost]
        self.families |= dict.fromkeys(family, family)
        self.inherited = [(family if item[0] <= family else item[0], *item[1:]) for item in self.inherited]
        return lambda: seeding.seed_reposts(self.home, original, repost)

    def forget(self):
        key, _ = self.choose_object()
        del self.objects[key]
        self.decisions = {item: value for item, value in self.decisions.items() if item[1] != key}
        for meme in self.held_memes.pop(key) - set(self.objects.values()):
            family = self.families[meme] - {meme}
            self.inherited = [(item[0] - {meme}, *item[1:]) for item in self.inherited if item[0] - {meme}]
            for item in [item for item in self.decisions if item[0] == meme]:
                value = self.decisions.pop(item)
                self.inherited += [(family, item[1], *value)] if family and item[1] not in KEYS else []
            self.families |= dict.fromkeys(family, family) | {meme: {meme}}
            self.held_memes = {other: memes - {meme} for other, memes in self.held_memes.items()}
            self.sheet = [label for label in self.sheet if label.sha256 != hash_name(meme)]
            for scores in self.model_scores.values():
                scores.pop(meme, None)
        return lambda: erase_targets(self.settings, [get_uri(key)])

    def change_champion(self):
        self.champion = expected = CHALLENGER if self.champion == STARTER_VERSION else STARTER_VERSION
        self.scores |= self.model_scores[expected]

        def set_champion():
            with database.open_database(self.home) as db:
                flush_champion_history(db, self.home)  # completes a killed attempt
            if expected == CHALLENGER:
                champions.promote_model(self.home, CHALLENGER)
            elif registry.get_champion(self.home) != STARTER_DIRECTORY:
                champions.roll_back_champion(self.home)
            publish_snapshot(self.settings)

        return set_champion

    def change_threshold(self):
        self.hateful_from = self.rng.choice((0.4, 0.684, 0.8))

        def publish():
            apply_source_settings(load_settings(thresholds={"hateful": self.hateful_from}), "publish")
            publish_snapshot(self.settings)

        return publish


def run_and_kill(operation, access_index):
    """Run `operation` in a child that gets SIGKILL after some accesses to the database, or during one."""
    if pid := os.fork():
        os.waitpid(pid, 0)
        return
    open_migrated_database, positions = database._open_migrated_database, iter(range(access_index, -1, -1))

    def count_down():
        if not next(positions):
            os.kill(os.getpid(), signal.SIGKILL)

    @contextmanager
    def open_and_kill(home):
        with open_migrated_database(home) as db:
            yield KillingConnection(db, count_down)
            count_down()  # committed, but not checkpointed

    database._open_migrated_database = open_and_kill
    try:
        operation()
    finally:
        os._exit(0)


class KillingConnection:
    def __init__(self, db, count_down):
        self.db, self.count_down = db, count_down

    def __getattr__(self, name):
        if name == "commit":
            self.count_down()
        return getattr(self.db, name)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("seed", SEEDS)
def test_feed_replays_to_the_expected_verdicts(seed, settings, home):
    fields = {"version": CHALLENGER, "thresholds": SEEDED_THRESHOLDS}
    registry.save_model(
        home, read_manifest(STARTER_DIRECTORY).model_copy(update=fields), read_weights(STARTER_DIRECTORY)
    )
    history = History(settings, rng := Random(seed))
    weights = {"scan": 5, "decide": 3, "import_sheet": 2, "retract": 2, "change_champion": 1.5, "link_reposts": 1.5}
    weights |= {"fail": 1, "forget": 1, "change_threshold": 0.5}
    for history.step in range(STEP_COUNT):
        [name] = rng.choices(list(weights), list(weights.values())) if len(history.objects) > 2 else ["scan"]
        operation = getattr(history, name)()
        if rng.random() < KILL_PROBABILITY:
            run_and_kill(operation, rng.randrange(5))
        with suppress(CamuError) if name in ("retract", "forget") else nullcontext():  # the target may be gone
            operation()
        assert seeding.replay_events(home) == history.compute_verdicts(), f"step {history.step}: {name}"
    events = seeding.read_events(home)
    publish_snapshot(settings)
    assert query_column(home, "SELECT key, verdict FROM verdicts") == history.compute_verdicts()
    assert query_column(home, "SELECT seq FROM verdict_history") == list(range(1, len(events) + 1))
