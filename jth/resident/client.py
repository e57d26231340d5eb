"""Calling the resident process: one JSON request and one JSON reply on a Unix socket."""

import _socket  # `socket` itself takes longer to import than a whole call takes
import json
import os
import sys

from jth import errors, files
from jth.bindings import Binding
from jth.hosts import SESSION_VARIABLES
from jth.profile import Profile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SOCKET_SUFFIX = ".sock"
_SANDBOXED = (
    "A sandbox keeps this command from reaching jth. Call jth's MCP tools instead (recall, search, read, remember), "
    "or run `jth memo recall`, `search` or `read` on its own, with no pipe, redirection or variable."
)


def socket_folder(profile: Profile) -> str:
    return files.socket_dir(profile.path("run"))


def socket_path(profile: Profile) -> str:
    return os.path.join(socket_folder(profile), profile.fingerprint() + SOCKET_SUFFIX)


def caller(binding: Binding | None) -> "list[Any]":
    """The fields of a `Caller` for this process."""
    sessions = [os.environ[name] for name in SESSION_VARIABLES if os.environ.get(name)]
    return (
        [binding.project, binding.businesses, sessions, place(binding)]
        if binding and binding.has_memory
        else [None, [], sessions, None]
    )


def place(binding: Binding) -> list[str]:
    return [binding.folder, os.environ.get("PATH", "")]


def call(profile: Profile, request: "dict[str, Any]") -> "Any":
    """Send a request, starting the process if need be, and return its result or raise its error."""
    connection = _connect_or_start(profile)
    try:
        reply = exchange(connection, request)
    except ConnectionError:
        reply = b""
    finally:
        connection.close()
    try:
        answer = json.loads(reply)
    except ValueError:
        raise errors.JthError("jth's resident process stopped before it answered. Run the command again.") from None
    if "error" in answer:
        raise getattr(errors, answer["kind"])(answer["error"])
    return answer["result"]


def wake(profile: Profile) -> None:
    """Say that there is work, without waiting for it."""
    connection = _connect_or_start(profile)
    try:
        connection.sendall(b'{"method":"wake"}')
    except ConnectionError:
        pass  # it is on its way out, and the next one starts by looking for work
    finally:
        connection.close()


def exchange(connection: _socket.socket, request: "dict[str, Any]") -> bytes:
    connection.sendall(json.dumps(request).encode())
    connection.shutdown(_socket.SHUT_WR)
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def connect(path: str) -> _socket.socket | None:
    """A connection to that socket, or None if no process listens on it."""
    connection = None
    try:
        files.require_private(os.path.dirname(path), os.geteuid())
        connection = _socket.socket(_socket.AF_UNIX)
        connection.connect(path)
    except OSError as error:
        if connection:
            connection.close()
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return None
        raise errors.JthError(
            _SANDBOXED if isinstance(error, PermissionError) else f"Cannot use {path}: {error}."
        ) from None
    return connection


def _connect_or_start(profile: Profile) -> _socket.socket:
    path = socket_path(profile)
    if connection := connect(path):
        return connection
    if os.environ.get("CODEX_SANDBOX_NETWORK_DISABLED"):
        raise errors.JthError(_SANDBOXED)
    import subprocess

    # It returns once the socket listens. Settings go by the environment, where `ps` does not show them.
    environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, **profile.overrides, "JTH_DATA_DIR": profile.data_dir}
    launch = subprocess.run(
        [sys.executable, "-P", "-m", "jth.resident", profile.settings_file],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
    )
    if connection := connect(socket_path(profile)):
        return connection
    reason = launch.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise errors.JthError(reason or "jth's resident process did not start. See `jth doctor`.")
