"""The person's own statements, one at a time or in bulk."""

import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import IO, Any, get_args

import msgspec
from msgspec import Struct

from jth import jsonl
from jth.db.connection import Connection
from jth.errors import InputError
from jth.masking import MASK, distinctive_values, mask, secret_spans
from jth.memo import claims, ids, intake, overview, quotes, suspects
from jth.memo.access import Access
from jth.memo.checks import Checker, validated
from jth.memo.drafts import PERSON, ChangeKind, Draft, Kind, Message, Scope, cite
from jth.memo.store import Store
from jth.records import Remembered
from jth.search import index
from jth.text import cut, storable
from jth.times import optional_time

MAX_CHARS = 2_000
# Small enough that the history lock is never held for long.
CHUNK = 1_000
_KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}


class Statement(Struct):
    """One line of `remember --file`. Other keys are ignored with a warning, so that other tools' files load."""

    text: str
    quote: str | None = None
    occurred_at: str | None = None
    project: str | list[str] | None = None
    kind: str | None = None
    valid_from: str | None = None
    valid_until: str | None = None
    check: Any = None


def draft(statement: Statement, default_scope: Callable[[], Scope]) -> Draft:
    """Check and mask a statement. Its source is its quote, or else its own words."""
    return _checked(statement, default_scope)()


def _checked(statement: Statement, default_scope: Callable[[], Scope]) -> Callable[[], Draft]:
    """Raises for a bad statement. Masking costs more and cannot fail, so it is left to the returned function."""
    text, quote = storable(statement.text).strip(), storable(statement.quote or "").strip()
    if len(text) > MAX_CHARS:
        raise InputError(f"The statement has {len(text):,} characters; the limit is {MAX_CHARS:,}. Split it up.")
    if not quotes.fold(text):
        raise InputError("The statement is empty.")
    if statement.kind and statement.kind.lower() not in _KINDS:
        raise InputError(f"The kind must be one of {', '.join(_KINDS)}.")
    valid_from = optional_time(statement.valid_from or None, "valid_from")
    valid_until = optional_time(statement.valid_until or None, "valid_until")
    if valid_from and valid_until and valid_from >= valid_until:
        raise InputError("valid_until must come after valid_from.")
    source = Message("user", quote or text, None, optional_time(statement.occurred_at or None, "occurred_at"))
    if source.occurred_at and source.occurred_at > datetime.now(UTC) + timedelta(days=1):
        raise InputError("occurred_at lies in the future. For something that will hold later, use valid_from.")
    projects = [statement.project] if isinstance(statement.project, str) else statement.project
    scope = project_scope(projects) if statement.project and projects else default_scope()
    checks = [_own_check(statement.check)] if statement.check else []

    def masked() -> Draft:
        secrets = distinctive_values(text, secret_spans(text)) if quote else []
        citation = cite("quote", source, (0, len(source.text)), secrets)
        return Draft(
            content=mask(text, secrets) if quote else citation.message.text,
            scope=scope,
            basis="user_statement",
            kind=_KINDS.get((statement.kind or "").lower()),
            citations=[citation],
            valid_from=valid_from,
            valid_until=valid_until,
            checks=checks,
        )

    return masked


def _own_check(given: Any) -> dict[str, Any]:
    try:
        check: dict[str, Any] = msgspec.to_builtins(claims.declared(jsonl.with_strings(given, storable)))
    except InputError as error:
        raise InputError(f"Cannot use that check: {error}.") from None
    return check


def project_scope(projects: Iterable[str]) -> Scope:
    return Scope("project", tuple(sorted({ids.checked_name(project, "project") for project in projects})))


