"""Retrieval sets, each a folder with `memories.jsonl` and `questions.jsonl` (see docs/performance.md)."""

import json
import random
from pathlib import Path
from statistics import fmean
from typing import NamedTuple


class DataSet(NamedTuple):
    name: str
    memories: list[dict]
    questions: list[dict]

    @property
    def answerable(self) -> list[dict]:
        return [question for question in self.questions if question["relevant"]]


def load(folder: str) -> DataSet:
    def rows(name: str) -> list[dict]:
        with Path(folder, name).open(encoding="utf-8") as file:
            return [json.loads(line) for line in file]

    return DataSet(Path(folder).name, rows("memories.jsonl"), rows("questions.jsonl"))


def corpus(sets: list[DataSet], size: int, seed: int) -> list[dict]:
    """Distinct memories in one scope: the sets' own and, past their number, ones spliced from the halves of two."""
    generator = random.Random(seed)
    real = list({memory["text"]: memory for each in sets for memory in each.memories}.values())
    made = {memory["text"]: memory for memory in generator.sample(real, min(size, len(real)))}
    while len(made) < size:
        first, second = generator.sample(generator.choice(sets).memories, 2)
        head, tail = (round(len(each["text"]) * generator.uniform(0.3, 0.7)) for each in (first, second))
        text = first["text"][:head] + second["text"][tail:]
        made.setdefault(text, first | {"text": text, "parents": (first, second)})
    return [memory | {"scope": "bench"} for memory in made.values()]


def questions(sets: list[DataSet], seed: int) -> list[dict]:
    """All the sets' questions, shuffled, for the corpus's scope."""
    asked = [question | {"scope": "bench"} for each in sets for question in each.questions]
    return random.Random(seed).sample(asked, len(asked))


def ranks(data: DataSet, ids: list[str], results: list[list[str]]) -> list[int]:
    """For each answerable question, where its first relevant memory stands. `ids` are the memories', as stored."""
    stored = {memory["id"]: entry_id for memory, entry_id in zip(data.memories, ids, strict=True)}
    relevant = [{stored[each] for each in question["relevant"]} for question in data.answerable]
    return [
        next((rank for rank, entry_id in enumerate(found, 1) if entry_id in right), 99)
        for found, right in zip(results, relevant, strict=True)
    ]


def hit_rate(found: list[int], top: int) -> float:
    return fmean(rank <= top for rank in found)


def hit_rates(found: list[int]) -> str:
    return f"{hit_rate(found, 3):.3f} / {hit_rate(found, 10):.3f}"


def with_quote(memory: dict) -> str:
    """The text that jth's local model embeds."""
    quote = (memory.get("quote") or "").strip()
    return f"{memory['text'].strip()}\n{quote}" if quote and quote != memory["text"] else memory["text"].strip()


def long_prompt(rows: list[dict], generator: random.Random) -> str:
    """About 200 words, each row a sentence. Two Chinese characters count as a word."""
    sentences, words = [], 0
    while words < 200:
        sentences.append(text := generator.choice(rows)["text"].rstrip(".?。？"))
        words += len(text.split()) if text.isascii() else len(text) // 2
    return ". ".join(sentences) + "."


def print_table(rows: list[dict]) -> None:
    for cells in (rows[0], dict.fromkeys(rows[0], "---").values(), *(row.values() for row in rows)):
        print(f"| {' | '.join(map(str, cells))} |")
    print(flush=True)
