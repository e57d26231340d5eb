"""jth beside mem0: the same texts, embedding endpoint and PostgreSQL, with their runs interleaved."""

import json
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import fmean, median, quantiles

import numpy as np

from jth.search.terms import is_mostly_chinese

from benchmark import datasets, targets
from benchmark.datasets import DataSet, print_table, with_quote
from benchmark.endpoint import serving
from benchmark.stores import with_local_model
from benchmark.systems import Filled, Jth, Mem0, System
from benchmark.vectors import MINILM, MODELS, Vectors
from scratch import JTH

_BLOCK, _WARM_UP = 10, 50
_COLD_RUNS = 15


def misses(sets: list[DataSet]) -> None:
    rows = []
    for name, model in MODELS.items():
        for text_of, given in ((lambda memory: memory["text"].strip(), "statement"), (with_quote, "with quote")):
            vectors = Vectors(model)
            vectors.prepare(text_of(memory) for each in sets for memory in each.memories)
            vectors.prepare(question["text"] for each in sets for question in each.answerable)
            with serving(vectors) as endpoint:
                ranks = [_ranks(vectors, endpoint, each, with_quotes=text_of is with_quote) for each in sets]
            missed = {system: sum(rank > 10 for each in ranks for rank in each[system]) for system in ranks[0]}
            for system, count in missed.items():
                rates = {each.name: datasets.hit_rates(found[system]) for each, found in zip(sets, ranks, strict=True)}
                rows.append({"embedder": name, "text": given, "system": system, **rates, "misses": count})
            detail = f"{missed['jth']} against {missed['mem0']}"
            share = missed["jth"] / max(missed["mem0"], 1)
            targets.at_most(f"misses in the top 10, of mem0's: {name}, {given}", 0.5, share, "{:.2f}", detail)
    print_table(rows)


