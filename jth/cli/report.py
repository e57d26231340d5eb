"""The command that shows whether memory pays off."""

from typing import Any

import click

from jth.cli.app import App, Time, command, root


@command(root, "jth report --since 2027-01-01")
@click.option("--since", type=Time(), help="The default is as far back as counters are kept.")
@click.option("--project", metavar="ID", multiple=True, help="The default is this project; elsewhere, all. Repeatable.")
def report(app: App, **options: Any) -> None:
    """Show what the hooks did, which memories were injected and used, and what that cost."""
    app.show(app.call("report", **options), "payoff")
