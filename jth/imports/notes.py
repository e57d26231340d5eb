"""Importing notes as candidates, each with its file and line as its source."""

import uuid
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from jth.db.connection import Connection
from jth.imports import markdown, note_files
from jth.masking import mask
from jth.memo import claims, intake
from jth.memo.drafts import PERSON, Citation, Draft, Message, Place, Scope
from jth.memo.remember import MAX_CHARS
from jth.memo.store import Store
from jth.records import ImportedNote, NotesImport, Skipped
from jth.text import storable

_IN_SCOPE = "JOIN jt_memo.scopes c ON c.id = e.scope_id AND c.scope = 'project' AND c.project_ids = ARRAY[%s::text]"
_KNOWN = f"SELECT e.content_hash FROM jt_memo.entries e {_IN_SCOPE} WHERE e.content_hash = ANY(%s::bytea[])"
_IMPORTED = f"""
    SELECT e.id::text, e.content, e.content_hash, m.host_message_id AS source FROM jt_memo.entries e {_IN_SCOPE}
    JOIN LATERAL (SELECT * FROM jt_memo.quotes WHERE entry_id = e.id OFFSET 0) m ON true
    WHERE e.basis = 'document' AND m.role = 'document' AND (
        SELECT timing <> 'superseded' AND claim_status <> 'rejected' AND NOT archived
        FROM jt_memo.standings_at(statement_timestamp()) WHERE id = e.id
    ) ORDER BY e.number
"""
# Nearby lines only, or a rewritten file would compare every statement with every other.
_NEARBY_LINES = 40


def import_notes(
    store: Store, project: str, place: Place, paths: list[Path], *, apply: bool, with_ignored: bool
) -> NotesImport:
    root = Path(place.folder)
    readable, skipped = note_files.find(root, paths, with_ignored=with_ignored)
    outcome = NotesImport(apply, skipped=[Skipped(_name(path, root), why) for path, why in skipped.items()])
    found: dict[bytes, ImportedNote] = {}
    for path in readable:
        for note in _read(path, _name(path, root), outcome):
            found.setdefault(intake.content_hash(note.content), note)
    with store.database.writing() as (connection, now):
        known = {row.content_hash for row in connection.execute(_KNOWN, [project, list(found)])}
        outcome.results = [note for digest, note in found.items() if digest not in known]
        outcome.known = len(found) - len(outcome.results)
        _find_stale(connection, project, root, paths, found, outcome)
        if apply and outcome.results:
            drafts = [_draft(note, project) for note in outcome.results]
            claims.attach(drafts, project, place)
            header = intake.Header(str(uuid.uuid4()), "import", PERSON, project)
            for note, stored in zip(
                outcome.results, intake.submit(store, connection, now, header, drafts), strict=True
            ):
                note.id = stored.id
            outcome.submission_id = header.id
    return outcome


def _read(path: Path, name: str, outcome: NotesImport) -> list[ImportedNote]:
    try:
        text = storable(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        outcome.skipped.append(Skipped(name, "it is not UTF-8"))
        return []
    outcome.files.append(name)
    notes = []
    for line, statement in markdown.statements(text):
        if len(statement) > MAX_CHARS:
            outcome.skipped.append(Skipped(f"{name}:{line}", f"the statement is longer than {MAX_CHARS:,} characters"))
        else:
            notes.append(_note(mask(statement), f"{name}:{line}"))
    return notes


def _note(content: str, source: str, entry_id: str | None = None) -> ImportedNote:
    return ImportedNote(entry_id, content, source, intake.fingerprint(content))


def _draft(note: ImportedNote, project: str) -> Draft:
    whole = (0, len(note.content))
    citation = Citation("quote", Message("document", note.content, note.source), *whole, whole)
    return Draft(content=note.content, scope=Scope("project", (project,)), basis="document", citations=[citation])


def _find_stale(
    connection: Connection, project: str, root: Path, paths: list[Path], found: dict[bytes, Any], outcome: NotesImport
) -> None:
    """Earlier imports whose statement is no longer in its file. They are reported, and left as they are."""
    new: dict[tuple[str, int], list[str]] = {}
    for note in outcome.results:
        name, _, line = note.source.rpartition(":")
        new.setdefault((name, int(line)), []).append(note.content)
    for row in connection.execute(_IMPORTED, [project]):
        name, _, line = row.source.rpartition(":")
        was_asked = not paths or any((root / name).is_relative_to(path) for path in paths)
        if row.content_hash not in found and (name in outcome.files or (was_asked and not (root / name).exists())):
            nearby = [
                text for step in range(-_NEARBY_LINES, _NEARBY_LINES) for text in new.get((name, int(line) + step), ())
            ]
            is_changed = (name, int(line)) in new or get_close_matches(row.content, nearby, 1, 0.7)
            (outcome.changed if is_changed else outcome.vanished).append(_note(row.content, row.source, row.id))


def _name(path: Path, root: Path) -> str:
    return storable(str(path.relative_to(root) if path.is_relative_to(root) else path))
