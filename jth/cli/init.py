"""`jth init` and `jth memo init`."""

from typing import Any

import click

from jth.cli.app import ENV_FILE, WORKSPACE, App, command, memo, root
from jth.cli.hosts import HOST, MEMORY, TRUST, choices_of


@command(root, "jth init --yes --trust", HOST, TRUST, *MEMORY.values(), WORKSPACE, ENV_FILE)
@click.option("--project", metavar="ID", help="The project's id. The default is the folder's name.")
@click.option("--business", metavar="ID", multiple=True, help="A business whose knowledge it shares. Repeatable.")
@click.option("--agents-md", is_flag=True, help="Tell agents without hooks, in AGENTS.md, to call `jth inject`.")
@click.option("--yes", is_flag=True, help="Ask nothing, and take the defaults. Does not imply --trust.")
def init(
    app: App, project: str | None, business: tuple[str, ...], hosts: tuple[str, ...], yes: bool, **options: Any
) -> None:
    """Connect this project: database, embedder, hooks and skills."""
    from jth.cli.setup.project import Setup

    app.show(Setup(app, asks=not yes).run(project, list(business), list(hosts), choices_of(options)), "welcome")


@command(memo, "jth memo init", name="init")
def init_database(app: App) -> None:
    """Start the database and bring its tables up to date, and nothing else."""
    from jth.db import status
    from jth.db.migrate import migrate

    app.show({"migrated": migrate(app.settings)} | status.describe(app.settings))
