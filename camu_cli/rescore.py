"""`camu rescore`."""

from argparse import Namespace

from camu_cli.prefect_connection import prepare_prefect
from camu_lib.config.settings import Settings
from camu_lib.extractors.pipeline import compute_extractor_keys
from camu_lib.store.registry import get_champion, get_model_version
from camu_lib.store.scores import count_stale_memes


def run_command(arguments: Namespace, settings: Settings) -> int:
    if arguments.dry_run:
        version = get_model_version(get_champion(settings.home))
        counts = count_stale_memes(settings.home, version, compute_extractor_keys(settings), arguments.since)
        print(counts.format_plan())
        return 0
    prepare_prefect(settings)
    from flows.rescore import rescore

    print(rescore(arguments.since, arguments.max_hours))
    return 0
