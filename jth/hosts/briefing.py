"""What a session is told: when it starts, with each prompt, and when a tool call fails."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from jth.db.connection import Connection
from jth.flow import checkpoints
from jth.hosts import capture, context, protocol
from jth.hosts.composer import CUE_CHARS, Composer
from jth.hosts.context import AS_DATA, Page, safe, utf8_bytes
from jth.memo import cues, dead_ends, sessions, suspects
from jth.memo.ids import SHORT
from jth.memo.sessions import Session
from jth.memo.store import Store
from jth.records import Receipt
from jth.search.selection import Selection, Visibility, resolve
from jth.text import cut

BRIEFING_BYTES = 4_000
# Codex cuts hook output at 10,000 bytes, and Claude Code at as many characters.
_HOST_BYTES = 10_000
_MAX_NOTICE_BYTES = 1_500
_MAX_RETIRED = 15


class Telling(NamedTuple):
    """Text for a session, and how to record that it arrived. A hook that has given up must not count as told."""

    text: str
    record: Callable[[Connection], None] = lambda _: None
    entry_ids: Sequence[str] = ()


def at_start(store: Store, session: Session, source: str, *, has_flow: bool) -> Telling:
    """The source `missed` makes up for a start at which the hook could print only the protocol."""
    with store.database.connection() as connection:
        sessions.note(connection, session)
        if source == "fork" and (parent := _parent(session)):
            sessions.inherit(connection, session.id, parent)
        elif source in ("compact", "clear"):
            sessions.drop_context(connection, session.id)
        known = sessions.knowledge(connection, session.id)
        if known.is_briefed and source in ("resume", "fork"):
            return Telling("")
        opening = [] if source == "missed" else [protocol.PROTOCOL, *[protocol.FLOW] * has_flow]
        if has_flow and session.place:
            opening += context.checkpoint(checkpoints.resume(connection, session.project, session.place.folder))
    page = Page(
        BRIEFING_BYTES - utf8_bytes(protocol.framed([*opening, AS_DATA])), utf8_bytes, known.present | known.muted
    )
    with store.database.snapshot() as connection:
        composer = _composer(store, connection, session, page)
        composer.add_standing()

    def record(connection: Connection) -> None:
        sessions.mark_briefed(connection, session.id)
        composer.record(connection, session.id)

    lines = [*opening, *composer.lines()]
    return Telling(protocol.framed(lines) if lines else "", record, composer.entry_ids)


def at_prompt(store: Store, session: Session, text: str, *, is_subagent: bool, taken_bytes: int = 0) -> Telling:
    """A subagent has a context of its own under its parent's session id, so nothing is recorded for it."""
    prompt = cues.Prompt(text)
    opening = [] if is_subagent or prompt.is_small_talk else [protocol.REMINDER]
    with store.database.connection() as connection:
        sessions.note(connection, session._replace(transcript_path=None) if is_subagent else session)
    with store.database.snapshot() as connection:
        known = sessions.knowledge(connection, session.id)
        if is_subagent:
            known = sessions.Knowledge(muted=known.muted)
        receipts = sessions.receipts(connection, known.noticed)
        # Whichever runs out first: the characters, or the host's bytes.
        bytes_per_char = (_HOST_BYTES - taken_bytes - _MAX_NOTICE_BYTES - 500) / CUE_CHARS
        page = Page(
            CUE_CHARS - len(protocol.framed([AS_DATA])),
            lambda line: max(len(line), int(utf8_bytes(line) / bytes_per_char) + 1),
            known.present | known.muted,
        )
        composer = _composer(store, connection, session, page)
        successors = composer.add_successors(known.retired[:_MAX_RETIRED])
        doubts = composer.add_suspects([item.id for receipt in receipts for item in receipt.entries])
        composer.add_cues(prompt, known.muted)
    notices = [*_retired_notice(known.retired, successors), *map(_suspect_notice, doubts), *_held_notices(receipts)]

    def record(connection: Connection) -> None:
        sessions.mark_told(connection, session.id, known)
        composer.record(connection, None if is_subagent else session.id)

    lines = [*_within(notices, _MAX_NOTICE_BYTES), *composer.lines()]
    return Telling("\n".join([*opening, protocol.framed(lines)] if lines else opening), record, composer.entry_ids)


def at_failure(store: Store, session: Session, command: str, error: str) -> Telling:
    """A dead end that matches a failed tool call, once in a session."""
    with store.database.snapshot() as connection:
        composer = _composer(store, connection, session, Page(CUE_CHARS, len))
        entry = composer.add_dead_end(dead_ends.matching(connection, composer.window, session.id, command, error))
    if entry is None:
        return Telling("")

    def record(connection: Connection) -> None:
        composer.record(connection, session.id)
        sessions.mark_warned(connection, session.id, entry.id)

    return Telling(protocol.framed(composer.lines()), record, composer.entry_ids)


def _composer(store: Store, connection: Connection, session: Session, page: Page) -> Composer:
    selection = Selection((session.project,), session.businesses, True, (session.id,))
    return Composer(
        store, connection, resolve(connection, selection, Visibility()), page, session.project, session.place
    )


def _held_notices(receipts: list[Receipt]) -> Iterator[str]:
    for receipt in receipts:
        for number, item in enumerate(receipt.entries, 1):
            if item.reason:
                yield (
                    f"jth held item {number} of your declaration as candidate {item.id[:SHORT]}: "
                    f"{safe(cut(item.reason, 300))}. Declare it again if you can mend that."
                )
        if receipt.diagnostic:
            yield f"jth could not take all of your declaration: {safe(cut(receipt.diagnostic, 300))}."


def _suspect_notice(pair: suspects.Pair) -> str:
    return (
        f"What you declared as {pair.later[:SHORT]} seems to conflict with {pair.earlier[:SHORT]}. Settle it with the "
        "person: if one replaces the other, declare it with a correction of the other."
    )


def _retired_notice(retired: list[str], corrected: set[str]) -> list[str]:
    changes = [
        f"{each[:SHORT]} was {'corrected' if each in corrected else 'withdrawn or forgotten'}" for each in retired
    ]
    more = f", and {len(changes) - _MAX_RETIRED} more" if len(changes) > _MAX_RETIRED else ""
    return (
        [f"Memories that you were given no longer hold: {', '.join(changes[:_MAX_RETIRED])}{more}."] if changes else []
    )


def _within(lines: list[str], room: int) -> list[str]:
    kept: list[str] = []
    for text in lines:
        room -= utf8_bytes(text) + 1
        if room < 0:
            return [*kept, f"({len(lines) - len(kept)} more; see `jth memo review list`.)"]
        kept.append(text)
    return kept


def _parent(session: Session) -> str | None:
    reader = capture.reader(session.host)
    path = reader.locate(session.id, session.transcript_path)
    return reader.parent_session(path) if path else None
