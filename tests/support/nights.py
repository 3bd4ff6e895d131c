"""Runs the nightly checks on seeded scans."""

import uuid

from camu_lib.config.settings import load_settings
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.judging.cascade import Cascade
from camu_lib.monitoring.nightly_checks import NightlyChecks
from camu_lib.monitoring.runs import Run
from camu_lib.store.database import open_database
from camu_lib.utils.files import STARTER_DIRECTORY
from tests.support.seeding import SEEDED_SOURCE, STARTER_VERSION, seed_scan


def seed_night(uploads, model_version=STARTER_VERSION, source=SEEDED_SOURCE, run=None):
    """Seed and check one night without publishing it. Return the kinds of the alerts that it raised."""
    run = run or Run(load_settings(), uuid.uuid4().hex)
    seed_scan(run.settings.home, uploads, model_version, run.id, source)
    cascade = Cascade(StageRunner(run.settings, run.metrics), STARTER_DIRECTORY, "auto")
    cascade.manifest = cascade.manifest.model_copy(update={"version": model_version})
    NightlyChecks(run, source, cascade).run_checks()
    with open_database(run.settings.home) as db:
        return [kind for (kind,) in db.execute("SELECT kind FROM alerts WHERE run_id = ?", [run.id]).fetchall()]
