"""Hit rates of `recall`, `search` and the prompt hook's cues, and the cues' silence."""

import random
from collections.abc import Callable, Iterable
from statistics import fmean

import jth

from datasets import DataSet, long_prompt, print_table

_SAMPLE = 200


def report(sets: list[DataSet]) -> None:
    with jth.connect(background=False) as memory:
        ids = {each.name: _store(memory, each) for each in sets}
        memory.work()
        print_table([_hits(memory, each, ids[each.name]) for each in sets])
        print_table([_cues(memory, each, ids[each.name], sets) for each in sets])


def _store(memory: jth.Memory, data: DataSet) -> dict[str, str]:
    statements = (jth.Statement(m["text"], m.get("quote"), m.get("occurred_at"), m["scope"]) for m in data.memories)
    return {
        m["id"]: stored.id for m, stored in zip(data.memories, memory.remember_many(statements).entries, strict=True)
    }


def _rank(found: Iterable, question: dict, ids: dict[str, str]) -> int:
    relevant = {ids[each] for each in question["relevant"]}
    return next((rank for rank, entry in enumerate(found, 1) if entry.id in relevant), 99)


def _hits(memory: jth.Memory, data: DataSet, ids: dict[str, str]) -> dict[str, object]:
    row: dict[str, object] = {"set": data.name, "questions": len(data.answerable)}
    for find in (memory.recall, memory.search):
        ranks = [_rank(find(q["text"], project=q["scope"], limit=10), q, ids) for q in data.answerable]
        row[f"{find.__name__} hit@3 / hit@10"] = " / ".join(f"{fmean(r <= top for r in ranks):.3f}" for top in (3, 10))
    return row


def _cues(memory: jth.Memory, data: DataSet, ids: dict[str, str], sets: list[DataSet]) -> dict[str, object]:
    """Unrelated prompts are the set's own unanswerable questions or, if it has none, those of the other sets."""

    def cues(prompt: str, scope: str) -> list:
        return memory.inject(prompt, project=scope).results

    def share_cued(questions: list[dict]) -> str:
        return f"{fmean(_rank(cues(q['text'], q['scope']), q, ids) <= 3 for q in questions):.2f}" if questions else "-"

    def share_silent(prompt: Callable[[], str]) -> str:
        scopes = [generator.choice(data.memories)["scope"] for _ in range(_SAMPLE)]
        return f"{fmean(not cues(prompt(), scope) for scope in scopes):.2f}"

    generator = random.Random(0)
    others = [other for other in sets if other is not data and len(other.answerable) == len(other.questions)]
    unrelated = [[q for q in data.questions if not q["relevant"]]]
    unrelated = unrelated if unrelated[0] else [other.questions for other in others]
    is_chinese = {m["id"]: not m["text"].isascii() for m in data.memories}
    crossing = [q for q in data.answerable if q["text"].isascii() == is_chinese[q["relevant"][0]]]
    sample = random.Random(0).sample(data.answerable, min(_SAMPLE, len(data.answerable)))
    row = {"set": data.name}
    for name, find in (("recall", memory.recall), ("search", memory.search)):
        row[f"{name}'s top-3 hits kept"] = share_cued(
            [q for q in sample if _rank(find(q["text"], project=q["scope"]), q, ids) <= 3]
        )
    row["cued across languages"] = share_cued(crossing if len(crossing) > len(data.answerable) / 4 else [])
    row["silent, short"] = (
        share_silent(lambda: generator.choice(generator.choice(unrelated))["text"]) if unrelated else "-"
    )
    row["silent, 200 words"] = (
        share_silent(lambda: long_prompt(generator.choice(unrelated), generator)) if unrelated else "-"
    )
    return row
