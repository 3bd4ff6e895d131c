"""`camu retrain`."""

import json
from argparse import Namespace

from camu_cli.prefect_connection import prepare_prefect
from camu_lib.config.settings import Settings
from camu_lib.store.database import fetch_records, open_database

LAST_RETRAIN_SQL = """
    SELECT run_id, (seconds ->> 'total')::DOUBLE AS seconds, counts, model_version, outcome, reason
    FROM (FROM runs WHERE kind = 'retrain' ORDER BY started_at DESC LIMIT 1)
    LEFT JOIN promotions ON decided_by = 'retrain' AND decided_at BETWEEN started_at AND finished_at
"""


def run_command(arguments: Namespace, settings: Settings) -> int:
    prepare_prefect(settings)
    from flows.retrain import retrain

    summary = retrain(arguments.force)
    if arguments.json:
        with open_database(settings.home) as db:
            [run] = fetch_records(db, LAST_RETRAIN_SQL)
        summary = json.dumps(run | {"counts": json.loads(run["counts"]), "summary": summary})
    print(summary)
    return 0
