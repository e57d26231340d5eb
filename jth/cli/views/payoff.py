"""`jth report` on a terminal."""

from rich.text import Text

from jth.cli.views.parts import Result, View, grid, local_time, plain, short_id, table

_OUTCOMES = {
    "fired": "fired",
    "silent": "silent",
    "timed_out": "late",
    "database_unreachable": "no db",
    "failed": "failed",
}


def payoff(result: Result) -> View:
    uptake, cost, first = result["uptake"], result["cost"], result["counted_from"]
    share = f"{uptake['share']:.0%} ({uptake['used']:,} of {uptake['injected']:,})" if uptake["injected"] else ""
    yield grid(
        [
            ("project", ", ".join(result["projects"]) or "all"),
            ("since", local_time(result["since"])),
            ("first count", first if first == "unavailable" else local_time(first)),
            ("memories", ", ".join(f"{name} {_figure(number)}" for name, number in result["memories"].items())),
            ("injected entries used", share or uptake["share"]),
            ("characters injected", _figure(cost["characters_injected"])),
            ("embedding tokens", f"{_figure(cost['embedding_tokens'])} (all projects)"),
        ]
    )
    rows = [
        (plain(event), *(_figure(hook[name]) for name in _OUTCOMES), *map(_figure, hook["latency_ms"].values()))
        for event, hook in result["hooks_by_event"].items()
    ]
    yield ""
    yield table(("hook", *_OUTCOMES.values(), "ms", "p50≤", "p95≤"), rows) if rows else "No hook was counted."
    for name, heading in (("most_used", "Most used"), ("never_used", "Often injected, never used")):
        if ranked := [
            (short_id(e), _figure(e["injected"]), _figure(e["used"]), plain(e["content"])) for e in result[name]
        ]:
            yield Text(f"\n{heading}", "bold")
            yield table(("id", "injected", "used", "statement"), ranked)
    yield Text("\nUse is what agents reported. It does not show what a turn would have cost without memory.", "dim")


def _figure(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:,}"
