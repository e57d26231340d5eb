"""Statements on their way in: checked and masked, but not stored yet."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from jth import masking

Kind = Literal["fact", "rule", "deadend"]
ScopeKind = Literal["project", "business", "user", "current_task", "unspecified"]
Basis = Literal["user_statement", "user_confirmed", "tool_observation", "assistant_proposal", "agent_inference"]
ChangeKind = Literal["correction", "supplement", "conflict"]
JobStatus = Literal["queued", "running", "complete", "partial", "failed"]

PERSONS_BASES = ("user_statement", "user_confirmed")
_TRUSTED_STATUS = {"user_statement": "asserted", "user_confirmed": "verified", "tool_observation": "observed"}
_EXCERPT_CHARS = 16_000
# A secret that the excerpt cuts through is recognised by what lies this far outside it.
_SECRET_MARGIN = 8_000


class Actor(NamedTuple):
    origin: Literal["person", "agent"]
    session_id: str | None = None


PERSON = Actor("person")


class Place(NamedTuple):
    """The checkout that someone works in, and their PATH."""

    folder: str
    search_path: str = ""


class Scope(NamedTuple):
    kind: str
    project_ids: tuple[str, ...] = ()
    business_ids: tuple[str, ...] = ()
    subject: str = ""


class Message(NamedTuple):
    """One message of a conversation. The role `call` is a tool's input: it names things, but proves none."""

    role: Literal["user", "assistant", "tool", "call", "document"]
    text: str
    id: str | None = None
    occurred_at: datetime | None = None
    turn_id: str | None = None


class Citation(NamedTuple):
    """A quote inside the masked part of its message that is kept."""

    purpose: str
    message: Message
    start: int
    end: int
    # Where the quote stands in the whole message, which is how erasing finds it again.
    span: masking.Span


class Draft(Struct, kw_only=True):
    content: str
    scope: Scope
    basis: Basis | Literal["document"]
    # None where it was not stated: a fact, unless it corrects a rule.
    kind: Kind | None = None
    citations: list[Citation] = []
    valid_from: datetime | None = None
    valid_until: datetime | None = None
    checks: list[dict[str, Any]] = []
    implied_checks: list[dict[str, Any]] = []
    # Each change's kind, and its target as it was written.
    changes: list[tuple[ChangeKind, str]] = []
    # Any reason holds the statement as a candidate.
    reasons: list[str] = []

    @property
    def status(self) -> str:
        return "candidate" if self.reasons else _TRUSTED_STATUS.get(self.basis, "candidate")

    @property
    def occurred_at(self) -> datetime | None:
        times = [citation.message.occurred_at for citation in self.citations]
        return max(time for time in times if time) if times and all(times) else None


def blanked(text: str, spans: list[masking.Span]) -> str:
    """As many blanks as characters, so that other quotes keep their places."""
    for start, end in spans:
        text = text[:start] + "█" * len(text[start:end]) + text[end:]
    return text


def cite(purpose: str, message: Message, span: masking.Span, known: list[str]) -> Citation:
    """Cut a message down to the part around a span, masked. The secrets found are added to `known`."""
    start, end = span[0], min(span[1], span[0] + _EXCERPT_CHARS)
    first = max(min(start - (_EXCERPT_CHARS - (end - start)) // 2, len(message.text) - _EXCERPT_CHARS), 0)
    offset = max(first - _SECRET_MARGIN, 0)
    text = message.text[offset : first + _EXCERPT_CHARS + _SECRET_MARGIN]
    first, start, end = first - offset, start - offset, end - offset
    secrets = masking.secret_spans(text, known)
    known += masking.distinctive_values(text, secrets)
    for secret_start, secret_end in secrets:  # a secret is wholly in the quote or wholly out of it
        if secret_start < end and secret_end > start:
            start, end = min(start, secret_start), max(end, secret_end)
    before, quote, after = (
        masking.masked_slice(text, secrets, *part) if part[0] < part[1] else ""
        for part in ((first, start), (start, end), (end, first + _EXCERPT_CHARS))
    )
    excerpt = before + quote + after[: max(_EXCERPT_CHARS - len(before) - len(quote), 0)]
    return Citation(purpose, message._replace(text=excerpt), len(before), len(before) + len(quote), span)
