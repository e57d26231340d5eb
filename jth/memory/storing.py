"""Operations that store statements."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache
from typing import IO, Any, Unpack

from jth.block import find_declaration
from jth.errors import InputError
from jth.hosts import CALL_TURN, NAMES, capture
from jth.memo import (
    ids,
    remember,
    sessions,
)
from jth.memo.access import Access, Names, Selectors
from jth.memo.drafts import ChangeKind, Draft, Scope
from jth.memo.remember import Statement
from jth.memo.sessions import Session
from jth.memory.base import Operations, Time
from jth.records import (
    Receipt,
    Remembered,
)


class Storing(Operations):
    def remember(
        self,
        text: str,
        *,
        quote: str | None = None,
        kind: str | None = None,
        valid_from: Time = None,
        valid_until: Time = None,
        check: str | dict[str, Any] | None = None,
        corrects: Names = None,
        supplements: Names = None,
        conflicts_with: Names = None,
        **selectors: Unpack[Selectors],
    ) -> Remembered:
        """Store the person's own statement. From an agent's shell, it goes through the evidence rules."""
        targets: dict[ChangeKind, Names] = {
            "correction": corrects,
            "supplement": supplements,
            "conflict": conflicts_with,
        }
        changes = [(change, target) for change, names in targets.items() for target in ids.listed(names)]
        period = {"valid_from": _iso(valid_from), "valid_until": _iso(valid_until)}
        statement = Statement(text, quote, None, None, kind, check=check, **period)
        with self._access() as (_, access):
            scope = access.scope(selectors, like=changes[0][1] if changes else None)
        if access.session:
            declaration = remember.as_declaration(statement, scope, changes)
            receipt = capture.take(self._store, access.session, declaration, turn_id=f"{CALL_TURN}{uuid.uuid4()}")
            remembered = Remembered(receipt.entries, [receipt.submission_id])
        else:
            remembered = remember.remember(self._store, statement, scope, changes, access)
        return self._queued(remembered)

    def remember_many(self, statements: Iterable[Statement], **selectors: Unpack[Selectors]) -> Remembered:
        """Store statements in bulk. Those before a bad one may stay stored."""
        default_scope, access = self._bulk_scope(selectors)
        drafts = (remember.draft(statement, default_scope) for statement in statements)
        return self._queued(remember.remember_all(self._store, drafts, access))

    def remember_file(
        self,
        file: IO[bytes],
        *,
        progress: Callable[[int, int], None] = lambda done, total: None,
        **selectors: Unpack[Selectors],
    ) -> Remembered:
        """Store a JSON Lines file. It is read twice, so that a bad line stops it before anything is stored."""
        default_scope, access = self._bulk_scope(selectors)
        start = file.tell()
        skipped: list[str] = []
        total = sum(1 for _ in remember.read_drafts(file, default_scope, skipped))
        file.seek(start)

        def drafts() -> Iterator[Draft]:
            for done, make_draft in enumerate(remember.read_drafts(file, default_scope, [])):
                progress(done, total)
                yield make_draft()

        remembered = remember.remember_all(self._store, drafts(), access)
        remembered.warnings += skipped
        return self._queued(remembered)

    def record(
        self,
        declaration: str,
        *,
        source_session: str | None = None,
        project: str | None = None,
        turn: str | None = None,
    ) -> Receipt:
        """Hand in a declaration (a reply that ends in one, or its bare JSON) without a Stop event."""
        with self._access() as (connection, access):
            session = access.source_session(source_session)
            if session is None:
                raise InputError("Name the session that the declaration is from, with --source-session.")
            known = access.session or sessions.find(connection, [session])
            if project or not known:
                chosen = access.selection({"project": project})
                host = known.host if known else capture.host_of(session) or NAMES[0]
                known = Session(
                    session,
                    host,
                    chosen.projects[0],
                    chosen.businesses,
                    known.transcript_path if known else None,
                    access.place if chosen.projects[0] == access.project else None,
                )
        declaration = declaration.removeprefix("\ufeff")
        is_json = declaration.lstrip().startswith("{")
        body = declaration.strip() if is_json else find_declaration(declaration)
        if body is None:
            raise InputError(
                "There is no declaration in that: expected a `<!-- jth-memory {…} -->` block, or its JSON."
            )
        receipt = capture.take(self._store, known, body, turn_id=turn)
        if self._caller.host and any(each.reason for each in receipt.entries):  # a tool's caller reads the reasons now
            with self._store.database.connection() as connection:
                sessions.mark_told(connection, session, sessions.Knowledge(noticed=[receipt.submission_id]))
        return self._queued(receipt)

    def _bulk_scope(self, selectors: Selectors) -> tuple[Callable[[], Scope], Access]:
        @cache
        def default_scope() -> Scope:  # only a statement that names no project needs one
            with self._access() as (_, access):
                return access.scope(selectors)

        with self._access() as (_, access):
            access.require_person("remember --file")
        return default_scope, access


def _iso(time: Time) -> str | None:
    return time.isoformat() if isinstance(time, datetime) else time
