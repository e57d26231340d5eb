"""Taking in what the hooks missed, from the hosts' past transcripts of a project."""

import heapq
import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from jth import bindings
from jth.block import MAX_BYTES, find_declaration
from jth.hosts import NAMES, capture, transcripts
from jth.memo import declare, erasure, evidence, reading
from jth.memo.drafts import Message
from jth.memo.evidence import Origin
from jth.memo.store import Store
from jth.records import Backfill

# Evidence is nearly always close by. Looking here first spares reading a long transcript again for each declaration.
_RECENT_CHARS = 4 << 20
_MESSAGE_OVERHEAD = 200
# Each holds on to the messages that it cites.
_MAX_BACKLOG = 200

Progress = Callable[[int, int], None]


class Past(NamedTuple):
    host: str
    session_id: str
    path: str


class _Missed(NamedTuple):
    body: str
    turn_id: str | None
    # Where its line of the transcript ends.
    position: int
    inquiry: evidence.Inquiry


def find(store: Store, project: str) -> list[Past]:
    """Oldest first, so that later statements come after earlier ones."""

    def is_ours(folder: str) -> bool:
        found = (bindings.find(data_dir, folder) for data_dir in store.settings.profile.record_dirs())
        return any(binding and binding.project == project for binding in found)

    found = [
        Past(host, session_id, path)
        for host in NAMES
        for session_id, folder, path in capture.reader(host).past_sessions()
        if is_ours(folder)
    ]
    return sorted(found, key=lambda past: os.path.getmtime(past.path))


def backfill(store: Store, origin: Origin, pasts: list[Past], *, apply: bool, progress: Progress) -> Backfill:
    """A declaration has the same id here as from the hook, so this can be stopped and run again."""
    outcome = Backfill(apply, len(pasts))
    for done, past in enumerate(pasts):
        progress(done, len(pasts))
        with transcripts.opened(past.path) as file, transcripts.opened(past.path) as again:
            with store.database.connection() as connection:
                backlog = _Backlog(past, again, erasure.erased_spans(connection))
            for missed, recent in _missed(store, past, file, outcome):
                if apply and backlog.add(missed, recent):
                    _store(store, origin, past, backlog.take(), outcome)
            _store(store, origin, past, backlog.take(), outcome)
    progress(len(pasts), len(pasts))
    return outcome


def own_messages(past: Past, file: IO[bytes]) -> Iterator[Message]:
    """Without what a fork inherited, which is its parent's."""
    return capture.reader(past.host).messages(file, past.path, None, None, inherits=False)


class _Tail:
    """The latest messages that fit a budget, each with its place in the transcript."""

    def __init__(self) -> None:
        self.messages: deque[tuple[int, Message]] = deque()
        self._size = 0

    def add(self, place: int, message: Message) -> None:
        self.messages.append((place, message))
        self._size += len(message.text) + _MESSAGE_OVERHEAD
        while self._size > _RECENT_CHARS and len(self.messages) > 1:
            self._size -= len(self.messages.popleft()[1].text) + _MESSAGE_OVERHEAD


def _declarations(past: Past, file: IO[bytes]) -> Iterator[tuple[str, Message, list[Message]]]:
    # Two budgets, so that one turn's long tool output does not push out what the person said.
    spoken, tools = _Tail(), _Tail()
    for place, message in enumerate(own_messages(past, file)):
        (spoken if message.role in ("user", "assistant") else tools).add(place, message)
        if message.role == "assistant" and (body := find_declaration(message.text)) is not None:
            yield body[: MAX_BYTES + 1], message, [each for _, each in heapq.merge(spoken.messages, tools.messages)]


def _missed(store: Store, past: Past, file: IO[bytes], outcome: Backfill) -> Iterator[tuple[_Missed, list[Message]]]:
    for body, message, recent in _declarations(past, file):
        outcome.declarations += 1
        with store.database.connection() as connection:
            submission_id = declare.submission_id(connection, past.host, past.session_id, message.turn_id, body)
            if reading.receipt(connection, submission_id):
                continue
        outcome.missed += 1
        yield _Missed(body, message.turn_id, file.tell(), declare.inquiry_into(body)), recent


class _Backlog:
    """Declarations wait here, in order, behind one whose evidence is not recent. One more pass then serves them all."""

    def __init__(self, past: Past, file: IO[bytes], erased: evidence.Erased) -> None:
        self._past = past
        self._file = file
        self._erased = erased
        self._waiting: list[_Missed] = []

    def add(self, missed: _Missed, recent: list[Message]) -> bool:
        """Returns whether it is time to take them."""
        missed.inquiry.read(evidence.readable(lambda: recent, self._erased), is_whole=False)
        self._waiting.append(missed)
        return self._waiting[0].inquiry.is_settled or len(self._waiting) >= _MAX_BACKLOG

    def take(self) -> list[_Missed]:
        waiting, self._waiting = self._waiting, []
        if unsettled := [(missed.position, missed.inquiry) for missed in waiting if not missed.inquiry.is_settled]:
            self._file.seek(0)
            messages = capture.reader(self._past.host).messages(self._file, self._past.path, None, None)
            readable = evidence.readable(lambda: messages, self._erased)()
            evidence.read_together(unsettled, ((self._file.tell(), message) for message in readable))
        return waiting


def _store(store: Store, origin: Origin, past: Past, backlog: list[_Missed], outcome: Backfill) -> None:
    for missed in backlog:
        receipt = declare.declare(
            store,
            missed.body,
            [],
            origin._replace(session_id=past.session_id),
            host=past.host,
            turn_id=missed.turn_id,
            inquiry=missed.inquiry,
            is_live=False,
        )
        outcome.stored += sum(each.created for each in receipt.entries)
        outcome.held += sum(each.reason is not None for each in receipt.entries)
