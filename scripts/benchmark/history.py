"""Giving a filled store the history that use would bring."""

import json
import random
import uuid

import jth

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aiou"]
# Each turn is stored on its own, so the largest stores get no more than this.
_MAX_TURNS = 500


def add(memory: jth.Memory, ids: list[str], seed: int) -> None:
    """Of every 200 entries, one is corrected, one is a candidate and two are used; of every 1,000, two conflict.

    The entries that it touches are taken out of `ids`.
    """
    generator = random.Random(seed)

    def name() -> str:
        return "".join(generator.choices(_SYLLABLES, k=4))

    generator.shuffle(ids)
    for turn in range(min(len(ids) // 200 + 1, _MAX_TURNS)):
        memory.remember(f"The {name()} service was retired.", corrects=ids.pop())
        session, used = str(uuid.uuid4()), [ids.pop(), ids.pop()]
        for entry_id in used:
            memory.read(entry_id, source_session=session)
        guess = {"text": f"{name()} seems slow.", "scope": "project", "basis": "agent_inference", "quote": "slow"}
        memory.record(json.dumps({"items": [guess], "used": used}), source_session=session)
        if turn % 5 == 0:
            memory.remember(f"The {name()} service is frozen.", conflicts_with=ids.pop())
            memory.remember(f"Never restart the {name()} service by hand.", kind="rule")
            memory.remember(f"`make {name()}` fails with 'permission denied' in the sandbox.", kind="deadend")
            memory.archive(ids.pop(), reason="measuring")
            service = name()
            for text in ("listens on port 8080", "listens on port 9090", "is written in Go", "is written in Go."):
                memory.remember(f"The {service} service {text}")
    memory.work()
