"""Entries on a terminal: lists, one in full, and what became of new ones."""

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from jth.cli.views.parts import Result, View, fields, grid, local_time, plain, short_id, table, tag
from jth.text import counted, printable

_SPEAKERS = {"user": "The person", "assistant": "The assistant", "tool": "A tool", "document": "A document"}
# From the side of the later entry, and from that of the earlier one.
_RELATIONS = {
    "correction": ("corrects", "corrected by"),
    "supplement": ("supplements", "supplemented by"),
    "conflict": ("conflicts with", "conflicts with"),
}
_EXCERPT_MARGIN = 300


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
    facts += [(label, local_time(entry[name])) for label, name in times.items() if entry[name]]
    parts: list[RenderableType] = [plain(entry["content"] or "(erased)", "bold"), "", grid(facts)]
    for source in entry.get("sources", ()):
        parts += [
            "",
            Text(
                f"{_speaker(source)},"
                f" {local_time(source['occurred_at']) or printable(source['location'] or 'undated')}",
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
        parts += ["", grid((local_time(time), what) for time, what in sorted(history))]
    yield Panel(Group(*parts), title=entry["id"], title_align="left", border_style="dim")


def stored(result: Result) -> View:
    outcomes = result["entries"]
    if len(outcomes) > 10:
        new = sum(outcome["created"] for outcome in outcomes)
        yield f"Stored {counted(new, 'new entry')}; {len(outcomes) - new:,} were known."
    for outcome in outcomes if len(outcomes) <= 10 else [each for each in outcomes if each["reason"]][:10]:
        verb = "Held" if outcome["reason"] else "Stored" if outcome["created"] else "Already known as"
        yield Text.assemble(
            f"{verb} ", (outcome["id"][:8], "cyan"), plain(f": {outcome['reason']}." if outcome["reason"] else ".")
        )
    if result.get("suspected"):
        yield from conflicts({"declared": [], "suspected": result["suspected"][:10]})
    if result.get("diagnostic"):
        yield plain(result["diagnostic"], "yellow")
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
        yield plain(f"Suspected: {pair['reason']}" if pair["reason"] else "Declared", "yellow")
        yield _entry_table(pair["entries"])
    if result["declared"] or result["suspected"]:
        yield 'Settle one with `jth memo forget ID --reason "…"`, or `jth memo conflicts --dismiss ID ID` if both hold.'
    else:
        yield "No conflicts."


def notes(result: Result) -> View:
    rows = [
        (what, plain(each["source"]), plain(each["content"]))
        for what, key in (("new", "results"), ("changed", "changed"), ("vanished", "vanished"))
        for each in result[key][:50]
    ]
    rows += [("skipped", plain(each["path"]), plain(each["reason"], "yellow")) for each in result["skipped"]]
    if rows:
        yield table(("", "source", "statement"), rows)
    yield f"{counted(len(result['files']), 'file')}: {len(result['results']):,} new, {result['known']:,} known."
    if batch := result["submission_id"]:
        yield f"They are candidates. `jth memo review approve --submission {batch[:8]}` accepts them all."
    elif result["results"]:
        yield "Nothing was written. Add --apply to store them as candidates."


def injection(result: Result) -> View:
    yield plain(result["context"] or "Nothing to inject.")
    yield grid((entry_id[:8], why) for entry_id, why in result.get("explain", {}).items())


def _entry_table(rows: list[Result]) -> Table:
    def statement(entry: Result) -> Text:
        text = plain(entry["content"])
        text.highlight_words(entry.get("match", {}).get("terms") or ["\0"], "bold underline", case_sensitive=False)
        if entry["claim_status"] == "candidate" and entry["held_reason"]:
            text.append(plain(f"\nheld: {entry['held_reason']}", "yellow"))
        if entry["stale"]:
            text.append(plain(f"\nstale: {entry['stale_reason']}", "red"))
        if entry["conflicts_with"]:
            text.append(f"\nconflicts with {', '.join(other[:8] for other in entry['conflicts_with'])}", "yellow")
        return text

    cells = [
        (
            short_id(entry),
            local_time(entry["source_occurred_at"] or entry["received_at"])[:10],
            _tags(entry, "\n"),
            statement(entry),
        )
        for entry in rows
    ]
    return table(("id", "date", "status", "statement"), cells)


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
    return Text.assemble(plain(before), plain(quote, "bold underline"), plain(after))


def _tags(entry: Result, separator: str) -> Text:
    tags = [
        entry["claim_status"],
        entry["state"],
        entry["kind"],
        *(flag for flag in ("archived", "pinned") if entry[flag]),
    ]
    return Text(separator).join(tag(word) for word in tags if word not in ("active", "fact"))


def _speaker(source: Result) -> str:
    return (
        printable(source["teammate"]) if source["teammate"] and source["role"] == "user" else _SPEAKERS[source["role"]]
    )
