"""Retrieval sets, each a folder with `memories.jsonl` and `questions.jsonl` (see docs/performance.md)."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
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


def corpus(sets: list[DataSet], size: int, seed: int = 0) -> Iterator[dict]:
    """The sets' memories and, past their number, new ones spliced from the halves of two."""
    generator = random.Random(seed)
    real = [memory for each in sets for memory in each.memories]
    generator.shuffle(real)
    yield from real[:size]
    for _ in range(size - len(real)):
        first, second = generator.sample(generator.choice(sets).memories, 2)
        text = first["text"][: len(first["text"]) // 2] + second["text"][len(second["text"]) // 2 :]
        yield {"text": text, "quote": first.get("quote")}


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
