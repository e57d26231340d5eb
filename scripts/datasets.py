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
