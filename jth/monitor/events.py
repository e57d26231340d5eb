"""What traces are made from, and made of. No field here can hold a conversation's text."""

from typing import NamedTuple

from msgspec import Struct

Attributes = dict[str, str | int]


class Event(Struct):
    """A hook or an intake, as `jth.hosts.watch` left it. Times are seconds since 1970."""

    name: str
    host: str
    project: str
    session: str
    start: float
    end: float
    facts: Attributes
    id: str | None = None
    turn: str | None = None
    model: str | None = None
    transcript: str | None = None
    # The transcript's, at the time.
    length: int = 0
    is_subagent: bool = False
    is_compaction: bool = False


class Tokens(NamedTuple):
    """What was read from a cache, or written to one, is part of `input`."""

    input: int
    cached: int
    cache_written: int
    output: int


class Step(Struct):
    """Something that happened in a turn. Its `kind` is OpenInference's."""

    turn: str | None
    id: str
    kind: str
    name: str
    start: float
    end: float
    failed: bool = False
    tokens: Tokens | None = None
    facts: Attributes = {}


class Cursor(Struct):
    """How far a transcript has been read, and what the next lines will need of the earlier ones."""

    offset: int = 0
    turn: str | None = None
    model: str | None = None
    # When the model was last given something to answer. Transcripts do not say when a request began.
    asked_at: float | None = None
    # Tool calls that await their results: the name and the start of each.
    calls: dict[str, tuple[str, float]] = {}


class Span(Struct):
    project: str
    trace_id: str
    id: str
    parent_id: str | None
    name: str
    start: float
    end: float
    failed: bool
    attributes: Attributes
