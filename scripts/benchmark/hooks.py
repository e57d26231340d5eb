"""Whole-process times, interleaved with those of a bare interpreter so that the machine's mood cancels out."""

import json
import os
import random
import signal
from collections.abc import Callable
from statistics import fmean, median, quantiles

from benchmark import datasets, targets
from benchmark.datasets import DataSet, long_prompt, print_table
from benchmark.processes import Process, command, event, interpreter, stop_event, transcript
from benchmark.stores import with_local_model
from benchmark.systems import Jth

_SHORT, _LONG, _SEARCH = "prompt hook, one sentence", "prompt hook, 200 words", "`jth memo search`"
_TARGETS = {_SHORT: 2, _LONG: 4, _SEARCH: 2.5}, {_SHORT: 3, _LONG: 6}


def report(sets: list[DataSet], sizes: tuple[int, int], seed: int, runs: int) -> None:
    rows, cold = [], []
    for size, goals in zip(sizes, _TARGETS, strict=True):
        is_first = size == sizes[0]
        with with_local_model(datasets.corpus(sets, size, seed), manages_server=is_first) as (store, _):
            for question in datasets.questions(sets, seed)[:10]:
                store.run("memo", "search", "--", question["text"])
            for name, make in _cases(store, sets, seed).items():
                if is_first or name in _TARGETS[0]:
                    rows.append({"process": name, "memories": f"{size:,}"} | _times(store, name, make, runs))
                if name in goals:
                    measure = f"{name}, whole process, at {size:,}, of `{rows[-1]['baseline'].strip('`')}`"
                    targets.at_most(measure, goals[name], float(rows[-1]["ratio"]), "{:.2f}x")
            if is_first:
                cold = [_after(how, store) for how in ("a clean stop", "kill -9")]
            else:
                store.run("memo", "remember", "--file", "-", stdin=_new_memories(sets))
                store.run("memo", "search", "--", "the model embeds these in the resident process")
                while store.run("memo", "status", "--summary")["texts_waiting"]:
                    store.run("memo", "search", "--", long_prompt(sets[0].questions, random.Random(seed)))
                targets.at_most("resident memory with the local model", 500, store.peak_megabytes(), "{:.0f} MB")
    print_table(rows)
    print_table(cold)


def _cases(store: Jth, sets: list[DataSet], seed: int) -> dict[str, Callable[[], Process]]:
    generator, folder = random.Random(seed), store.folder
    small, large = transcript(0), transcript(200 << 20)

    def question() -> str:
        return generator.choice(generator.choice(sets).questions)["text"]

    return {
        _SHORT: lambda: event(folder, "UserPromptSubmit", prompt=question()),
        _LONG: lambda: event(
            folder, "UserPromptSubmit", prompt=long_prompt(generator.choice(sets).questions, generator)
        ),
        "SessionStart hook": lambda: event(folder, "SessionStart", source="startup"),
        "Stop hook, 1 KB transcript": lambda: stop_event(folder, small),
        "Stop hook, 200 MB transcript": lambda: stop_event(folder, large),
        "`jth memo recall`": lambda: command("memo", "recall", "--", question()),
        _SEARCH: lambda: command("memo", "search", "--", question()),
        "`jth flow policy`": lambda: command("flow", "policy", "-", stdin='{"request": {"intent": "design"}}'),
    }


def _times(store: Jth, name: str, make: Callable[[], Process], runs: int) -> dict[str, str]:
    imports = "json, socket" if "hook" in name else "click"
    ours, bare, outputs = [], [], []
    for _ in range(runs):
        bare.append(interpreter(imports).run(store.folder)[0])
        milliseconds, output = make().run(store.folder)
        ours.append(milliseconds)
        outputs.append(output)
        if name.startswith("Stop"):
            store.run("memo", "work")  # so that the next run is not timed against this one's intake
    times = {"median ms": f"{median(ours):.1f}", "90th percentile": f"{quantiles(ours, n=10)[-1]:.1f}"}
    baseline = {"baseline": f"`import {imports}`", "its ms": f"{median(bare):.1f}"}
    # A hook exits 0 whatever happens, so a quick one may simply have failed.
    cued = f"{fmean('- [' in output for output in outputs):.2f}" if name in (_SHORT, _LONG) else "-"
    return times | baseline | {"ratio": f"{median(ours) / median(bare):.2f}", "gave memories": cued}


def _after(how: str, store: Jth) -> dict[str, object]:
    known = store.run("memo", "list", "--limit", "1")["results"][0]["content"]
    if how == "kill -9":
        os.kill(store.run("db", "status")["pid"], signal.SIGKILL)
    store.run("db", "stop")
    milliseconds, output = event(store.folder, "UserPromptSubmit", prompt=known).run(store.folder)
    return {"first prompt after": how, "ms": round(milliseconds), "memories": output.count("- [")}


def _new_memories(sets: list[DataSet]) -> str:
    return "".join(json.dumps({"text": f"Again: {memory['text']}"}) + "\n" for memory in sets[0].memories[:500])
