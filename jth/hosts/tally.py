"""Counting for `jth report`. Counts go to a journal first, so that they need neither the database nor any time."""

import time

from jth import files
from jth.hosts import journal
from jth.profile import Profile

# A hook's time is counted under the first of these that it does not exceed.
LATENCY_BOUNDS_MS = (2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)

# A counter's name, its subject, and how much to add.
Count = tuple[str, str, int]


def folder(profile: Profile) -> str:
    """One for each settings file, since another may name another database."""
    return profile.path("tally", files.digest(profile.settings_file))


def add(profile: Profile, project: str | None, counts: list[Count]) -> None:
    if counts:
        journal.append(folder(profile), [time.time(), project or "", counts])


def hook(event: str, outcome: str, seconds: float, *, gave_memories: bool) -> list[Count]:
    bound = next((each for each in LATENCY_BOUNDS_MS if seconds * 1000 <= each), "more")
    counts = [(f"hook.{outcome}", event, 1), ("hook.microseconds", event, round(seconds * 1e6))]
    return [*counts, (f"hook.within.{bound}", event, 1), *[("hook.gave_memories", event, 1)] * gave_memories]


def injection(entry_ids: list[str], text: str) -> list[Count]:
    return [*entries("injected", entry_ids), *[("characters", "", len(text))] * bool(text)]


def entries(name: str, entry_ids: list[str]) -> list[Count]:
    return [(name, entry_id, 1) for entry_id in entry_ids]


def embedding(profile: Profile, tokens: int | None) -> None:
    """One answer from a provider. It belongs to no project: a request does not say whose texts it holds."""
    spent = ("embedding.unmetered", "", 1) if tokens is None else ("embedding.tokens", "", tokens)
    add(profile, None, [("embedding.requests", "", 1), spent])