def speed(sets: list[DataSet], sizes: tuple[int, int, int], seed: int) -> None:
    """mem0 sits out the largest size, which would take it a quarter of an hour to store."""
    small, medium, large = sizes
    corpora = {size: datasets.corpus(sets, size, seed) for size in sizes}
    corpora = {size: [{"text": m["text"].strip(), "scope": m["scope"]} for m in each] for size, each in corpora.items()}
    # MiniLM cannot read Chinese. jth notices, and would save itself the search by meaning.
    questions = [each for each in datasets.questions(sets, seed) if not is_mostly_chinese(each["text"])]
    del questions[1_000 + _WARM_UP :]
    vectors = Vectors(MINILM)
    vectors.prepare(each["text"] for rows in (*corpora.values(), questions) for each in rows)
    with serving(vectors) as endpoint, ExitStack() as stack:
        ours, theirs, ids = {}, {}, {}
        for size, memories in corpora.items():
            ours[size] = Jth(vectors, endpoint, quotes=False)
            with ours[size].in_use():
                ids[size] = (filled := ours[size].fill(memories)).ids
            stack.enter_context(ours[size].running())
            if size != large:
                theirs[size] = stack.enter_context(Mem0(vectors, endpoint).running())
                filled_by_mem0 = theirs[size].fill(memories)
            if size == medium:
                _report_storing(size, filled, filled_by_mem0)
        searches = {("jth", size): partial(each.call, "search") for size, each in ours.items()}
        searches |= {("mem0", size): partial(each.call, "search") for size, each in theirs.items()}
        halfway = ours[medium].sql("SELECT received_at FROM jt_memo.entries WHERE id = %s", [ids[medium][medium // 2]])
        searches["jth, as of", medium] = partial(ours[medium].call, "search", as_of=halfway[0][0].isoformat())
        times = _interleaved(searches, questions)
        for size in (small, medium):
            _compare(
                f"warm search from Python at {size:,}, of mem0's time", 0.5, times["jth", size], times["mem0", size]
            )
        _compare(f"the same at {large:,}, of our time at {medium:,}", 4, times["jth", large], times["jth", medium])
        share = _share_of_exact(ours[large], ids[large], corpora[large], questions, vectors)
        targets.at_least(f"share of an exact scan's top 10 at {large:,}", 0.98, share, "{:.3f}")
        _compare(
            "a search as of halfway through storing, of a present-day one",
            1.5,
            times["jth, as of", medium],
            times["jth", medium],
        )
        with ours[large].in_use():
            for question in questions[:200]:
                ours[large].run("memo", "search", "--", question["text"])
            targets.at_most("resident memory without the local model", 100, ours[large].peak_megabytes(), "{:.0f} MB")
        with with_local_model(datasets.corpus(sets, medium, seed)) as (store, _):
            _report_new_process(store, theirs[medium], questions)


def _ranks(vectors: Vectors, endpoint: str, data: DataSet, *, with_quotes: bool) -> dict[str, list[int]]:
    """mem0 has no fields for a quote or a date, so it gets the quote after the statement, and nobody gets dates."""
    bare = [{"text": memory["text"].strip(), "scope": memory["scope"]} for memory in data.memories]
    pairs = list(zip(bare, data.memories, strict=True)) if with_quotes else []
    ours, theirs = Jth(vectors, endpoint, quotes=with_quotes), Mem0(vectors, endpoint)
    with ours.in_use(), ours.running(), theirs.running():
        stored = {
            "jth": ours.fill([each | {"quote": full.get("quote")} for each, full in pairs] or bare),
            "mem0": theirs.fill([each | {"text": with_quote(full)} for each, full in pairs] or bare),
        }
        answers = {
            "jth": ours.call("search", data.answerable, expects_vectors=False),
            "mem0": theirs.call("search", data.answerable),
        }
    return {name: datasets.ranks(data, stored[name].ids, [found for found, _ in answers[name]]) for name in answers}


def _report_storing(size: int, ours: Filled, theirs: Filled) -> None:
    rates = {name: [size / seconds for seconds in each[1:]] for name, each in (("jth", ours), ("mem0", theirs))}
    print_table(
        [
            {"system": name, "stored a second, embedding aside": f"{aside:,.0f}", "with vectors": f"{whole:,.0f}"}
            for name, (aside, whole) in rates.items()
        ]
    )
    detail = f"{rates['jth'][0]:,.0f} against {rates['mem0'][0]:,.0f} a second"
    ratio, with_vectors = (mine / other for mine, other in zip(*rates.values(), strict=True))
    detail += f"; {with_vectors:.1f}x with vectors"
    targets.at_least("`remember --file`, embedding aside, of mem0's rate", 5, ratio, "{:.1f}x", detail)


def _interleaved(searches: dict[tuple[str, int], Callable], questions: list[dict]) -> dict[tuple[str, int], float]:
    """Median milliseconds. Each starts at another place in the questions, so that none follows in another's tracks."""
    times: dict[tuple[str, int], list[float]] = {name: [] for name in searches}
    for start in range(0, len(questions), _BLOCK):
        for turn, (name, search) in enumerate(searches.items()):
            first = (start + turn * 15 * _BLOCK) % len(questions)
            answers = search(questions[first : first + _BLOCK])
            times[name] += [seconds * 1000 for _, seconds in answers if start >= _WARM_UP]
    print_table(
        [
            {"search": system, "memories": f"{size:,}", "median ms": f"{median(each):.2f}"}
            | {"90th percentile": f"{quantiles(each, n=10)[-1]:.2f}"}
            for (system, size), each in times.items()
        ]
    )
    return {name: median(each) for name, each in times.items()}


def _compare(measure: str, target: float, ours: float, other: float) -> None:
    targets.at_most(measure, target, ours / other, "{:.2f}x", f"{ours:.1f} against {other:.1f} ms")


def _share_of_exact(store: Jth, ids: list[str], memories: list[dict], questions: list[dict], vectors: Vectors) -> float:
    matrix = np.array([vectors[memory["text"]] for memory in memories])
    places = {entry_id: place for place, entry_id in enumerate(ids)}
    shares = []
    answers = store.call("search", questions, mode="semantic", min_similarity=-1)
    for question, (found, _) in zip(questions, answers, strict=True):
        exact = np.argpartition(matrix @ vectors[question["text"]], -10)[-10:]
        shares.append(len({places[entry_id] for entry_id in found} & {*exact.tolist()}) / 10)
    return fmean(shares)


def _report_new_process(ours: Jth, theirs: System, questions: list[dict]) -> None:
    """jth's command asks its resident process and local model. mem0 starts anew, and gets a cached vector."""

    def timed(command: list[str], stdin: str, system: System) -> float:
        start = time.perf_counter()
        place = {"env": system.environment, "cwd": system.folder}
        subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", check=True, **place)
        return (time.perf_counter() - start) * 1000

    pairs = [
        (
            timed([JTH, "memo", "search", "--", question["text"]], "", ours),
            timed(theirs.command, json.dumps(["search", [question], {}]), theirs),
        )
        for question in questions[: _COLD_RUNS + 2]
    ]
    mine, other = (median(each) for each in zip(*pairs[2:], strict=True))
    detail = f"{mine:.0f} against {other:,.0f} ms"
    measure = "`jth memo search` with its resident process, times as fast as a new mem0 process"
    targets.at_least(measure, 15, other / mine, "{:.0f}x", detail)
