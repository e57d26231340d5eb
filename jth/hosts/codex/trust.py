"""Codex runs a project's hooks only once the project and each hook are trusted. Both go through Codex itself."""

import json
import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jth import files
from jth.errors import JthError
from jth.hosts import layout
from jth.hosts.codex.install import UNLESS_IT_SUCCEEDED
from jth.profile import Profile
from jth.version import __version__

_TIMEOUT_SECONDS = 30

Call = Callable[[str, dict[str, Any]], Any]


def grant(root: str, profile: Profile) -> None:
    """Trust the project and jth's hooks in it, and no one else's."""
    with _app_server(root) as call:
        _upsert(call, "projects", {root: {"trust_level": "trusted"}})
        # By the exact command: a hook that arrived with a clone may be made to look like jth's.
        hooks = [
            hook
            for hook in _our_hooks(call, root)
            if hook["command"].removeprefix(UNLESS_IT_SUCCEEDED) == layout.hook_command(profile, "codex")
        ]
        if not hooks:
            raise JthError(f"Codex does not see jth's hooks in {root}. Check that its hooks are not turned off.")
        _upsert(call, "hooks.state", {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks})


def trusted_events(root: str) -> set[str] | None:
    """The events whose hook Codex will run, in lower case; None if Codex cannot be asked."""
    config = files.read(str(_home() / "config.toml")) or b""
    if b"trusted_hash" not in config:
        return set()
    try:
        with _app_server(root) as call:
            hooks = _our_hooks(call, root)
    except JthError:
        return None
    return {
        hook["eventName"].lower() for hook in hooks if hook["trustStatus"] == "trusted" and hook.get("enabled", True)
    }


def _home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def _our_hooks(call: Call, root: str) -> list[dict[str, Any]]:
    ours = os.path.join(root, ".codex", "hooks.json")
    listed = call("hooks/list", {"cwds": [root]})["data"][0]["hooks"]
    return [
        hook for hook in listed if hook["key"].startswith(f"{ours}:") and layout.is_our_command(hook.get("command"))
    ]


def _upsert(call: Call, key: str, value: dict[str, Any]) -> None:
    call("config/batchWrite", {"edits": [{"keyPath": key, "value": value, "mergeStrategy": "upsert"}]})


@contextmanager
def _app_server(root: str) -> Iterator[Call]:
    codex = shutil.which("codex")
    if codex is None:
        raise JthError("There is no `codex` on PATH.")
    files.private_dir(str(_home().absolute()))
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([codex, "app-server"], cwd=root, encoding="utf-8", **pipes)
    requests, replies = process.stdin, process.stdout
    assert requests is not None
    assert replies is not None

    def send(message: dict[str, Any]) -> None:
        with suppress(BrokenPipeError):  # its silence is reported below
            print(json.dumps(message), file=requests, flush=True)

    def call(method: str, parameters: dict[str, Any]) -> Any:
        send({"id": method, "method": method, "params": parameters})
        for line in replies:
            reply = json.loads(line) if line.startswith("{") else {}
            if reply.get("id") == method:
                if "error" in reply:
                    raise JthError(f"Codex refused {method}: {reply['error'].get('message')}")
                return reply["result"]
        raise JthError(f"`codex app-server` did not answer {method}. Check that `codex` starts, and is up to date.")

    watchdog = threading.Timer(_TIMEOUT_SECONDS, process.terminate)
    watchdog.start()
    try:
        call("initialize", {"clientInfo": {"name": "jth", "version": __version__}})
        send({"method": "initialized"})
        yield call
    finally:
        watchdog.cancel()
        process.terminate()
        process.communicate()
