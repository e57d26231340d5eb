"""Commands for the queue, the indexes and the projects."""

import sys
from typing import Any

import click

from jth.cli.app import EXTRACT, SELECTORS, App, command, group, memo, progress_bar, root

project = group("project", "List and rename projects.")
root.add_command(project)


def _finished(app: App) -> Any:
    """Wait for the queue. On a terminal, show how far it is."""
    if not sys.stderr.isatty():
        return app.call("work")
    from concurrent.futures import Future, wait
    from threading import Thread

    def work() -> None:
        try:
            finished.set_result(app.call("work"))
        except Exception as error:
            finished.set_exception(error)

    finished: Future[Any] = Future()
    Thread(target=work, daemon=True).start()  # not an executor, which Ctrl-C would have to wait for
    with progress_bar("Embedding") as progress:
        total = 0
        while not wait([finished], 0.5).done:
            left = app.call("status", summary=True)["texts_waiting"]
            progress((total := max(total, left)) - left, total)
    return finished.result()


@command(memo, "jth memo work", EXTRACT)
@click.option("--index", is_flag=True, expose_value=False, help="Store and embed what waits (the default).")
def work(app: App, extract: bool) -> None:
    """Wait until the spool and every due job are done."""
    if extract:
        with app.memory() as memory:
            memory.extract()
    app.show(_finished(app), "status")


@command(memo, "jth memo status")
@click.argument("id", required=False)
@click.option("--summary", is_flag=True, help="Counts only.")
def status(app: App, **options: Any) -> None:
    """Show the embedding queue, or one job."""
    app.show(app.call("status", **options), "status")


@command(memo, "jth memo retry --all", EXTRACT)
@click.argument("id", required=False)
@click.option("--all", "every", is_flag=True, help="Every failed and partial job.")
@click.option("--model", help="With --extract: another model than it was sent with.")
@click.option("--timeout-ms", type=click.IntRange(1, 10**9), help="With --extract: another time-out.")
def retry(app: App, id: str | None, every: bool, extract: bool, **overrides: Any) -> None:
    """Queue a failed or partial job again."""
    if (id is not None) == every:
        raise click.UsageError("Give either a job's id or --all.")
    if extract:
        with app.memory() as memory:
            app.show({"retried": memory.retry_extraction(id, **overrides)})
    elif any(overrides.values()):
        raise click.UsageError("--model and --timeout-ms go with --extract.")
    else:
        app.show(app.call("retry", id=id))


@command(memo, "jth memo reindex", *SELECTORS)
@click.option("--rebuild", is_flag=True, help="First make the keyword index again, and drop damaged vectors.")
@click.option("--wait/--no-wait", default=True, help="Whether to wait for the vectors.")
def reindex(app: App, wait: bool, **options: Any) -> None:
    """Give entries vectors from the present model."""
    queued = app.call("reindex", wait=False, **options)
    app.show(_finished(app) if wait else queued, "status")


@command(memo, "jth memo stats", *SELECTORS)
def stats(app: App, **options: Any) -> None:
    """Count entries, and show each table's size on disk."""
    app.show(app.call("stats", **options), "stats")


@command(memo, "jth memo doctor")
def doctor(app: App) -> None:
    """Check the stored data. Repairs nothing."""
    # Not by way of the resident process, which would start by writing whatever waits.
    with app.memory(background=False) as memory:
        report = memory.doctor()
    app.show(report, "report")
    sys.exit(0 if report.ok else 1)


@command(project, "jth project list")
def list_(app: App) -> None:
    """List the database's projects."""
    app.show(app.call("projects"), "projects")


@command(project, "jth project rename api billing-api")
@click.argument("old")
@click.argument("new")
def rename(app: App, old: str, new: str) -> None:
    """Give a project another id. Other machines learn it from `jth init`."""
    app.show(app.call("rename_project", old=old, new=new))
