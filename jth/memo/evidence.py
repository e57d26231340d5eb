"""Checking declared items against the conversation, which is streamed and never held whole."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from jth import jsonl
from jth.block import without_own_markup
from jth.masking import Span, distinctive_values, mask, secret_spans
from jth.memo import claims, quotes
from jth.memo.declaration import Item
from jth.memo.drafts import Draft, Message, Place, Scope, blanked, cite
from jth.text import cut, storable

Transcript = Callable[[], Iterable[Message]]
Erased = dict[tuple[Any, ...], list[Span]]

_ANY_ROLE = ("user", "assistant", "tool")
_ROLES = {"user_statement": ("user",), "user_confirmed": ("assistant",), "tool_observation": ("tool",)}
_PLACES = {"user": "the person's messages", "assistant": "the assistant's messages", "tool": "a tool's result"}
# Items past this many are candidates anyway, and each one costs a search of every message.
_MAX_CHECKED_ITEMS = 10
_MAX_NAMES = 20

_NAMES = re.compile(
    r"""(?<![\w@.~:/+-])(?:
        (?P<URL>[a-z][a-z0-9+]{1,15}://[\w.~:/?\#@!$&*+,;=%-]++)
      | (?P<path>(?:~|\.{1,2})?/[\w.@+-]++(?:/[\w.@+-]*+)*+ | [\w.@+-]++(?:/[\w.@+-]*+)++
            | [A-Z]:(?:\\[\w.@+-]++)++)
      | (?P<commit>(?=[a-f]{0,39}\d)(?=\d{0,39}[a-f])[0-9a-f]{7,40})(?![\w-])
    )""",
    re.VERBOSE | re.ASCII,
)
# Tells `src/api` and `a/b.py` from `and/or`, `CI/CD` and `React/Next.js`.
_PATH_SHAPE = re.compile(
    r"[~./].* | .*/ | [A-Z]:.* | [a-z_].*\.js | .*\.(?!js$)[a-z]\w{0,5}"
    r" | (?:src|lib|apps?|tests?|docs|scripts|packages|config)/.*",
    re.VERBOSE,
)


class Origin(NamedTuple):
    """Where a declaration was made, which decides what its scopes mean."""

    session_id: str
    project: str
    businesses: tuple[str, ...] = ()
    place: Place | None = None
    other_projects: tuple[str, ...] = ()


class _Found(NamedTuple):
    message: Message
    span: Span


class _Search:
    """One item's pass over the conversation. The latest match wins, since it dates the statement."""

    def __init__(self, item: Item, *, is_last_pass: bool = False) -> None:
        self.item = item
        self.roles = _ROLES.get(item.basis, _ANY_ROLE)
        self.quote = quotes.Quote(item.quote)
        self.confirmation = quotes.Quote(item.confirmation_quote) if item.basis == "user_confirmed" else None
        self.unseen_names = dict(list(_names(item.text).items())[:_MAX_NAMES])
        self.found: _Found | None = None
        self.confirmed: tuple[_Found, _Found] | None = None
        # The first role that holds the quote, but cannot be its source.
        self.wrong_role: str | None = None
        self._is_last_pass = is_last_pass
        self._awaits_reply = False

    @property
    def is_settled(self) -> bool:
        """Whether reading further back could change nothing."""
        has_source = self.confirmed if self.confirmation else self.found
        return bool(has_source or not self.quote.folded) and not self.unseen_names

    def reads(self, role: str) -> bool:
        return role in self.roles or (role == "user" and self.confirmation is not None) or self._suspects(role)

    def see(self, message: Message, folded: str) -> None:
        for name in [name for name in self.unseen_names if name in message.text]:
            del self.unseen_names[name]
        if self._suspects(message.role) and self.quote.find(message.text, folded):
            self.wrong_role = message.role
        if message.role in self.roles and (span := self.quote.find(message.text, folded)):
            self.found, self._awaits_reply = _Found(message, span), True
        elif message.role == "user" and self.confirmation and self.found:
            may_confirm = self._awaits_reply or not self.confirmation.is_short
            if may_confirm and (span := self.confirmation.find(message.text, folded)):
                self.confirmed = self.found, _Found(message, span)
            self._awaits_reply = False

    def _suspects(self, role: str) -> bool:
        return self._is_last_pass and not (self.found or self.wrong_role) and role in _PLACES and role not in self.roles


class Inquiry:
    """What a conversation says of one declaration's items. Each pass reads further back for those still open."""

    def __init__(self, items: list[Item]) -> None:
        self.items = items
        self.searches = [_Search(item) for item in items[:_MAX_CHECKED_ITEMS]]
        self.has_transcript = False

    @property
    def is_settled(self) -> bool:
        return all(search.is_settled for search in self.searches)

    def read(self, transcript: Transcript, *, is_whole: bool) -> None:
        searches = self.reopen(is_whole=is_whole)
        for message in transcript() if searches else ():
            _show(message, searches)

    def reopen(self, *, is_whole: bool) -> list[_Search]:
        """Start the unsettled searches afresh."""
        self.has_transcript = True
        self.searches = [old if old.is_settled else _Search(old.item, is_last_pass=is_whole) for old in self.searches]
        return [search for search in self.searches if not search.is_settled]


def read_together(inquiries: list[tuple[int, Inquiry]], messages: Iterable[tuple[int, Message]]) -> None:
    """One pass over a whole conversation. Both are in order of position, and each inquiry sees up to its own."""
    waiting = deque((last, inquiry.reopen(is_whole=True)) for last, inquiry in inquiries)
    for position, message in messages:
        while waiting and waiting[0][0] < position:
            waiting.popleft()
        if not waiting:
            return
        _show(message, [search for _, searches in waiting for search in searches])


def _show(message: Message, searches: list[_Search]) -> None:
    folded = quotes.fold(message.text) if any(search.reads(message.role) for search in searches) else ""
    for search in searches:
        search.see(message, folded)


def bind(inquiry: Inquiry, origin: Origin) -> tuple[list[Draft], list[str]]:
    """A draft for each item, with the real words that it rests on, or why it is held; and the secrets seen."""
    items, searches = inquiry.items, inquiry.searches
    drafts = [_draft(item, origin) for item in items]
    secrets = [value for item in items for value in distinctive_values(item.text, secret_spans(item.text))]
    for draft, search in zip(drafts, searches, strict=False):
        draft.reasons += _objections(search, has_transcript=inquiry.has_transcript)
        cited = search.confirmed or ([search.found] if search.found else [])
        draft.citations = [
            cite(purpose, *found, secrets) for purpose, found in zip(("quote", "confirmation"), cited, strict=False)
        ]
    for draft in drafts:
        draft.content = mask(draft.content, secrets)
        draft.reasons = [mask(reason, secrets) for reason in draft.reasons]
        draft.checks = [
            check for check in draft.checks if jsonl.with_strings(check, lambda text: mask(text, secrets)) == check
        ]
    claims.attach(drafts, origin.project, origin.place)
    return drafts, secrets


def readable(transcript: Transcript, erased: Erased) -> Transcript:
    """A transcript as evidence: without jth's own markup, and with what was erased from it blanked."""

    def messages() -> Iterable[Message]:
        for message in transcript():
            if text := storable(without_own_markup(message.text)).strip():
                yield message._replace(
                    text=blanked(text, erased.get((message.id, message.occurred_at, message.role), []))
                )

    return messages


def _draft(item: Item, origin: Origin) -> Draft:
    draft = Draft(
        content=item.text,
        scope=Scope(item.scope),
        basis=item.basis,
        kind=item.kind,
        valid_from=item.valid_from,
        valid_until=item.valid_until,
        checks=[item.check] if item.check else [],
        changes=[(item.change.kind, target) for target in item.change.targets] if item.change else [],
        reasons=list(item.problems),
    )
    named = [item.business] if isinstance(item.business, str) else item.business
    businesses = named or (origin.businesses if len(origin.businesses) == 1 else ())
    if item.scope == "business" and businesses and set(businesses) <= set(origin.businesses):
        draft.scope = Scope("business", business_ids=tuple(sorted(set(businesses))))
    elif item.scope in ("project", "business"):
        draft.scope = Scope("project", (origin.project, *origin.other_projects))
        if item.scope == "business":
            draft.reasons.append(f"`business` must be one of this project's ({', '.join(origin.businesses) or 'none'})")
    elif item.scope == "current_task":
        draft.scope = Scope("current_task", subject=origin.session_id)
    if item.scope == "user" and item.basis == "tool_observation":
        draft.reasons.append("a preference of the person cannot rest on a tool's result")
    return draft


def _objections(search: _Search, *, has_transcript: bool) -> Iterable[str]:
    if not has_transcript:
        yield "the session's transcript is not available, so the quote could not be checked"
        return
    if not search.found:
        yield _why_not_found(search)
    elif search.confirmation and not search.confirmed:
        yield (
            "`confirmation_quote` is not in a later message of the person"
            + (" (a short one must be their whole next message)" if search.confirmation.is_short else "")
        )
    for name, what in search.unseen_names.items():
        yield f"the {what} {cut(mask(name), 200)} occurs nowhere in the session"


def _why_not_found(search: _Search) -> str:
    if not search.quote.folded:
        return "`quote` is missing"
    if search.wrong_role:
        needed = _PLACES[search.roles[0]]
        return f"the quote is in {_PLACES[search.wrong_role]}, but {search.item.basis} needs it in {needed}"
    if search.quote.is_short:
        return f"the quote is too short: use a whole message, or at least {quotes.MIN_CHARS} characters (4 of Chinese)"
    return "the quote was not found in the session"


def _names(statement: str) -> dict[str, str]:
    """The paths, URLs and commit hashes in a statement, each with what it is."""
    names = {}
    for found in _NAMES.finditer(statement):
        name = found[0].rstrip(".,;:!?")
        if found.lastgroup != "path" or _PATH_SHAPE.fullmatch(name):
            names[name.rstrip("/").removeprefix("./")] = str(found.lastgroup)
    return names
