"""Results as people see them on a terminal. Stored text is only ever put in as plain `Text`."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rich import box, filesize
from rich.console import Console, Group, RenderableType
from rich.json import JSON
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from jth.text import counted, printable

Result = dict[str, Any]
View = Iterator[RenderableType]

_COLOURS = {
    **dict.fromkeys(("ok", "complete", "verified", "passed"), "green"),
    **dict.fromkeys(("warning", "candidate", "conflicted", "partial", "queued", "scheduled"), "yellow"),
    **dict.fromkeys(("error", "failed", "rejected", "deadend", "violated"), "red"),
    **dict.fromkeys(("superseded", "expired", "archived", "pending"), "dim"),
}
_SPEAKERS = {"user": "The person", "assistant": "The assistant", "tool": "A tool", "document": "A document"}
# From the side of the later entry, and from that of the earlier one.
_RELATIONS = {
    "correction": ("corrects", "corrected by"),
    "supplement": ("supplements", "supplemented by"),
    "conflict": ("conflicts with", "conflicts with"),
}
_EXCERPT_MARGIN = 300


def show(view: str, result: Result) -> None:
    console = Console(highlight=False)
    for part in globals()[view](result):
        console.print(part)
    for warning in result.get("warnings", ()):
        Console(stderr=True).print(_text(warning, "yellow"))


def fields(result: Result) -> View:
    shown = {
        name: value for name, value in result.items() if name not in ("warnings", "sql") and value not in (None, [])
    }
    yield _grid((name.replace("_", " "), _value(value)) for name, value in shown.items()) if shown else "Nothing to do."
    if "sql" in result:
        yield _text(result["sql"])


def entries(result: Result) -> View:
    yield _entry_table(result["results"]) if result["results"] else "No entries."
    if result.get("more"):
        yield Text("There are more: see --limit and --offset.", "dim")


def hits(result: Result) -> View:
    yield _entry_table(result["results"]) if result["results"] else "Nothing relevant was found."


def decision(result: Result) -> View:
    yield _entry_table(result["results"]) if result["results"] else "There was nothing to do."


def card(entry: Result) -> View:
    owners = ", ".join(entry["project_ids"] + entry["business_ids"])
    facts = [("scope", f"{entry['scope']} {owners}"), ("status", _tags(entry, " · ")), ("basis", entry["basis"])]
    facts += [("held because", entry["held_reason"])] * bool(entry["held_reason"])
    facts += [("check", " ".join(map(str, check.values()))) for check in entry["checks"]]
    facts += [("stale", entry["stale_reason"])] * entry["stale"]
    times = {
        "said": "source_occurred_at",
        "recorded": "received_at",
        "valid from": "valid_from",
        "valid until": "valid_until",
    }
    facts += [(label, _time(entry[name])) for label, name in times.items() if entry[name]]
    parts: list[RenderableType] = [_text(entry["content"] or "(erased)", "bold"), "", _grid(facts)]
    for source in entry.get("sources", ()):
        parts += [
            "",
            Text(
                f"{_SPEAKERS[source['role']]},"
                f" {_time(source['occurred_at']) or printable(source['location'] or 'undated')}",
                "dim",
            ),
            Padding(_quoted(source), (0, 2)),
        ]
    history = [(each["recorded_at"], _relation(each, entry["id"])) for each in entry.get("relations", ())]
    for each in entry.get("actions", ()):
        reason = f": {each['reason']}" if each["reason"] else ""
        history.append((each["recorded_at"], f"{each['action']} by the {each['origin']}{reason}"))
    for each in entry.get("verifications", ()):
        history.append(
            (each["checked_at"], f"check {each['outcome']} at {(each['commit'] or 'no commit')[:9]} {each['detail']}")
        )
    if history:
        parts += ["", _grid((_time(time), what) for time, what in sorted(history))]
    yield Panel(Group(*parts), title=entry["id"], title_align="left", border_style="dim")


def stored(result: Result) -> View:
    outcomes = result["entries"]
    if len(outcomes) > 10:
        new = sum(outcome["created"] for outcome in outcomes)
        yield f"Stored {counted(new, 'new entry')}; {len(outcomes) - new:,} were known."
    for outcome in outcomes if len(outcomes) <= 10 else [each for each in outcomes if each["reason"]][:10]:
        verb = "Held" if outcome["reason"] else "Stored" if outcome["created"] else "Already known as"
        yield Text.assemble(
            f"{verb} ", (outcome["id"][:8], "cyan"), _text(f": {outcome['reason']}." if outcome["reason"] else ".")
        )
    if result.get("suspected"):
        yield from conflicts({"declared": [], "suspected": result["suspected"][:10]})
    if result.get("diagnostic"):
        yield _text(result["diagnostic"], "yellow")
    elif not outcomes:
        yield "There was nothing to store."


def submission(result: Result) -> View:
    yield from fields(
        {name: result[name] for name in ("submission_id", "kind", "session_id", "diagnostic", "block")}
        | {"job": result["job"]["status"]}
    )
    yield from entries(result)


def conflicts(result: Result) -> View:
    for pair in result["declared"] + result["suspected"]:
        yield _text(f"Suspected: {pair['reason']}" if pair["reason"] else "Declared", "yellow")
        yield _entry_table(pair["entries"])
    if result["declared"] or result["suspected"]:
        yield 'Settle one with `jth memo forget ID --reason "…"`, or `jth memo conflicts --dismiss ID ID` if both hold.'
    else:
        yield "No conflicts."


def notes(result: Result) -> View:
    rows = [
        (what, _text(each["source"]), _text(each["content"]))
        for what, key in (("new", "results"), ("changed", "changed"), ("vanished", "vanished"))
        for each in result[key][:50]
    ]
    rows += [("skipped", _text(each["path"]), _text(each["reason"], "yellow")) for each in result["skipped"]]
    if rows:
        yield _table(("", "source", "statement"), rows)
    yield f"{counted(len(result['files']), 'file')}: {len(result['results']):,} new, {result['known']:,} known."
    if batch := result["submission_id"]:
        yield f"They are candidates. `jth memo review approve --submission {batch[:8]}` accepts them all."
    elif result["results"]:
        yield "Nothing was written. Add --apply to store them as candidates."


def verdicts(result: Result) -> View:
    notable = [
        each for each in result["results"] if each["outcome"] in ("violated", "broken") or len(result["results"]) == 1
    ]
    if notable:
        yield _table(
            ("id", "outcome", "statement"),
            [(_id(each), _tag(each["outcome"]), _with_note(each["content"], each["detail"])) for each in notable],
        )
    yield ", ".join(f"{number:,} {outcome}" for outcome, number in result["counts"].items())


def proposals(result: Result) -> View:
    rows = [(_id(each), each["action"], _with_note(each["content"], each["reason"])) for each in result["results"]]
    yield _table(("id", "proposal", "statement"), rows) if rows else "There is nothing to tidy."


def digest(result: Result) -> View:
    for day in result["days"]:
        yield Text.assemble(
            (day["date"], "bold"), "  ", ", ".join(f"{n:,} {what}" for what, n in day["counts"].items() if n)
        )
        yield Padding(
            _grid((f"{what} {each['id'][:8]}", each["content"]) for what in day["counts"] for each in day[what]),
            (0, 0, 1, 2),
        )
    if not result["days"]:
        yield "Nothing happened in that time."


def usage(result: Result) -> View:
    rows = [
        (_id(use), str(use["uses"]), _time(use["last_used_at"]), _text(use["content"])) for use in result["results"]
    ]
    yield _table(("id", "uses", "last used", "statement"), rows) if rows else "No use has been reported yet."


def payoff(result: Result) -> View:
    from jth.cli.report_view import parts

    yield from parts(result)


def injection(result: Result) -> View:
    yield _text(result["context"] or "Nothing to inject.")
    yield _grid((entry_id[:8], why) for entry_id, why in result.get("explain", {}).items())


def document(result: Result) -> View:
    yield JSON(printable(json.dumps(result, ensure_ascii=False)))


def checkpoint(result: Result) -> View:
    if not (saved := result["checkpoint"]):
        yield "There is no open checkpoint on this worktree and branch."
        return
    where = (
        f"{_time(saved['recorded_at'])} on {saved['branch'] or 'no branch'} at {(saved['commit'] or 'no commit')[:9]}"
    )
    shown = {name: saved[name] for name in ("goal", "done", "next", "decisions", "verified")}
    moved = {name: value for name, value in result.items() if name != "checkpoint"}
    yield from fields(shown | {"closed" if saved["closed"] else "saved": where} | moved)


def status(result: Result) -> View:
    yield ", ".join(
        f"{number:,} {name}" for name, number in (result["counts"] | {"spooled": result["spooled"]}).items()
    )
    rows = [
        (
            _id(job),
            _tag(job["status"]),
            str(job["entries"]),
            _time(job["created_at"]),
            _text(job["error"] or job["diagnostic"] or ""),
        )
        for job in result["jobs"]
    ]
    if rows:
        yield _table(("job", "status", "texts", "queued", "problem"), rows)


def stats(result: Result) -> View:
    counts = [
        (name.replace("_", " "), ", ".join(f"{n:,} {key}" for key, n in result[name].items() if n) or "none")
        for name in ("scope", "state", "claim_status")
    ]
    yield _grid([("entries", f"{result['entries']:,}"), *counts, ("archived", f"{result['archived']['archived']:,}")])
    yield _table(("table", "on disk"), [(name, filesize.decimal(size)) for name, size in result["table_bytes"].items()])


def projects(result: Result) -> View:
    rows = [
        (
            _text(each["id"]),
            f"{each['entries']:,}",
            _value(each["business_ids"]),
            _value(each["folders"] + each["remotes"]),
        )
        for each in result["results"]
    ]
    yield (
        _table(("project", "entries", "businesses", "where"), rows)
        if rows
        else "No projects yet. Run `jth init` in one."
    )


def report(result: Result) -> View:
    rows = [
        (
            _tag(check["status"]),
            check["name"],
            Text.assemble(_text(check["detail"]), _text(f"\n→ {check['mend']}" if check["mend"] else "", "cyan")),
        )
        for check in result["checks"]
    ]
    yield _table(("", "check", "finding"), rows)


def host(result: Result) -> View:
    rows = [
        (event, _value(hook["installed"]), _value(hook["trusted"]), _time(hook["last_fired_at"]) or "never")
        for event, hook in result["hooks"].items()
    ]
    yield _table(("hook", "installed", "trusted", "last fired"), rows)
    yield f"Last capture: {_time(result['last_capture_at']) or 'never'}."
    if result["outdated"]:
        yield Text(f"`jth install` would update {', '.join(result['outdated'])}.", "yellow")


def welcome(result: Result) -> View:
    database, embedder = result["database"], result["embedder"]
    where = "embedded" if database["managed"] else f"{database['database']} on {database['host']}"
    hooks = [
        (
            each["host"],
            "hooks, MCP server and skills installed"
            + {True: ", trusted", False: ", not trusted yet", None: ""}[each["trusted"]],
        )
        for each in result["hosts"]
    ]
    yield _grid(
        [
            ("project", f"{result['project']} ({result['root']})"),
            ("database", f"{where}, PostgreSQL {database.get('postgresql')}"),
            ("embedder", embedder["model"] + ("" if embedder["ready"] else " (not ready)")),
            ("settings", result["settings_file"]),
            *hooks,
        ]
    )
    yield from (_text(note, "dim") for note in result["notes"])
    yield _text(f"\n{result['next']}", "bold")


def _entry_table(rows: list[Result]) -> Table:
    def statement(entry: Result) -> Text:
        text = _text(entry["content"])
        text.highlight_words(entry.get("match", {}).get("terms") or ["\0"], "bold underline", case_sensitive=False)
        if entry["claim_status"] == "candidate" and entry["held_reason"]:
            text.append(_text(f"\nheld: {entry['held_reason']}", "yellow"))
        if entry["stale"]:
            text.append(_text(f"\nstale: {entry['stale_reason']}", "red"))
        if entry["conflicts_with"]:
            text.append(f"\nconflicts with {', '.join(other[:8] for other in entry['conflicts_with'])}", "yellow")
        return text

    cells = [
        (
            _id(entry),
            _time(entry["source_occurred_at"] or entry["received_at"])[:10],
            _tags(entry, "\n"),
            statement(entry),
        )
        for entry in rows
    ]
    return _table(("id", "date", "status", "statement"), cells)


def _table(headings: tuple[str, ...], rows: list[Any]) -> Table:
    """Only the last column wraps."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, header_style="dim", border_style="dim")
    for heading in headings:
        table.add_column(heading, no_wrap=heading != headings[-1], overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _grid(rows: Any) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows:
        grid.add_row(_text(label), _value(value))
    return grid


def _with_note(content: str, note: str) -> Text:
    return Text.assemble(_text(content), _text(f"\n{note}" if note else "", "yellow"))


def _relation(relation: Result, entry_id: str) -> str:
    is_target = relation["target_id"] == entry_id
    other = relation["entry_id" if is_target else "target_id"]
    return f"{_RELATIONS[relation['kind']][is_target]} {other[:8]}: {relation['content']}"


def _quoted(source: Result) -> Text:
    """The quote, marked, in the part of its message around it."""
    before, quote, after = (
        source["text"].partition(source["quote"]) if source["quote"] in source["text"] else ("", source["quote"], "")
    )
    before = "…" + before[-_EXCERPT_MARGIN:] if len(before) > _EXCERPT_MARGIN else before
    after = after[:_EXCERPT_MARGIN] + "…" if len(after) > _EXCERPT_MARGIN else after
    return Text.assemble(_text(before), _text(quote, "bold underline"), _text(after))


def _tags(entry: Result, separator: str) -> Text:
    tags = [
        entry["claim_status"],
        entry["state"],
        entry["kind"],
        *(flag for flag in ("archived", "pinned") if entry[flag]),
    ]
    return Text(separator).join(_tag(tag) for tag in tags if tag not in ("active", "fact"))


def _tag(word: str) -> Text:
    return Text(word, _COLOURS.get(word, ""))


def _id(row: Result) -> Text:
    return Text(row["id"][:8], "cyan")


def _value(value: Any) -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, bool) or value is None:
        return Text({True: "yes", False: "no", None: "-"}[value])
    if isinstance(value, dict):
        return _text(", ".join(f"{name}: {_value(inner).plain}" for name, inner in value.items() if inner))
    return _text("\n".join(map(str, value)) if isinstance(value, list) else str(value))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _time(time: str | None) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M") if time else ""