def remember(
    store: Store, statement: Statement, scope: Scope, changes: list[tuple[ChangeKind, str]], access: Access
) -> Remembered:
    """Store something that the person is saying now."""
    with store.database.writing() as (connection, now):
        said = draft(msgspec.structs.replace(statement, occurred_at=now.isoformat()), lambda: scope)
        said.changes = changes
        remembered = _submit(store, connection, now, [said], access)
    if access.place and access.project in scope.project_ids:
        checker = Checker(access.place)
        outcomes = (checker.run(validated(check)) for check in said.checks or said.implied_checks)
        remembered.warnings += (
            f"Its check fails here already: {each.detail}." for each in outcomes if each.outcome == "violated"
        )
    if said.content.count(MASK) > statement.text.count(MASK):
        remembered.warnings.append("Something that looks like a credential was masked.")
    return remembered


def as_declaration(statement: Statement, scope: Scope, changes: list[tuple[ChangeKind, str]]) -> str:
    """An agent's `remember` claims that the person said it, and has to show where."""
    draft(statement, lambda: scope)
    if len({kind for kind, _ in changes}) > 1:
        raise InputError("An agent's statement makes one kind of change at a time.")
    item = {
        "text": statement.text,
        "scope": scope.kind,
        "basis": "user_statement",
        "quote": statement.quote or statement.text,
        "kind": statement.kind and statement.kind.lower(),
        "business": scope.business_ids or None,
        "valid_from": statement.valid_from,
        "valid_until": statement.valid_until,
        "check": statement.check,
        "change": {"kind": changes[0][0], "target": [target for _, target in changes]} if changes else None,
    }
    return json.dumps({"items": [item]})


def remember_all(store: Store, drafts: Iterable[Draft], access: Access) -> Remembered:
    """Store drafts in chunks, each its own submission and transaction."""
    remembered, remaining = Remembered([], []), iter(drafts)
    while chunk := list(islice(remaining, CHUNK)):
        with store.database.writing() as (connection, now):
            part = _submit(store, connection, now, chunk, access)
        remembered.entries += part.entries
        remembered.submission_ids += part.submission_ids
        remembered.suspected += part.suspected
    if sum(outcome.created for outcome in remembered.entries) >= index.BULK:
        with store.database.connection() as connection:
            index.settle(connection)
    return remembered


def _submit(store: Store, connection: Connection, now: datetime, drafts: list[Draft], access: Access) -> Remembered:
    claims.attach(drafts, access.project, access.place)
    header = intake.Header(str(uuid.uuid4()), "remember", PERSON, access.project)
    stored = intake.submit(store, connection, now, header, drafts)
    pairs = suspects.of_entries(connection, [outcome.id for outcome in stored if outcome.created], now)
    return Remembered(stored, [header.id], suspected=overview.with_entries(store, connection, pairs, now))


def read_drafts(
    file: IO[bytes], default_scope: Callable[[], Scope], warnings: list[str]
) -> Iterator[Callable[[], Draft]]:
    """For each line of a JSON Lines file, what makes its draft. The first bad line raises, with its number."""
    ignored: set[str] = set()
    for number, line in enumerate(jsonl.lines(file), 1):
        try:
            if line is None:
                warnings.append(f"Line {number} is longer than 32 MiB and was skipped.")
            elif text := line.decode("utf-8-sig").strip():
                yield _checked(_statement(text, ignored), default_scope)
        except UnicodeDecodeError:
            raise InputError(f"Line {number} is not UTF-8. Save the file as UTF-8. Nothing was stored.") from None
        except json.JSONDecodeError as error:
            raise InputError(
                f"Line {number} is not one JSON object, as each line must be ({error.msg}). Nothing was stored."
            ) from None
        except (InputError, ValueError, RecursionError) as error:
            raise InputError(f"Line {number}: {str(error).rstrip('.')}. Nothing was stored.") from None
    if ignored:
        warnings.append(f"These keys were ignored: {cut(', '.join(sorted(ignored)), 200)}.")


def _statement(line: str, ignored: set[str]) -> Statement:
    value = json.loads(line)
    if isinstance(value, dict):
        value = {name.strip().lower(): inner for name, inner in value.items() if inner is not None}
        ignored.update(value.keys() - Statement.__struct_fields__)
    return msgspec.convert(value, Statement)
