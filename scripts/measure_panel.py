"""Each page of the panel over a small and a large store, interleaved so that the machine's mood cancels out."""

import html
import json
import os
import random
import re
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

import click
import httpx

from jth import Statement, connect
from jth.memo.browsing import STATES, STATUSES

from datasets import DataSet, corpus, load, print_table
from scratch import JTH, jth, scratch_project

Panel = tuple[httpx.Client, dict[str, list[str]]]
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aiou"]


def fill(sets: list[DataSet], size: int) -> None:
    """Of every 200 entries, one is corrected, one is a candidate and two are used; of every 1,000, two conflict."""
    generator = random.Random(1)

    def name() -> str:  # keeps spliced statements from repeating each other
        return "".join(generator.choices(_SYLLABLES, k=4))

    with connect(background=False) as memory:
        statements = (Statement(f"{name()}: {each['text']}", each.get("quote")) for each in corpus(sets, size))
        stored = [entry.id for entry in memory.remember_many(statements).entries]
        generator.shuffle(stored)
        for turn in range(size // 200):
            memory.remember(f"The {name()} service was retired.", corrects=stored.pop())
            session, used = str(uuid.uuid4()), [stored.pop(), stored.pop()]
            for entry_id in used:
                memory.read(entry_id, source_session=session)
            guess = {"text": f"{name()} seems slow.", "scope": "project", "basis": "agent_inference", "quote": "slow"}
            memory.record(json.dumps({"items": [guess], "used": used}), source_session=session)
            if turn % 5 == 0:
                memory.remember(f"The {name()} service is frozen.", conflicts_with=stored.pop())
                memory.archive(stored.pop(), reason="measuring")
                service = name()
                for text in ("listens on port 8080", "listens on port 9090", "is written in Go", "is written in Go."):
                    memory.remember(f"The {service} service {text}")


@contextmanager
def panel(sets: list[DataSet]) -> Iterator[Panel]:
    """A client of this project's panel, and for each page the addresses to ask in turn."""
    with subprocess.Popen([JTH, "panel", "--no-open"], stdout=subprocess.PIPE, text=True) as process:
        try:
            address = httpx.URL(process.stdout.readline().strip())
            with httpx.Client(base_url=address.copy_with(query=None), trust_env=False, timeout=60) as client:
                yield client, _pages(client, sets, address.params["token"])
        finally:
            process.terminate()


def report(panels: dict[int, Panel], runs: int) -> None:
    rows = []
    for name in next(iter(panels.values()))[1]:
        times: dict[int, list[float]] = {size: [] for size in panels}
        for run in range(-3, runs):
            for size, (client, pages) in panels.items():
                start = time.perf_counter()
                client.get(pages[name][run % len(pages[name])]).raise_for_status()
                times[size] += [(time.perf_counter() - start) * 1000] * (run >= 0)
        small, large = medians = [median(each) for each in times.values()]
        cells = {f"ms at {size:,}": f"{value:.1f}" for size, value in zip(times, medians, strict=True)}
        rows.append({"page": name, **cells, "ratio": f"{large / small:.1f}"})
    print_table(rows)


def _pages(client: httpx.Client, sets: list[DataSet], token: str) -> dict[str, list[str]]:
    def url(path: str, **query: object) -> list[str]:
        return [str(httpx.URL(path, params={"token": token, **query}))]

    questions = [question["text"] for each in sets for question in each.questions]
    random.Random(1).shuffle(questions)
    corrected = client.get(url("/memories", state="superseded")[0]).text
    return {
        "overview": url("/"),
        "memories": url("/memories"),
        "memories, one of the last pages": url("/memories", before=100),
        "memories, as of a day": url("/memories", as_of=time.strftime("%Y-%m-%d")),
        **{f"memories, state {state}": url("/memories", state=state) for state in STATES[1:]},
        **{f"memories, status {status}": url("/memories", status=status) for status in STATUSES[1:]},
        "search": [address for question in questions for address in url("/memories", q=question)],
        "an entry": [html.unescape(link) for link in re.findall(r'href="(/entries/[^"]+)"', corrected)],
        **{name: url(f"/{name}") for name in ("review", "conflicts", "tidy")},
    }


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False))
@click.option("--sizes", nargs=2, type=click.IntRange(min=200), default=(1_000, 100_000), show_default=True)
@click.option("--runs", default=60, show_default=True)
def main(folders: tuple[str, ...], sizes: tuple[int, int], runs: int) -> None:
    """Each FOLDER is a data set: memories.jsonl and questions.jsonl."""
    sets, panels = [load(folder) for folder in folders], {}
    with ExitStack() as stack:
        for size in sizes:
            stack.enter_context(scratch_project("bench"))
            stack.callback(os.environ.update, HOME=os.environ["HOME"])  # so that each home's own server is stopped
            os.environ["EMBEDDING_MODEL"] = "none"
            jth("init", "--yes", "--host", "codex")
            fill(sets, size)
            panels[size] = stack.enter_context(panel(sets))
        report(panels, runs)


if __name__ == "__main__":
    main()
