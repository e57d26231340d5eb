"""Every way into a store, as named calls: hooks, commands, MCP tools and panel pages."""

import html
import itertools
import json
import re
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx

from jth.memo.browsing import STATES, STATUSES

from benchmark.processes import Process, command, declared_item, event, stop_event, transcript
from benchmark.systems import Jth
from scratch import JTH

# Each prepares a call, which may use the store. The call returns its milliseconds.
Calls = dict[str, Callable[[], Callable[[], float]]]
_POLICY = {"request": {"intent": "design"}}


def hooks(store: Jth, ask: Callable[[], str]) -> Calls:
    folder, path = store.folder, transcript(0)
    failure = {"tool_name": "Bash", "tool_input": {"command": "make deploy"}, "error": "permission denied"}
    return _as_calls(
        store,
        {
            "SessionStart hook": lambda: event(folder, "SessionStart", source="startup"),
            "prompt hook": lambda: event(folder, "UserPromptSubmit", prompt=ask()),
            "failed-tool hook": lambda: event(folder, "PostToolUseFailure", **failure),
            "Stop hook": lambda: stop_event(folder, path),
        },
    )


def commands(store: Jth, ids: list[str], ask: Callable[[], str]) -> Calls:
    def fresh(*options: str) -> str:
        return store.run("memo", "remember", f"Note {uuid.uuid4()} is kept.", *options)["entries"][0]["id"]

    def done(*arguments: str) -> str:
        store.run("memo", arguments[0], entry_id := fresh(), *arguments[1:])
        return entry_id

    def notes() -> str:
        (path := Path.home() / "notes.md").write_text(f"- Note {uuid.uuid4()} is imported.\n")
        return str(path)

    def record() -> Process:
        declaration = json.dumps({"items": [declared_item()]})
        return command("memo", "record", "-", "--source-session", str(uuid.uuid4()), stdin=declaration)

    plain = (
        "memo list; memo review list; memo archives; memo conflicts; memo tidy; memo digest; memo usage; memo stats;"
        " memo status; memo verify; memo work; memo retry --all; memo reindex; memo backfill; report; doctor;"
        " project list; db status; flow status; flow context; flow resume; install; init --yes --host codex;"
        " memo init; db start; db member list; monitor status; memo codex status; unpause"
    )
    reason, entry = ("--reason", "measuring"), itertools.cycle(ids).__next__
    cases: dict[str, Callable[[], Process]] = {
        "memo recall": lambda: command("memo", "recall", "--", ask()),
        "memo search": lambda: command("memo", "search", "--", ask()),
        "inject": lambda: command("inject", "--", ask()),
        "memo read": lambda: command("memo", "read", entry()[:8]),
        "memo remember": lambda: command("memo", "remember", f"Note {uuid.uuid4()} is new."),
        "memo remember --corrects": lambda: command("memo", "remember", f"Now {uuid.uuid4()}.", "--corrects", fresh()),
        "memo record": record,
        "memo revert": lambda: command("memo", "revert", fresh("--corrects", fresh())),
        "memo review approve": lambda: command("memo", "review", "approve", fresh(), *reason, "--evidence", "a test"),
        "memo review reject": lambda: command("memo", "review", "reject", fresh(), *reason),
        "memo archive": lambda: command("memo", "archive", fresh(), *reason),
        "memo restore": lambda: command("memo", "restore", done("archive", *reason), *reason),
        "memo forget": lambda: command("memo", "forget", fresh(), *reason),
        "memo erase": lambda: command("memo", "erase", fresh(), "--yes"),
        "memo pin": lambda: command("memo", "pin", fresh()),
        "memo unpin": lambda: command("memo", "unpin", done("pin")),
        "memo mute": lambda: command("memo", "mute", entry()),
        "memo import, a note": lambda: command("memo", "import", notes(), "--apply"),
        "flow policy": lambda: command("flow", "policy", "-", stdin=json.dumps(_POLICY)),
        "flow checkpoint": lambda: command("flow", "checkpoint", "--goal", f"Goal {uuid.uuid4()}"),
    }
    cases |= {line: lambda line=line: command(*line.split()) for line in plain.split("; ")}
    return _as_calls(store, {f"`{name}`": make for name, make in cases.items()})


