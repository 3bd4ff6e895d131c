"""`camu models`."""

from argparse import Namespace

from camu_cli.printing import print_table
from camu_lib.config.settings import Settings
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.extractors.pipeline import compute_extractor_keys
from camu_lib.store import registry
from camu_lib.store.manifest import read_manifest
from camu_lib.store.scores import count_stale_memes
from camu_lib.training import champions
from camu_lib.types import CamuError
from camu_lib.utils.files import STARTER_DIRECTORY


def run_command(arguments: Namespace, settings: Settings) -> int:
    if arguments.action == "list":
        print_models(settings)
        return 0
    if arguments.action == "promote":
        champions.promote_model(settings.home, arguments.version)
    else:
        champions.roll_back_champion(settings.home)
    publish_snapshot(settings)
    version = registry.get_model_version(registry.get_champion(settings.home))
    print(f"The champion is {version}.")
    if stale_count := count_stale_memes(settings.home, version, compute_extractor_keys(settings)).old_model:
        print(f"{stale_count:,} memes have another model's score; `camu rescore` gives them this one's.")
    return 0


def print_models(settings: Settings) -> None:
    champion, promotions = registry.get_champion(settings.home), champions.read_last_promotions(settings.home)
    rows: list[tuple[object, ...]] = []
    for version, path in registry.list_models(settings.home).items():
        promotion = promotions.get(version)
        roles = " ".join(
            role for role, directory in (("champion", champion), ("starter", STARTER_DIRECTORY)) if directory == path
        )
        description = f"{promotion['outcome']}: {promotion['reason']}" if promotion else ""
        try:
            manifest = read_manifest(path)
            rows.append(
                (version, roles, manifest.training["train_labels"], manifest.format_validation_auroc(), description)
            )
        except CamuError as error:  # one corrupt model must not hide the others
            rows.append((version, roles, None, None, str(error)))
    print_table(("version", "role", "train_labels", "validation_auroc", "last_decision"), rows)
