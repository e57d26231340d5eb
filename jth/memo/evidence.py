"""Checking declared items against the conversation, which is streamed and never held whole."""

import re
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

    def __init__(self, item: Item) -> None:
        self.item = item
        self.roles = _ROLES.get(item.basis, _ANY_ROLE)
        self.quote = quotes.Quote(item.quote)
        self.confirmation = quotes.Quote(item.confirmation_quote) if item.basis == "user_confirmed" else None
        self.unseen_names = dict(list(_names(item.text).items())[:_MAX_NAMES])
        self.found: _Found | None = None
        self.confirmed: tuple[_Found, _Found] | None = None
        self._awaits_reply = False

    def reads(self, role: str) -> bool:
        return role in self.roles or (role == "user" and self.confirmation is not None)

    def see(self, message: Message, folded: str) -> None:
        for name in [name for name in self.unseen_names if name in message.text]:
            del self.unseen_names[name]
        if message.role in self.roles and (span := self.quote.find(message.text, folded)):
            self.found, self._awaits_reply = _Found(message, span), True
        elif message.role == "user" and self.confirmation and self.found:
            may_confirm = self._awaits_reply or not self.confirmation.is_short
            if may_confirm and (span := self.confirmation.find(message.text, folded)):
                self.confirmed = self.found, _Found(message, span)
            self._awaits_reply = False


def bind(items: list[Item], transcript: Transcript | None, origin: Origin) -> tuple[list[Draft], list[str]]:
    """A draft for each item, with the real words that it rests on, or why it is held; and the secrets seen."""
    searches = [_Search(item) for item in items[:_MAX_CHECKED_ITEMS]]
    if searches and transcript:
        for message in transcript():
            is_read = any(search.reads(message.role) for search in searches)
            folded = quotes.fold(message.text) if is_read else ""
            for search in searches:
                search.see(message, folded)
    drafts = [_draft(item, origin) for item in items]
    secrets = [value for item in items for value in distinctive_values(item.text, secret_spans(item.text))]
    for draft, search in zip(drafts, searches, strict=False):
        draft.reasons += _objections(search, transcript)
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


def readable(transcript: Transcript, erased: dict[tuple[Any, ...], list[Span]]) -> Transcript:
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


def _objections(search: _Search, transcript: Transcript | None) -> Iterable[str]:
    if transcript is None:
        yield "the session's transcript is not available, so the quote could not be checked"
        return
    if not search.found:
        yield _why_not_found(search, transcript)
    elif search.confirmation and not search.confirmed:
        yield (
            "`confirmation_quote` is not in a later message of the person"
            + (" (a short one must be their whole next message)" if search.confirmation.is_short else "")
        )
    for name, what in search.unseen_names.items():
        yield f"the {what} {cut(mask(name), 200)} occurs nowhere in the session"


def _why_not_found(search: _Search, transcript: Transcript) -> str:
    if not search.quote.folded:
        return "`quote` is missing"
    for message in transcript() if search.roles != _ANY_ROLE else ():
        is_elsewhere = message.role in _PLACES and message.role not in search.roles
        if is_elsewhere and search.quote.find(message.text, quotes.fold(message.text)):
            needed = _PLACES[search.roles[0]]
            return f"the quote is in {_PLACES[message.role]}, but {search.item.basis} needs it in {needed}"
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
