"""Hit rates of `recall`, `search` and the prompt hook's cues, and the cues' silence, with the default model."""

import random
from collections.abc import Callable
from statistics import fmean

import jth

from benchmark import datasets, targets
from benchmark.datasets import DataSet, hit_rate, hit_rates, long_prompt, print_table
from benchmark.stores import with_local_model

_SAMPLE = 200
# For a folder whose name starts so: search's hit@3 and hit@10, and recall's hit@10.
_TARGETS = {"locomo": (0.80, 0.90, 0.84), "cosqa": (0.65, 0.83, 0.65), "cmrc": (0.94, 0.985, 0.97)}


def report(sets: list[DataSet]) -> None:
    hits, cues = [], []
    for data in sets:
        with with_local_model(data.memories) as (store, ids), jth.connect(store.env_file, background=False) as memory:
            ranks = {find.__name__: _ranks(find, data, ids, limit=10) for find in (memory.recall, memory.search)}
            rates = {f"{name} hit@3 / hit@10": hit_rates(each) for name, each in ranks.items()}
            hits.append({"set": data.name, "questions": len(data.answerable), **rates})
            cues.append({"set": data.name, **_kept(memory, data, ids, ranks), **_silence(memory, data, sets)})
        goals = _TARGETS.get(data.name.partition("-")[0], ())
        for goal, (name, top) in zip(goals, (("search", 3), ("search", 10), ("recall", 10)), strict=False):
            targets.at_least(f"`{name}` hit@{top}, {data.name}", goal, hit_rate(ranks[name], top), "{:.3f}")
    print_table(hits)
    print_table(cues)


def _ranks(find: Callable, data: DataSet, ids: list[str], **options: int) -> list[int]:
    found = (find(question["text"], project=question["scope"], **options) for question in data.answerable)
    return datasets.ranks(data, ids, [[entry.id for entry in each.results] for each in found])


def _kept(memory: jth.Memory, data: DataSet, ids: list[str], ranks: dict[str, list[int]]) -> dict[str, str]:
    cued = _ranks(memory.inject, data, ids)
    groups = {f"{name}'s top-3 hits kept": [rank <= 3 for rank in each] for name, each in ranks.items()}
    is_chinese = {each["id"]: _is_chinese(each["text"]) for each in data.memories}
    crossing = [all(is_chinese[each] != _is_chinese(q["text"]) for each in q["relevant"]) for q in data.answerable]
    groups["cued across languages"] = crossing if fmean(crossing) > 0.25 else []
    chosen = {name: [rank for rank, is_in in zip(cued, group, strict=False) if is_in] for name, group in groups.items()}
    return {name: f"{hit_rate(each, 3):.2f}" if each else "-" for name, each in chosen.items()}


def _silence(memory: jth.Memory, data: DataSet, sets: list[DataSet]) -> dict[str, str]:
    """Unrelated prompts are the scope's own unanswerable questions or, if it has none, those of the other sets."""
    generator = random.Random(0)
    others = [each.questions for each in sets if each is not data and len(each.answerable) == len(each.questions)]
    silent: dict[str, list[bool]] = {"silent, short": [], "silent, 200 words": []}
    for _ in range(_SAMPLE):
        scope = generator.choice(data.memories)["scope"]
        own = [each for each in data.questions if each["scope"] == scope and not each["relevant"]]
        if unrelated := own or (others and generator.choice(others)):
            prompts = generator.choice(unrelated)["text"], long_prompt(unrelated, generator)
            for outcomes, prompt in zip(silent.values(), prompts, strict=True):
                outcomes.append(not memory.inject(prompt, project=scope).results)
    return {name: f"{fmean(each):.2f}" if each else "-" for name, each in silent.items()}


def _is_chinese(text: str) -> bool:
    return any("一" <= character <= "鿿" for character in text)
