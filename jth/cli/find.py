"""Commands that find and read entries."""

from typing import Any

import click

from jth.cli.app import AS_OF, PAGE, SELECTORS, VISIBILITY, App, command, memo, root

LIMIT = click.Option(["--limit"], type=click.IntRange(1, 50), default=3, show_default=True, help="How many to show.")
QUERY = click.argument("query", nargs=-1, required=True)


@command(memo, "jth memo recall E4012", LIMIT, *SELECTORS, *VISIBILITY)
@QUERY
def recall(app: App, query: tuple[str, ...], **options: Any) -> None:
    """Find entries by keyword. Needs no embedder."""
    app.show(app.call("recall", query=" ".join(query), **options), "hits")


@command(memo, 'jth memo search "which package manager?"', LIMIT, *SELECTORS, *VISIBILITY)
@QUERY
@click.option(
    "--mode", type=click.Choice(["hybrid", "keyword", "semantic"], False), default="hybrid", show_default=True
)
@click.option(
    "--min-similarity", type=float, help="Leave out less similar entries. The default is measured for the model."
)
def search(app: App, query: tuple[str, ...], **options: Any) -> None:
    """Find entries by keyword and by meaning."""
    app.show(app.call("search", query=" ".join(query), **options), "hits")


@command(memo, "jth memo read 4f2a9c1b", AS_OF)
@click.argument("id", required=False)
@click.option("--level", type=click.Choice(["summary", "evidence", "full"], False), default="full", show_default=True)
@click.option("--source-session", metavar="ID", help="Give this session a receipt for the entry.")
@click.option("--submission", metavar="ID", help="Read what became of a submission instead.")
def read(app: App, id: str | None, submission: str | None, **options: Any) -> None:
    """Show an entry with its evidence and history."""
    if (id is None) == (submission is None):
        raise click.UsageError("Give either an entry's id or --submission.")
    if submission:
        app.show(app.call("read_submission", id=submission), "submission")
    else:
        left_out = {
            "summary": ("sources", "relations", "verifications", "actions"),
            "evidence": ("actions",),
            "full": (),
        }
        entry = app.call("read", id=id, **options)
        app.show({name: value for name, value in entry.items() if name not in left_out[options["level"]]}, "card")


@command(memo, "jth memo list --as-of 2027-01-31", *PAGE, *SELECTORS, *VISIBILITY)
def list_(app: App, **options: Any) -> None:
    """List entries, newest first."""
    app.show(app.call("list", **options), "entries")


@command(memo, "jth memo archives", *PAGE, *SELECTORS)
def archives(app: App, **options: Any) -> None:
    """List archived entries."""
    app.show(app.call("archives", **options), "entries")


@command(memo, "jth memo usage", PAGE[0], *SELECTORS)
@click.argument("id", required=False)
def usage(app: App, **options: Any) -> None:
    """List the entries that agents reported as used."""
    app.show(app.call("usage", **options), "usage")


@command(root, 'jth inject "add a retry to the payment webhook"', *SELECTORS)
@click.argument("query", nargs=-1)
@click.option(
    "--max-chars", type=click.IntRange(min=0), default=4000, show_default=True, help="The most context to give."
)
@click.option("--paths", metavar="P", multiple=True, help="Files that the task touches. Repeatable, or with commas.")
@click.option("--explain", is_flag=True, help="Say why each entry was chosen.")
def inject(app: App, query: tuple[str, ...], paths: tuple[str, ...], **options: Any) -> None:
    """Print what the hooks would show an agent, for a host that has none."""
    each_path = [path for listed in paths for path in listed.split(",")]
    found = app.call("inject", query=" ".join(query), paths=each_path, **options)
    del found["results"]  # an agent reads this, and `context` has them within the budget
    app.show(found, "injection")