def whole_store_commands(store: Jth) -> Calls:
    """Their job is to read or write everything. In order, since some read what the one before wrote."""
    file = Path.home() / "written.jsonl"

    def writing(*arguments: str) -> Process:
        file.unlink(missing_ok=True)
        return command(*arguments, str(file))

    return _as_calls(
        store,
        {
            "`memo export`": lambda: writing("memo", "export", "--output"),
            "`memo import` of that export": lambda: command("memo", "import", str(file), "--apply"),
            "`memo doctor`": lambda: command("memo", "doctor"),
            "`memo reindex --rebuild`": lambda: command("memo", "reindex", "--rebuild"),
            "`db backup`": lambda: writing("db", "backup"),
            "`db restore --force`": lambda: command("db", "restore", str(file), "--force"),
            "`project rename`": lambda: command("project", "rename", "bench", f"renamed-{store.name}"),
        },
    )


@contextmanager
def mcp_tools(store: Jth, ids: list[str], ask: Callable[[], str]) -> Iterator[Calls]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([JTH, "mcp"], cwd=store.folder, text=True, **pipes) as server:
        numbers = itertools.count()

        def request(method: str, **parameters: object) -> float:
            start = time.perf_counter()
            message = {"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": parameters}
            print(json.dumps(message), file=server.stdin, flush=True)
            answer = json.loads(server.stdout.readline())
            if "error" in answer or answer["result"].get("isError"):
                raise RuntimeError(f"{parameters}: {answer}")
            return (time.perf_counter() - start) * 1000

        request(
            "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "codex", "version": "0"}
        )
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=server.stdin, flush=True)
        arguments: dict[str, Callable[[], dict]] = {
            "recall": lambda: {"query": ask()},
            "search": lambda: {"query": ask()},
            "read": lambda: {"id": ids[0]},
            "remember": lambda: {"items": [declared_item()]},
            "policy": lambda: _POLICY,
            "checkpoint": lambda: {"goal": f"Goal {uuid.uuid4()}"},
        }
        yield {
            f"MCP `{name}`": lambda name=name, make=make: partial(request, "tools/call", name=name, arguments=make())
            for name, make in arguments.items()
        }


@contextmanager
def panel_pages(store: Jth, ask: Callable[[], str]) -> Iterator[Calls]:
    with subprocess.Popen([JTH, "panel", "--no-open"], stdout=subprocess.PIPE, text=True, cwd=store.folder) as process:
        try:
            address = httpx.URL(process.stdout.readline().strip())
            with httpx.Client(base_url=address.copy_with(query=None), trust_env=False, timeout=600) as client:
                yield _pages(client, address.params["token"], ask)
        finally:
            process.terminate()


def _pages(client: httpx.Client, token: str, ask: Callable[[], str]) -> Calls:
    def get(path: str, **query: object) -> float:
        start = time.perf_counter()
        client.get(path, params={"token": token, **query}).raise_for_status()
        return (time.perf_counter() - start) * 1000

    corrected = client.get("/memories", params={"token": token, "state": "superseded"}).text
    entry = html.unescape(re.findall(r'href="(/entries/[^"?]+)', corrected)[0])
    filters = [{"before": 100}, {"as_of": time.strftime("%Y-%m-%d")}]
    filters += [{"state": each} for each in STATES[1:]] + [{"status": each} for each in STATUSES[1:]]
    pages = {
        "overview": lambda: get("/"),
        "memories": lambda: get("/memories"),
        "memories, the slowest filter": lambda: max(get("/memories", **each) for each in filters),
        "search": lambda: get("/memories", q=ask()),
        "an entry": lambda: get(entry),
        **{name: lambda name=name: get(f"/{name}") for name in ("review", "conflicts", "tidy")},
    }
    return {f"panel, {name}": lambda call=call: call for name, call in pages.items()}


def _as_calls(store: Jth, cases: dict[str, Callable[[], Process]]) -> Calls:
    def milliseconds(process: Process) -> float:
        return process.run(store.folder)[0]

    return {name: lambda make=make: partial(milliseconds, make()) for name, make in cases.items()}
