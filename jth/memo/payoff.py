"""What `jth report` shows: sums of the counters, and counts from history. Nothing is inferred."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import Any, Final, Literal

from msgspec import Struct

from jth.db.connection import Connection, scalar
from jth.memo import counters, reading
from jth.text import cut

UNAVAILABLE: Final = "unavailable"
Unavailable = Literal["unavailable"]
OUTCOMES = ("spoke", "silent", "timed_out", "database_unreachable", "failed")
_LISTED = 10
_OFTEN = 3


class Latency(Struct):
    """In milliseconds, from when the hook's own code starts. Percentiles are a histogram's upper bounds."""

    mean: float | Unavailable
    p50_at_most: int | Unavailable
    p95_at_most: int | Unavailable


class Hooks(Struct):
    """`fired` is the sum of the five outcomes that follow it."""

    fired: int | Unavailable
    spoke: int | Unavailable
    silent: int | Unavailable
    timed_out: int | Unavailable
    database_unreachable: int | Unavailable
    failed: int | Unavailable
    gave_memories: int | Unavailable
    latency_ms: Latency


class Memories(Struct):
    declared: int
    held: int
    injected: int | Unavailable
    found: int | Unavailable
    read: int | Unavailable
    used: int
    corrected: int
    stale: int


class Uptake(Struct):
    """Distinct entries: those that were injected, and those of them that an agent reported as used."""

    injected: int
    used: int
    share: float | Unavailable


class Cost(Struct):
    """The embedding figures are those of the whole database."""

    characters_injected: int | Unavailable
    embedding_tokens: int | Unavailable
    embedding_requests: int
    embedding_requests_unmetered: int


class Ranked(Struct):
    id: str
    content: str
    injected: int
    used: int


class Payoff(Struct):
    since: datetime
    # The first period with a count. History may reach further back than counting does.
    counted_from: datetime | Unavailable
    # Empty for all of them.
    projects: list[str]
    hooks: Hooks
    hooks_by_event: dict[str, Hooks]
    memories: Memories
    uptake: Uptake
    cost: Cost
    most_used: list[Ranked]
    never_used: list[Ranked]
    warnings: list[str]


_CHOSEN = "(%(all)s OR {}.project_id = ANY(%(projects)s::text[]))"
_ENTRY_CHOSEN = f"({_CHOSEN.format('s')} OR e.project_ids && %(projects)s::text[])"
_SUMS = f"""
    SELECT name, subject, sum(value)::bigint AS total, min(period) AS first FROM jt_memo.counters c
    WHERE period >= %(period)s AND ({_CHOSEN.format("c")} OR project_id = '' AND name ~ '^(embedding|journal)')
    GROUP BY 1, 2
"""
_HISTORY = f"""
    SELECT count(*) AS declared, count(*) FILTER (WHERE i.claim_status = 'candidate') AS held, (
        SELECT count(*) FROM jt_memo.entry_relations r JOIN jt_memo.entries e ON e.id = r.target_id
        JOIN jt_memo.submissions s ON s.id = r.submission_id
        WHERE r.kind = 'correction' AND r.recorded_at >= %(since)s AND {_ENTRY_CHOSEN}
    ) AS corrected, (
        SELECT count(DISTINCT e.id) FROM jt_memo.verifications v JOIN jt_memo.entries e ON e.id = v.entry_id
        JOIN jt_memo.submissions s ON s.id = e.submission_id
        WHERE v.outcome = 'violated' AND v.checked_at >= %(since)s AND {_ENTRY_CHOSEN}
    ) AS stale
    FROM jt_memo.submissions s JOIN jt_memo.submission_items i ON i.submission_id = s.id
    WHERE s.kind = 'declaration' AND s.received_at >= %(since)s AND {_CHOSEN.format("s")} AND NOT EXISTS (
        SELECT FROM jt_memo.submission_items listed JOIN jt_memo.extractions x ON x.id = listed.submission_id
        WHERE listed.entry_id = i.entry_id
    )
"""
_USES = f"""
    SELECT u.entry_id::text, count(*) FROM jt_memo.memory_uses u JOIN jt_memo.submissions s ON s.id = u.submission_id
    WHERE u.used_at >= %(since)s AND {_CHOSEN.format("s")} GROUP BY 1
