"""The resident process: it keeps connections and the model warm, and calls the library for thin clients."""

import json
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import msgspec

from jth import files, logs
from jth.errors import JthError
from jth.hosts import briefing, watch
from jth.hosts.briefing import Telling
from jth.memo import sessions
from jth.memo.access import Caller
from jth.memo.sessions import Session
from jth.memory import Memory
from jth.memory.base import Backend
from jth.memory.reporting import store_counts
from jth.resident import client, housekeeping
from jth.settings import Settings

IDLE_SECONDS = 15 * 60
QUIET_SECONDS = 60
_TICK_SECONDS = 2
_SWEEP_SECONDS = 10 * 60
_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.5, 15.0
# How long a request waits for the last turn's declaration, so that it can see it.
_INTAKE_WAIT_SECONDS = 0.5

log = logging.getLogger(__name__)


class _Chore:
    """Runs a step on its own thread: at the start, when woken, when the step asks, and after a failure."""

    def __init__(self, step: Callable[[], float | None]) -> None:
        self._step = step
        self._woken = threading.Event()
        self._lock = threading.Lock()
        self.resting = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def wake(self) -> None:
        with self._lock:
            self.resting.clear()
            self._woken.set()

    def _run(self) -> NoReturn:
        backoff, last_failure = _FIRST_BACKOFF_SECONDS, ""
        while True:
            self.resting.clear()
            self._woken.clear()
            try:
                pause = self._step()
                backoff, last_failure = _FIRST_BACKOFF_SECONDS, ""
            except Exception as error:
                if str(error) != last_failure:
                    log.error("%s", last_failure := str(error), exc_info=not isinstance(error, JthError))
                pause = max(backoff, getattr(error, "retry_after", 0))
                backoff = min(backoff * 2, _MAX_BACKOFF_SECONDS)
            with self._lock:
                if not self._woken.is_set():
                    self.resting.set()
            self._woken.wait(pause)


