"""The table of goals, filled in by each part as it measures."""

from benchmark.datasets import print_table

_rows: list[dict[str, str]] = []


def at_least(measure: str, target: float, value: float, form: str, detail: str = "") -> None:
    _add(measure, f"≥ {form.format(target)}", form.format(value), value >= target, detail)


def at_most(measure: str, target: float, value: float, form: str, detail: str = "") -> None:
    _add(measure, f"≤ {form.format(target)}", form.format(value), value <= target, detail)


def report() -> None:
    if _rows:
        print_table(_rows)


def _add(measure: str, target: str, value: str, is_met: bool, detail: str) -> None:
    measured = f"{value} ({detail})" if detail else value
    _rows.append({"measure": measure, "target": target, "measured": measured, "": "met" if is_met else "**missed**"})
