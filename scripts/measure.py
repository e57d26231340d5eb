"""The command line of `scripts/bench`."""

import click

import datasets
import measure_hooks
import measure_quality
from scratch import jth, scratch_project

FOLDERS = click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False))


@click.group()
def bench() -> None:
    """Each FOLDER is a data set: memories.jsonl and questions.jsonl."""


@bench.command()
@FOLDERS
def quality(folders: tuple[str, ...]) -> None:
    """How often the right memory is found, and how often the prompt hook stays silent."""
    sets = [datasets.load(folder) for folder in folders]
    with scratch_project("bench"):
        jth("init", "--yes", "--host", "codex")
        measure_quality.report(sets)


@bench.command()
@FOLDERS
@click.option("--size", default=10_000, show_default=True, help="How many memories.")
@click.option("--runs", default=60, show_default=True)
def hooks(folders: tuple[str, ...], size: int, runs: int) -> None:
    """Whole-process times of the hooks and commands, against a bare interpreter."""
    sets = [datasets.load(folder) for folder in folders]
    with scratch_project("bench"):
        jth("init", "--yes", "--host", "codex")
        measure_hooks.fill(sets, size)
        measure_hooks.report(sets, runs)


if __name__ == "__main__":
    bench(prog_name="scripts/bench")
