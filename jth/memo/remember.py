"""The person's own statements, one at a time or in bulk."""

import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO, get_args

import msgspec
from msgspec import Struct

from jth import jsonl
from jth.errors import InputError
from jth.masking import distinctive_values, mask, secret_spans
from jth.memo import ids, intake, quotes
from jth.memo.drafts import PERSON, ChangeKind, Draft, Kind, Message, Scope, cite
from jth.memo.store import Store
from jth.records import Remembered
from jth.search import index
from jth.text import storable
from jth.times import optional_time

MAX_CHARS = 2_000
# Small enough that the history lock is never held for long.
CHUNK = 500


class Statement(Struct):
    """One line of `remember --file`. Other keys are ignored, so that files made for other tools load."""

    text: str
    quote: str | None = None
    occurred_at: str | None = None
    project: str | list[str] | None = None
    kind: str = "fact"
    valid_from: str | None = None
    valid_until: str | None = None


def draft(statement: Statement, default_scope: Callable[[], Scope]) -> Draft:
    """Check and mask a statement. Its source is its quote, or else its own words."""
    text, quote = storable(statement.text).strip(), storable(statement.quote or "").strip()
    if not quotes.fold(text):
        raise InputError("The statement is empty.")
    if len(text) > MAX_CHARS:
        raise InputError(f"The statement has {len(text):,} characters; the limit is {MAX_CHARS:,}. Split it up.")
    kinds: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}
    if statement.kind.lower() not in kinds:
        raise InputError(f"The kind must be one of {', '.join(kinds)}.")
    valid_from = optional_time(statement.valid_from or None, "valid_from")
    valid_until = optional_time(statement.valid_until or None, "valid_until")
    if valid_from and valid_until and valid_from >= valid_until:
        raise InputError("valid_until must come after valid_from.")
    secrets = distinctive_values(text, secret_spans(text)) if quote else []
    source = Message("user", quote or text, None, optional_time(statement.occurred_at or None, "occurred_at"))
    citation = cite("quote", source, (0, len(source.text)), secrets)
    projects = [statement.project] if isinstance(statement.project, str) else statement.project
    return Draft(
        content=mask(text, secrets) if quote else citation.message.text,
        scope=project_scope(projects) if statement.project and projects else default_scope(),
        basis="user_statement",
        kind=kinds[statement.kind.lower()],
        citations=[citation],
        valid_from=valid_from,
        valid_until=valid_until,
    )


def project_scope(projects: Iterable[str]) -> Scope:
    return Scope("project", tuple(sorted({ids.checked_name(project, "project") for project in projects})))


def remember(
    store: Store, statement: Statement, scope: Scope, changes: list[tuple[ChangeKind, str]], project: str | None
) -> Remembered:
    """Store something that the person is saying now."""
    with store.database.writing() as (connection, now):
        said = draft(msgspec.structs.replace(statement, occurred_at=now.isoformat()), lambda: scope)
        said.changes = changes
        header = intake.Header(str(uuid.uuid4()), "remember", PERSON, project)
        return Remembered(intake.submit(store, connection, now, header, [said]), [header.id])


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
        "kind": statement.kind.lower(),
        "business": scope.business_ids or None,
        "valid_from": statement.valid_from,
        "valid_until": statement.valid_until,
        "change": {"kind": changes[0][0], "target": [target for _, target in changes]} if changes else None,
    }
    return json.dumps({"items": [item]})


def remember_all(store: Store, drafts: Iterable[Draft], project: str | None) -> Remembered:
    """Store drafts in chunks, each its own submission and transaction."""
    remembered, remaining = Remembered([], []), iter(drafts)
    while chunk := list(islice(remaining, CHUNK)):
        header = intake.Header(str(uuid.uuid4()), "remember", PERSON, project)
        with store.database.writing() as (connection, now):
            remembered.entries += intake.submit(store, connection, now, header, chunk)
        remembered.submission_ids.append(header.id)
    if sum(outcome.created for outcome in remembered.entries) >= CHUNK:
        with store.database.connection() as connection:
            index.settle(connection)
    return remembered


def read_drafts(file: IO[bytes], default_scope: Callable[[], Scope], warnings: list[str]) -> Iterator[Draft]:
    """The drafts of a JSON Lines file. The first bad line raises, with its number."""
    for number, line in enumerate(jsonl.lines(file), 1):
        try:
            if line is None:
                warnings.append(f"Line {number} is longer than 32 MiB and was skipped.")
            elif text := line.decode("utf-8-sig").strip():
                yield draft(_statement(text), default_scope)
        except UnicodeDecodeError:
            raise InputError(f"Line {number} is not UTF-8. Save the file as UTF-8. Nothing was stored.") from None
        except json.JSONDecodeError as error:
            raise InputError(f"Line {number} is not one JSON object ({error.msg}). Nothing was stored.") from None
        except (InputError, ValueError, RecursionError) as error:
            raise InputError(f"Line {number}: {str(error).rstrip('.')}. Nothing was stored.") from None


def _statement(line: str) -> Statement:
    value = json.loads(line)
    if isinstance(value, dict):
        value = {name.strip().lower(): inner for name, inner in value.items() if inner is not None}
    return msgspec.convert(value, Statement)