"""
_SHOWN = f"""
    SELECT e.id::text, e.content FROM unnest(%(ids)s::uuid[]) WITH ORDINALITY ranked (id, place)
    JOIN jt_memo.entries e USING (id) JOIN jt_memo.scopes s ON s.id = e.scope_id
    WHERE e.erased_at IS NULL AND s.owner IN ('', current_user)
        AND (%(scopes)s::int[] IS NULL OR e.scope_id = ANY(%(scopes)s::int[]))
        AND NOT (%(unused)s AND EXISTS (SELECT FROM jt_memo.memory_uses WHERE entry_id = e.id))
    ORDER BY place LIMIT {_LISTED}
"""


def report(connection: Connection, projects: list[str], since: datetime | None, scopes: list[int] | None) -> Payoff:
    """With `scopes`, only their entries are named. By default it goes back as far as counters are kept."""
    oldest = scalar(connection, "SELECT now()") - timedelta(days=counters.KEPT_DAYS)
    start = since or oldest
    chosen = {"all": not projects, "projects": projects, "since": start}
    rows = connection.execute(_SUMS, chosen | {"period": counters.period_of(connection, start)}).fetchall()
    sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
    by_event: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, subject, total, _ in rows:
        sums[name][subject] = total
        if name.startswith("hook."):
            by_event[subject][name.removeprefix("hook.")] = total
    [history] = connection.execute(_HISTORY, chosen)
    injected, uses = sums["injected"], Counter[str](dict(connection.execute(_USES, chosen).fetchall()))
    taken_up = len(injected.keys() & uses.keys())

    def ranked(counts: Counter[str], least: int, *, unused: bool) -> list[Ranked]:
        order = sorted((each for each in counts if counts[each] >= least), key=lambda each: (-counts[each], each))
        found = connection.execute(_SHOWN, {"ids": order, "scopes": scopes, "unused": unused})
        return [Ranked(id, cut(content, reading.SUMMARY_CHARS), injected[id], uses[id]) for id, content in found]

    def counted(name: str) -> int | Unavailable:
        return sums[name].total() if rows else UNAVAILABLE

    return Payoff(
        since=start,
        counted_from=min((row.first for row in rows), default=UNAVAILABLE),
        projects=projects,
        hooks=_hooks(sum(by_event.values(), Counter[str]())),
        hooks_by_event={event: _hooks(counts) for event, counts in sorted(by_event.items())},
        memories=Memories(
            injected=counted("injected"),
            found=counted("found"),
            read=counted("read"),
            used=uses.total(),
            **history._asdict(),
        ),
        uptake=Uptake(len(injected), taken_up, round(taken_up / len(injected), 4) if injected else UNAVAILABLE),
        cost=Cost(
            counted("characters"),
            sums["embedding.tokens"].total() if sums["embedding.tokens"] else UNAVAILABLE,
            sums["embedding.requests"].total(),
            sums["embedding.unmetered"].total(),
        ),
        most_used=ranked(uses, 1, unused=False),
        never_used=ranked(injected, _OFTEN, unused=True),
        warnings=_warnings(sums, is_too_early=start < oldest),
    )


def _hooks(counts: Counter[str]) -> Hooks:
    fired = sum(counts[outcome] for outcome in OUTCOMES)
    latency = Latency(
        round(counts["microseconds"] / fired / 1000, 1) if fired else UNAVAILABLE,
        _percentile(counts, fired * 0.5),
        _percentile(counts, fired * 0.95),
    )
    figures: dict[str, int | Unavailable] = {
        name: counts[name] if fired else UNAVAILABLE for name in (*OUTCOMES, "gave_memories")
    }
    return Hooks(fired=fired or UNAVAILABLE, latency_ms=latency, **figures)


def _percentile(counts: Counter[str], rank: float) -> int | Unavailable:
    seen = 0
    for bound in sorted(int(ms) for name in counts if (ms := name.removeprefix("within.")).isdigit()):
        if (seen := seen + counts[f"within.{bound}"]) >= rank:
            return bound
    return UNAVAILABLE


def _warnings(sums: dict[str, Any], *, is_too_early: bool) -> list[str]:
    gaps = {
        f"Counters are kept for {counters.KEPT_DAYS} days, so earlier hooks and injections are missing.": is_too_early,
        "A journal filled up before the database could take it, so some counts are missing.": sums["journal.full"],
        "Some of the provider's answers did not state their tokens, so more were spent than is shown.": (
            sums["embedding.tokens"] and sums["embedding.unmetered"]
        ),
    }
    return [warning for warning, applies in gaps.items() if applies]
