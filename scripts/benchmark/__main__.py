"""The command line of `scripts/bench`."""

import os
import subprocess
import sys

import click

from benchmark import datasets, hooks, peer, quality, systems, targets, vectors, wide
from scratch import jth, scratch_project

PARTS = ("quality", "misses", "speed", "hooks", "wide")
_LOOPBACK_ONLY = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False))
@click.option("--only", multiple=True, type=click.Choice(PARTS), help="Repeatable. By default, all but `wide`.")
@click.option("--sizes", nargs=3, type=click.IntRange(min=100), default=(1_000, 10_000, 100_000), show_default=True)
@click.option("--store", "stores", multiple=True, default=wide.STORES, help="For `wide`: ENTRIES or ENTRIESxPROJECTS.")
@click.option("--seed", default=0, show_default=True, help="For the corpora that are larger than the sets.")
@click.option("--runs", default=60, show_default=True, help="Of each whole process; a tenth of it in `wide`.")
@click.option("--offline", is_flag=True, help="Download and install nothing, and leave the network as it is.")
def bench(
    folders: tuple[str, ...],
    only: tuple[str, ...],
    sizes: tuple[int, int, int],
    stores: tuple[str, ...],
    seed: int,
    runs: int,
    offline: bool,
) -> None:
    """Measure jth, and mem0 beside it. Each FOLDER is a data set: memories.jsonl and questions.jsonl.

    BENCH_MEM0 may name a virtual environment of your own with mem0 in it, say with its `nlp` extra.
    """
    parts = only or PARTS[:-1]
    sets = [datasets.load(folder) for folder in folders]
    if not offline:  # all that needs the network comes first, and then the network goes
        vectors.download()
        if {"misses", "speed"} & {*parts}:
            systems.install_mem0()
        if subprocess.run(["env", *_LOOPBACK_ONLY, "true"], stderr=subprocess.DEVNULL).returncode == 0:
            os.execvp("unshare", [*_LOOPBACK_ONLY, *sys.orig_argv, "--offline"])
        click.echo("This account cannot make a network namespace, so the network stays on.", err=True)
    with scratch_project("home"):
        jth("memo", "init")
        if "quality" in parts:
            quality.report(sets)
        if "misses" in parts:
            peer.misses(sets)
        if "speed" in parts:
            peer.speed(sets, sizes, seed)
        if "hooks" in parts:
            hooks.report(sets, sizes[1:], seed, runs)
        if "wide" in parts:
            wide.report(sets, stores, seed, max(runs // 10, 1))
    targets.report()


if __name__ == "__main__":
    bench(prog_name="scripts/bench")
