"""Commands that keep memory true."""

import sys
import time
from typing import Any

import click

from jth.cli.app import SELECTORS, App, Time, command, memo
from jth.text import as_markdown


@command(memo, "jth memo verify", *SELECTORS)
@click.argument("id", required=False)
def verify(app: App, **options: Any) -> None:
    """Run entries' checks against this checkout. Exits 1 only on a violation."""
    verdicts = app.call("verify", **options)
    app.show(verdicts, "verdicts")
    sys.exit(1 if verdicts["counts"]["violated"] else 0)


@command(memo, "jth memo conflicts", *SELECTORS)
@click.option("--dismiss", nargs=2, metavar="ID ID", help="Say that this suspected pair can both hold.")
def conflicts(app: App, dismiss: tuple[str, str] | None, **options: Any) -> None:
    """List the pairs of live entries that conflict, or seem to."""
    if dismiss:
        app.call("dismiss", first=dismiss[0], second=dismiss[1])
    app.show(app.call("conflicts", **options), "conflicts")


@command(memo, "jth memo tidy", *SELECTORS)
def tidy(app: App, **options: Any) -> None:
    """Propose what to archive, forget or reject. On a terminal, ask about each."""
    found = app.call("tidy", **options)
    if not (found["results"] and app.is_for_people and sys.stdin.isatty()):
        app.show(found, "proposals")
        return
    for proposal in found["results"]:
        app.show({"results": [proposal]}, "proposals")
        answer = click.prompt(
            f"{proposal['action'].capitalize()} it?", type=click.Choice(["y", "n", "q"], False), default="n"
        )
        if answer == "q":
            return
        if answer == "y":
            app.call(proposal["action"], id=proposal["id"], reason=f"tidy: {proposal['reason']}")


@command(memo, "jth memo digest --since 2027-01-01 --format markdown", *SELECTORS)
@click.option("--since", type=Time(), help="The default is a week ago.")
@click.option("--format", "form", type=click.Choice(["json", "markdown"], False), help="Markdown, for pasting.")
def digest(app: App, form: str | None, **options: Any) -> None:
    """Show by day what was learned, corrected, used and found stale."""
    found = app.call("digest", utc_offset=time.localtime().tm_gmtoff, **options)
    if form != "markdown":
        app.wants_json |= form == "json"
        app.show(found, "digest")
        return
    click.echo("# Memory digest")
    for day in found["days"]:
        click.echo(f"\n## {day['date']}")
        for what, count in day["counts"].items():
            if count:
                click.echo(f"\n### {what.capitalize()} ({count:,})\n")
            for event in day[what]:
                click.echo(f"- {as_markdown(event['content'])} (`{event['id'][:8]}`)")
