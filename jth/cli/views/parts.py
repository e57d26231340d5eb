"""What every view is made of. Stored text is only ever put in through `plain`."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.json import JSON
from rich.table import Table
from rich.text import Text

from jth.text import printable

Result = dict[str, Any]
View = Iterator[RenderableType]
_COLOURS = {
    **dict.fromkeys(("ok", "complete", "verified", "passed"), "green"),
    **dict.fromkeys(("warning", "candidate", "conflicted", "partial", "queued", "scheduled"), "yellow"),
    **dict.fromkeys(("error", "failed", "rejected", "deadend", "violated"), "red"),
    **dict.fromkeys(("superseded", "expired", "archived", "pending"), "dim"),
}


def fields(result: Result) -> View:
    shown = {
        name: value for name, value in result.items() if name not in ("warnings", "sql") and value not in (None, [])
    }
    yield grid((name.replace("_", " "), cell(value)) for name, value in shown.items()) if shown else "Nothing to do."
    if "sql" in result:
        yield plain(result["sql"])


def document(result: Result) -> View:
    yield JSON(printable(json.dumps(result, ensure_ascii=False)))


def table(headings: tuple[str, ...], rows: list[Any]) -> Table:
    """Only the last column wraps."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, header_style="dim", border_style="dim")
    for heading in headings:
        table.add_column(heading, no_wrap=heading != headings[-1], overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def grid(rows: Any) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows:
        grid.add_row(plain(label), cell(value))
    return grid


def with_note(content: str, note: str) -> Text:
    return Text.assemble(plain(content), plain(f"\n{note}" if note else "", "yellow"))


def tag(word: str) -> Text:
    return Text(word, _COLOURS.get(word, ""))


def short_id(row: Result) -> Text:
    return Text(row["id"][:8], "cyan")


def cell(value: Any) -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, bool) or value is None:
        return Text({True: "yes", False: "no", None: "-"}[value])
    if isinstance(value, dict):
        return plain(", ".join(f"{name}: {cell(inner).plain}" for name, inner in value.items() if inner))
    return plain("\n".join(map(str, value)) if isinstance(value, list) else str(value))


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def local_time(time: str | None) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M") if time else ""
