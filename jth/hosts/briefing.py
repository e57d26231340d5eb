"""What a session is told when it starts, and with each prompt."""

from collections.abc import Callable, Iterator
from functools import partial

from jth.db.connection import Connection
from jth.flow import checkpoints
from jth.hosts import capture, context, protocol
from jth.hosts.context import AS_DATA, Page, safe, utf8_bytes
from jth.memo import cues, reading, sessions
from jth.memo.ids import SHORT
from jth.memo.sessions import Session
from jth.memo.store import Store
from jth.records import Injection, Summary
from jth.search.selection import Selection, Visibility, Window, resolve
from jth.text import counted, cut

BRIEFING_BYTES = 4_000
CUE_CHARS = 2_400
MAX_CUES = 3
# Codex cuts hook output at 10,000 bytes, and Claude Code at as many characters.
_HOST_BYTES = 10_000
_MAX_NOTICE_BYTES = 1_500
_SUMMARY_BYTES = 160

_HEADINGS = {"pinned": "Pinned:", "rules": "The project's rules:", "preferences": "The person's preferences:"}
_SHARES = {"pinned": 0.35, "rules": 0.45, "preferences": 0.2}
_RELATED = "Related to this prompt:"
_REPLACEMENTS = "In their place:"

Opponents = Callable[[Summary], list[Summary]]


def at_start(store: Store, session: Session, source: str, *, has_flow: bool) -> str:
    with store.database.connection() as connection:
        is_briefed = source in ("resume", "fork") and sessions.find(connection, [session.id]) is not None
        sessions.note(connection, session)
        if source == "fork" and (parent := _parent(session)):
            sessions.inherit(connection, session.id, parent)
        elif source in ("compact", "clear"):
            sessions.drop_context(connection, session.id)
        present, muted = sessions.withheld(connection, session.id)
        opening = [] if is_briefed else [protocol.PROTOCOL, *[protocol.FLOW] * has_flow]
        if has_flow and session.place and not is_briefed:
            opening += context.checkpoint(checkpoints.resume(connection, session.project, session.place.folder))
    page = Page(
        BRIEFING_BYTES - utf8_bytes(protocol.framed([*opening, AS_DATA])) - _SUMMARY_BYTES, utf8_bytes, present | muted
    )
    with store.database.snapshot() as connection:
        window = resolve(connection, _selection(session), Visibility())
        summary = _add_standing(
            page, cues.standing(store, connection, window), partial(cues.opponents, store, connection, window)
        )
    _deliver(store, session, page)
    lines = [*opening, *([AS_DATA] if page.entries else []), *page.lines(_HEADINGS.values())]
    return protocol.framed([*lines, *summary]) if lines else ""


def at_prompt(store: Store, session: Session, text: str, *, is_subagent: bool) -> str:
    """A subagent has a context of its own under its parent's session id, so nothing is recorded for it."""
    prompt = cues.Prompt(text)
    with store.database.connection() as connection:
        if not is_subagent:
            sessions.note(connection, session)
        held = [] if is_subagent else list(_held_notices(connection, session))
        retired = [] if is_subagent else sessions.take_retired(connection, session.id)
        present, muted = sessions.withheld(connection, session.id)
    opening = [] if is_subagent or prompt.is_small_talk else [protocol.REMINDER]
    notices = _within([*_retired_notice(retired), *held], _MAX_NOTICE_BYTES)
    fixed = protocol.framed([*opening, *notices, AS_DATA])
    # Whichever runs out first: the characters, or the host's bytes.
    bytes_per_char = (_HOST_BYTES - utf8_bytes(fixed)) / CUE_CHARS
    page = Page(
        CUE_CHARS - len(protocol.framed([AS_DATA])),
        lambda line: max(len(line), int(utf8_bytes(line) / bytes_per_char) + 1),
        muted if is_subagent else present | muted,
    )
    if retired or not prompt.is_small_talk:
        with store.database.snapshot() as connection:
            window = resolve(connection, _selection(session), Visibility())
            successors = reading.whole(store, connection, [number for _, number in retired if number], window.moment)
            for successor in filter(cues.is_live, successors[:MAX_CUES]):
                page.add(_REPLACEMENTS, [successor, *cues.opponents(store, connection, window, successor)])
            _add_cues(page, store, connection, window, prompt, muted)
    if not is_subagent:
        _deliver(store, session, page)
    lines = [*notices, *([AS_DATA] if page.entries else []), *page.lines([_REPLACEMENTS, _RELATED])]
    return "\n".join([*opening, *([protocol.framed(lines)] if lines else [])])


