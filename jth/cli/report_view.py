"""`jth report` on a terminal."""

from rich.text import Text

from jth.cli.views import Result, View, _grid, _id, _table, _text, _time

_OUTCOMES = {
    "fired": "fired",
    "silent": "silent",
    "timed_out": "late",
    "database_unreachable": "no db",
    "failed": "failed",
}


def parts(result: Result) -> View:
    uptake, cost, first = result["uptake"], result["cost"], result["counted_from"]
    share = f"{uptake['share']:.0%} ({uptake['used']:,} of {uptake['injected']:,})" if uptake["injected"] else ""
    yield _grid(
        [
            ("project", ", ".join(result["projects"]) or "all"),
            ("since", _time(result["since"])),
            ("first count", first if first == "unavailable" else _time(first)),
            ("memories", ", ".join(f"{name} {_figure(number)}" for name, number in result["memories"].items())),
            ("injected entries used", share or uptake["share"]),
            ("characters injected", _figure(cost["characters_injected"])),
            ("embedding tokens", f"{_figure(cost['embedding_tokens'])} (all projects)"),
        ]
    )
    rows = [
        (_text(event), *(_figure(hook[name]) for name in _OUTCOMES), *map(_figure, hook["latency_ms"].values()))
        for event, hook in result["hooks_by_event"].items()
    ]
    yield ""
    yield _table(("hook", *_OUTCOMES.values(), "ms", "p50≤", "p95≤"), rows) if rows else "No hook was counted."
    for name, heading in (("most_used", "Most used"), ("never_used", "Often injected, never used")):
        if ranked := [(_id(e), _figure(e["injected"]), _figure(e["used"]), _text(e["content"])) for e in result[name]]:
            yield Text(f"\n{heading}", "bold")
            yield _table(("id", "injected", "used", "statement"), ranked)
    yield Text("\nUse is what agents reported. It does not show what a turn would have cost without memory.", "dim")


def _figure(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:,}"
