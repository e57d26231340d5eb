"""The time of every hook, command, MCP tool and panel page, cold and warm, on stores of several sizes."""

import itertools
import random
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import median

import jth

from benchmark import datasets, faces, history
from benchmark.datasets import DataSet, print_table
from benchmark.stores import with_local_model
from benchmark.systems import Jth

STORES = ("100", "100000", "100000x200")


def report(sets: list[DataSet], stores: tuple[str, ...], seed: int, runs: int) -> None:
    table: dict[str, dict[str, str]] = defaultdict(dict)
    ask = itertools.cycle(question["text"] for question in datasets.questions(sets, seed)).__next__
    for shape in stores:
        size, projects = (int(each) for each in f"{shape}x1".split("x")[:2])
        memories = datasets.corpus(sets, size, seed)
        generator, names = random.Random(seed), ["bench", *(f"project-{number}" for number in range(1, projects))]
        for memory in memories:
            memory["scope"] = generator.choice(names)
        start = time.perf_counter()
        with with_local_model(memories) as (store, stored):
            column = f"{size:,}" + f" in {projects} projects" * (projects > 1)
            table["storing and indexing them all, vectors given"][column] = f"{time.perf_counter() - start:,.0f} s"
            ids = [each for each, memory in zip(stored, memories, strict=True) if memory["scope"] == "bench"]
            del memories
            with jth.connect(store.env_file, folder=store.folder, background=False) as memory:
                history.add(memory, ids, seed)
            for name, cell in _measure(store, ids, ask, runs):
                table[name][column] = cell
                print(f"{column}: {name}: {cell}", file=sys.stderr, flush=True)
    print_table([{"ms, cold / warm": name, **cells} for name, cells in table.items()])


def _measure(store: Jth, ids: list[str], ask: Callable[[], str], runs: int) -> Iterator[tuple[str, str]]:
    """Cold is with no resident process, and for the panel a page's first request. Warm is with the model loaded."""

    def cold(call: Callable[[], float]) -> float:
        store.run("memo", "work")  # or the next resident process would begin with what an earlier call left
        store.stop_resident()
        return call()

    with faces.mcp_tools(store, ids, ask) as tools, faces.panel_pages(store, ask) as pages:
        calls = faces.hooks(store, ask) | faces.commands(store, ids, ask) | tools | pages
        first = {name: cold(prepare()) for name, prepare in calls.items()}
        store.run("memo", "search", "load the model")
        for name, prepare in calls.items():
            yield name, f"{first[name]:,.0f} / {median(prepare()() for _ in range(runs)):,.0f}"
    store.run("memo", "work")
    if (hooks := store.run("report")["hooks"])["fired"] > hooks["spoke"] + hooks["silent"]:
        raise RuntimeError(f"A hook exits 0 whatever happens, and some were timed though they failed: {hooks}")
    for name, prepare in faces.whole_store_commands(store).items():
        yield name, f"{prepare()() / 1000:,.1f} s"
