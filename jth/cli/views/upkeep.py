"""The state of memory and of work on a terminal: checks, the queue, counts and checkpoints."""

from rich import filesize
from rich.padding import Padding
from rich.text import Text

from jth.cli.views.parts import Result, View, fields, grid, local_time, plain, short_id, table, tag, with_note


def verdicts(result: Result) -> View:
    notable = [
        each for each in result["results"] if each["outcome"] in ("violated", "broken") or len(result["results"]) == 1
    ]
    if notable:
        yield table(
            ("id", "outcome", "statement"),
            [(short_id(each), tag(each["outcome"]), with_note(each["content"], each["detail"])) for each in notable],
        )
    yield ", ".join(f"{number:,} {outcome}" for outcome, number in result["counts"].items())


def proposals(result: Result) -> View:
    rows = [(short_id(each), each["action"], with_note(each["content"], each["reason"])) for each in result["results"]]
    yield table(("id", "proposal", "statement"), rows) if rows else "There is nothing to tidy."


def digest(result: Result) -> View:
    for day in result["days"]:
        yield Text.assemble(
            (day["date"], "bold"), "  ", ", ".join(f"{n:,} {what}" for what, n in day["counts"].items() if n)
        )
        yield Padding(
            grid((f"{what} {each['id'][:8]}", each["content"]) for what in day["counts"] for each in day[what]),
            (0, 0, 1, 2),
        )
    if not result["days"]:
        yield "Nothing happened in that time."


def usage(result: Result) -> View:
    rows = [
        (short_id(use), str(use["uses"]), local_time(use["last_used_at"]), plain(use["content"]))
        for use in result["results"]
    ]
    yield table(("id", "uses", "last used", "statement"), rows) if rows else "No use has been reported yet."


def status(result: Result) -> View:
    yield ", ".join(
        f"{number:,} {name}" for name, number in (result["counts"] | {"spooled": result["spooled"]}).items()
    )
    rows = [
        (
            short_id(job),
            tag(job["status"]),
            str(job["entries"]),
            local_time(job["created_at"]),
            plain(job["error"] or job["diagnostic"] or ""),
        )
        for job in result["jobs"]
    ]
    if rows:
        yield table(("job", "status", "texts", "queued", "problem"), rows)


def stats(result: Result) -> View:
    counts = [
        (name.replace("_", " "), ", ".join(f"{n:,} {key}" for key, n in result[name].items() if n) or "none")
        for name in ("scope", "state", "claim_status")
    ]
    yield grid([("entries", f"{result['entries']:,}"), *counts, ("archived", f"{result['archived']['archived']:,}")])
    yield table(("table", "on disk"), [(name, filesize.decimal(size)) for name, size in result["table_bytes"].items()])


def checkpoint(result: Result) -> View:
    if not (saved := result["checkpoint"]):
        yield "There is no open checkpoint on this worktree and branch."
        return
    branch, commit = saved["branch"] or "no branch", saved["commit"] or "no commit"
    where = f"{local_time(saved['recorded_at'])} on {branch} at {commit[:9]}"
    shown = {name: saved[name] for name in ("goal", "done", "next", "decisions", "verified")}
    moved = {name: value for name, value in result.items() if name != "checkpoint"}
    yield from fields(shown | {"closed" if saved["closed"] else "saved": where} | moved)
