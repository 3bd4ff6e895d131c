"""`camu quarantine`."""

from argparse import Namespace

from camu_cli.printing import print_table
from camu_lib.config.settings import Settings
from camu_lib.enforcement.erasure import erase_targets
from camu_lib.labels import quarantine
from camu_lib.labels.decisions import propagate_decisions, resolve_target
from camu_lib.store.database import open_database

COLUMNS = ("sha256", "decided_at", "moderator", "note", "held_by", "hold_note")


def run_command(arguments: Namespace, settings: Settings) -> int:
    home = settings.home
    if arguments.action == "list":
        print_table(COLUMNS, ([row[name] for name in COLUMNS] for row in quarantine.list_quarantined_memes(home)))
        return 0
    sha256 = resolve_target(settings, arguments.target)[0].sha256
    assert sha256
    match arguments.action:
        case "hold":
            quarantine.add_legal_hold(home, sha256, arguments.by, arguments.note)
            print("The meme and its reposts are on legal hold, so they cannot be erased.")
        case "unhold":
            quarantine.lift_legal_hold(home, sha256, arguments.by)
            print("The legal hold is lifted. The meme is still in quarantine.")
        case "release":
            quarantine.release_quarantine(home, sha256, arguments.by, arguments.note)
            propagate_decisions(settings)
            print("The meme has left quarantine. It stays hateful until another decision.")
        case "erase":
            with open_database(home) as db:
                hashes = quarantine.find_quarantined_family(db, sha256)
            result = erase_targets(settings, hashes)
            print(f"Objects forgotten: {result.object_count:,}. Memes forgotten: {result.meme_count:,}.")
    return 0
