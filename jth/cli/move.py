"""Commands that bring memory in and take it out. They work in this process, on its files."""

import sys
from contextlib import ExitStack
from typing import IO, Any

import click

from jth import files, jsonl
from jth.cli.app import EXTRACT, SELECTORS, App, command, memo, progress_bar
from jth.errors import InputError

APPLY = click.Option(["--apply"], is_flag=True, help="Do it. Without this, nothing is written.")
REVIEW = click.Option(["--review"], is_flag=True, help="Hold every extracted item for review.")
MODEL = click.Option(["--model"], help="The extraction model, instead of JTH_EXTRACT_MODEL.")


@command(memo, "jth memo import docs/notes --apply", APPLY)
@click.argument("paths", nargs=-1, type=click.Path())
@click.option("--undo", metavar="ID", help="Archive what that import stored.")
@click.option("--ignored", is_flag=True, help="Also read notes that git ignores.")
def import_(app: App, paths: tuple[str, ...], apply: bool, undo: str | None, ignored: bool) -> None:
    """Take in Markdown notes as candidates, or a jth export."""
    exports = [path for path in paths if _is_export(path)]
    if (undo and paths) or (exports and len(paths) > 1):
        raise click.UsageError("Give notes, one export, or --undo.")
    with app.memory() as memory, progress_bar("Importing"):
        if undo:
            outcome: Any = memory.undo_import(undo)
        else:
            outcome = (
                memory.import_export(exports[0], apply=apply)
                if exports
                else memory.import_notes(paths, apply=apply, ignored=ignored)
            )
    app.show(outcome, "decision" if undo else "fields" if exports else "notes")


def _is_export(path: str) -> bool:
    import os

    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        start = file.read(64)
    return path.lower().endswith((".jsonl", ".gz")) or start.startswith(b"\x1f\x8b") or b'{"type":"jth-export"' in start


@command(memo, "jth memo export --output memory.jsonl.gz", *SELECTORS)
@click.option("--format", type=click.Choice(["jsonl", "markdown"], False), default="jsonl", show_default=True)
@click.option("--output", metavar="FILE", help="The default is stdout. A name that ends in .gz is gzipped.")
@click.option("--gzip", "is_gzipped", is_flag=True, help="Compress it.")
def export(app: App, output: str | None, is_gzipped: bool, **options: Any) -> None:
    """Write out all memory as JSON Lines, or what is live as a Markdown handbook."""
    import gzip

    with app.memory() as memory, ExitStack() as stack:
        file: Any = stack.enter_context(files.replacing(output)) if output else sys.stdout.buffer
        if is_gzipped or (output or "").endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file))
        counts = memory.export(file, **options)
    if output:
        app.show({"output": output, "counts": counts})


@command(memo, "jth memo backfill --apply", APPLY, EXTRACT, REVIEW, MODEL)
def backfill(app: App, **options: Any) -> None:
    """Take in the declarations of this project's past sessions that the hooks missed."""
    with app.memory() as memory, progress_bar("Reading transcripts") as progress:
        outcome = memory.backfill(progress=progress, **options)
    app.show(outcome)


@command(memo, "jth memo send conversation.json --extract --wait", EXTRACT, REVIEW, MODEL)
@click.argument("file", type=click.File("rb"))
@click.option("--wait", is_flag=True, help="Run it now. Otherwise it waits for `jth memo work --extract`.")
def send(app: App, file: IO[bytes], extract: bool, **options: Any) -> None:
    """Have a second model extract memories from a conversation."""
    if not extract:
        raise InputError(
            "This sends the conversation to a second model, which jth never does by default. Add --extract."
        )
    with app.memory() as memory:
        submission = memory.send(jsonl.read_object(file, file.name), **options)
    app.show(submission, "submission")
    sys.exit(1 if submission.job.status == "failed" else 0)


@command(memo, "jth memo outputs 7c1e5a90")
@click.argument("id")
def outputs(app: App, id: str) -> None:
    """Show a second model's raw answers, and the tokens that they took."""
    with app.memory() as memory:
        app.show(memory.outputs(id), "document")


@command(memo, "jth memo recover 7c1e5a90 mends.json")
@click.argument("id")
@click.argument("file", type=click.File("rb"), required=False)
def recover(app: App, id: str, file: IO[bytes] | None) -> None:
    """List what a submission could not take, or apply a FILE of {path, action, reason, value?}."""
    with app.memory() as memory:
        app.show(memory.recover(id, jsonl.read_value(file, file.name) if file else None), "document")


@command(memo, "jth memo model --list", MODEL)
@click.option("--list", "lists", is_flag=True, help="List the endpoint's models.")
def model(app: App, model: str | None, lists: bool) -> None:
    """Choose the extraction model from the endpoint's list."""
    from jth import settings
    from jth.imports import chat

    extraction = chat.configured(app.settings)
    names = chat.models(extraction)
    if not (model or lists) and app.is_for_people and sys.stdin.isatty():
        model = _pick(names)
    if model and model not in names:
        raise InputError(f"The endpoint has no model {model!r}. `jth memo model --list` shows its models.")
    if model:
        settings.save(app.profile.settings_file, {"JTH_EXTRACT_MODEL": model})
    app.show({"model": model} if model else {"model": extraction.model, "models": names})


def _pick(names: list[str]) -> str:
    from jth.text import printable

    shown = names
    while True:
        for number, name in enumerate(shown[:20], 1):
            click.echo(f"{number:3}  {printable(name)}")
        answer = click.prompt(f"{len(shown)} models. Type a number, or text to search for")
        if answer.isdecimal() and 0 < int(answer) <= min(len(shown), 20):
            return shown[int(answer) - 1]
        shown = [name for name in names if answer.lower() in name.lower()] or names