class Resident:
    def __init__(self, settings: Settings, listener: socket.socket, path: str) -> None:
        self._profile = settings.profile
        self._listener = listener
        self._path = path
        self._inode = os.stat(path).st_ino
        self._log_path = logs.start(settings.profile)
        self._requests: set[threading.Thread] = set()
        self._last_request = time.monotonic()
        # Hand the interpreter over quickly, or each of a hook's queries would wait behind background work.
        sys.setswitchinterval(0.0005)
        self._backend = Backend(settings, lambda: self._embedding.wake())
        self._embedding = _Chore(self._embed)
        self._exporting = _Chore(self._export)
        self._intake = _Chore(self._take_in)
        self._unrefreshed: dict[str, Caller] = {}
        self._tidying = _Chore(self._refresh_proposals)
        self._sweeping = _Chore(self._sweep)

    def run(self) -> NoReturn:
        threading.Thread(target=self._accept, daemon=True).start()
        while self._is_wanted():
            time.sleep(_TICK_SECONDS)
            if self._unrefreshed and time.monotonic() - self._last_request > QUIET_SECONDS:
                self._tidying.wake()
        self._withdraw()
        time.sleep(0.1)  # for a caller that connected just before
        while self._requests:
            time.sleep(0.1)
        os._exit(0)

    def _is_wanted(self) -> bool:
        """False once it has been idle for long, or no caller would find it any more."""
        is_busy = self._requests or not (self._intake.resting.is_set() and self._embedding.resting.is_set())
        is_recent = time.monotonic() - self._last_request < IDLE_SECONDS
        return bool(is_busy or is_recent) and self._is_reachable() and self._has_current_settings()

    def _has_current_settings(self) -> bool:
        try:
            return client.socket_path(self._profile) == self._path
        except OSError:
            return False

    def _is_reachable(self) -> bool:
        try:
            return os.stat(self._path).st_ino == self._inode
        except OSError:
            return False

    def _withdraw(self) -> None:
        if self._is_reachable():
            files.remove(self._path)

    def _take_in(self) -> None:
        if self._backend.drain.run():
            self._embedding.wake()
            self._exporting.wake()

    def _sweep(self) -> float:
        housekeeping.sweep(self._profile)
        return _SWEEP_SECONDS

    def _export(self) -> None:
        if watch.is_on(self._profile):
            from jth.monitor import export

            export.run(self._profile)

    def _embed(self) -> float | None:
        if not self._has_current_settings():  # the person may have just turned away from this provider
            return None
        seconds = self._backend.worker.run_due()
        if outage := self._backend.worker.outage:
            raise outage
        return None if seconds is None else max(seconds, 0.2)

    def _accept(self) -> NoReturn:
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:  # out of descriptors, for now
                time.sleep(0.1)
                continue
            thread = threading.Thread(target=self._serve, args=[connection], daemon=True)
            self._requests.add(thread)
            thread.start()

    def _serve(self, connection: socket.socket) -> None:
        try:
            with connection, connection.makefile("rb") as stream, suppress(ConnectionError):
                try:
                    request = json.loads(stream.read())
                except ValueError:  # only a look at whether it is alive, or a caller that died halfway
                    return
                connection.sendall(self._reply(request))
        finally:
            self._requests.discard(threading.current_thread())

    def _reply(self, request: dict[str, Any]) -> bytes:
        try:
            return msgspec.json.encode({"result": self._dispatch(**request)})
        except JthError as error:
            return json.dumps({"error": str(error), "kind": type(error).__name__}).encode()
        except Exception as error:
            log.exception("A request failed")
            return json.dumps({"error": logs.unexpected(error, self._log_path), "kind": "JthError"}).encode()
        finally:
            self._last_request = time.monotonic()

    def _dispatch(self, method: str, **request: Any) -> Any:
        if method == "stop":
            self._withdraw()
            os._exit(0)
        if method in ("wake", "start"):
            self._intake.wake()
            self._embedding.wake()
        if method == "wake":
            self._exporting.wake()
            return None
        self._intake.resting.wait(_INTAKE_WAIT_SECONDS)
        if method not in ("start", "prompt", "failure"):
            return getattr(Memory(self._backend, Caller(*request["caller"])), method)(**request["arguments"])
        tellings = self._tell(method, msgspec.convert(request["session"], Session), request)
        if time.time() > request["deadline"]:
            raise JthError("The hook ran out of time.")
        with self._backend.store.database.connection() as connection:
            for telling in tellings:
                telling.record(connection)
        text = "\n".join(telling.text for telling in tellings if telling.text)
        return text, [entry_id for telling in tellings for entry_id in telling.entry_ids]

    def _tell(self, method: str, session: Session, request: dict[str, Any]) -> list[Telling]:
        store = self._backend.store
        if session.place:
            self._unrefreshed[session.place.folder] = Caller(session.project, session.businesses, (), session.place)
        if method == "failure":
            return [briefing.at_failure(store, session, request["command"], request["error"])]
        tellings = []
        if source := request["source"]:
            tellings.append(briefing.at_start(store, session, source, has_flow=request["has_flow"]))
        if method == "prompt":
            with store.database.connection() as connection:
                for telling in tellings:  # so that the cues do not repeat it
                    telling.record(connection)
            taken = sum(len(telling.text.encode()) for telling in tellings)
            tellings.append(
                briefing.at_prompt(
                    store, session, request["prompt"], is_subagent=request["is_subagent"], taken_bytes=taken
                )
            )
        elif store.embedder:
            threading.Thread(target=store.embedder.warm, daemon=True).start()
        return tellings

    def _refresh_proposals(self) -> None:
        """Now that nobody waits: store the hooks' counts, drop old receipts, and run each used checkout's checks."""
        if self._unrefreshed:
            store_counts(self._backend.store)
            with self._backend.store.database.connection() as connection:
                sessions.expire_receipts(connection)
        while self._unrefreshed:
            Memory(self._backend, self._unrefreshed.popitem()[1]).tidy()