def without_hooks(
    store: Store, connection: Connection, window: Window, text: str, max_chars: int, muted: set[str]
) -> Injection:
    """The same selection in one piece, for a host that has to ask for it."""
    page = Page(max_chars - len(protocol.framed([AS_DATA])), len, muted)
    explain = _add_cues(page, store, connection, window, cues.Prompt(text), muted)
    standing = cues.standing(store, connection, window)
    _add_standing(page, standing, partial(cues.opponents, store, connection, window))
    explain = {entry.id: name for name, entries in standing.sections.items() for entry in entries} | explain
    lines = page.lines([*_HEADINGS.values(), _RELATED])
    reasons = {entry.id: explain.get(entry.id, "the other side of a conflict") for entry in page.entries}
    return Injection(protocol.framed([AS_DATA, *lines]) if lines else "", page.entries, reasons)


def _add_cues(
    page: Page, store: Store, connection: Connection, window: Window, prompt: cues.Prompt, muted: set[str]
) -> dict[str, str]:
    """Entries that the session already has keep their places: a repeated prompt must not dig up weaker ones."""
    best = cues.touched(store, connection, window, prompt, MAX_CUES + len(muted))
    best = [cue for cue in best if cue.entry.id not in muted][:MAX_CUES]
    for cue in best:
        together = [
            entry for entry in (cue.entry, *cues.opponents(store, connection, window, cue.entry)) if not page.has(entry)
        ]
        if len(page.entries) + len(together) <= MAX_CUES or not page.entries:
            page.add(_RELATED, together)
    return {cue.entry.id: cue.why for cue in best}


def _add_standing(page: Page, standing: cues.Standing, opponents: Opponents) -> list[str]:
    """Give each section its share, then what is left over in order. Returns a line on what is not shown."""
    groups = {name: [[entry, *opponents(entry)] for entry in entries] for name, entries in standing.sections.items()}
    room = page.room
    for name, section in groups.items():
        share = int(room * _SHARES[name])
        for together in section:
            share -= page.add(_HEADINGS[name], together, within=share)
    for name, section in groups.items():
        for together in section:
            page.add(_HEADINGS[name], together)
    left_out = standing.total - sum(page.has(together[0]) for section in groups.values() for together in section)
    notes = [f"{left_out:,} more did not fit; search jth when a task may touch them."] * bool(left_out)
    notes += [f"Awaiting the person's review: {counted(standing.awaiting_review, 'candidate')}."] * bool(
        standing.awaiting_review
    )
    return [" ".join(notes)] if notes else []


def _held_notices(connection: Connection, session: Session) -> Iterator[str]:
    for receipt in sessions.take_notices(connection, session.id):
        for number, item in enumerate(receipt.entries, 1):
            if item.reason:
                yield (
                    f"jth held item {number} of your declaration as candidate {item.id[:SHORT]}: "
                    f"{safe(cut(item.reason, 300))}. Declare it again if you can mend that."
                )
        if receipt.diagnostic:
            yield f"jth could not take all of your declaration: {safe(cut(receipt.diagnostic, 300))}."


def _retired_notice(retired: list[tuple[str, int | None]]) -> list[str]:
    changes = [
        f"{entry_id[:SHORT]} was {'corrected' if successor else 'withdrawn or forgotten'}"
        for entry_id, successor in retired
    ]
    more = f", and {len(changes) - 15} more" if len(changes) > 15 else ""
    return [f"Memories that you were given no longer hold: {', '.join(changes[:15])}{more}."] if changes else []


def _within(lines: list[str], room: int) -> list[str]:
    kept: list[str] = []
    for text in lines:
        room -= utf8_bytes(text) + 1
        if room < 0:
            return [*kept, f"({len(lines) - len(kept)} more; see `jth memo review list`.)"]
        kept.append(text)
    return kept


def _selection(session: Session) -> Selection:
    return Selection((session.project,), session.businesses, True, (session.id,))


def _parent(session: Session) -> str | None:
    reader = capture.reader(session.host)
    path = reader.locate(session.id, session.transcript_path)
    return reader.parent_session(path) if path else None


def _deliver(store: Store, session: Session, page: Page) -> None:
    if page.entries:
        with store.database.connection() as connection:
            sessions.deliver(connection, session.id, page.entries)
