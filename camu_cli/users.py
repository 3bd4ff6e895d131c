"""`camu users`."""

from argparse import Namespace

from camu_cli.printing import print_table
from camu_lib.config.settings import Settings
from camu_lib.review import users


def run_command(arguments: Namespace, settings: Settings) -> int:
    if arguments.action == "list":
        print_table(("name", "role", "has_password"), users.list_users(settings.home))
    elif arguments.action == "remove":
        users.remove_user(settings.home, arguments.name)
        print(f"Removed {arguments.name}. Their decisions remain.")
    else:
        user, token = users.add_user(settings.home, arguments.name, arguments.role)
        if user.role == "platform":
            print(f"The API token of {user.name}, which is not shown again:\n  {token}")
        else:
            url = users.build_invitation_url(settings.home, settings.review, token)
            print(f"{user.name} has the role {user.role}. This one-time link sets their password:\n  {url}")
    return 0
