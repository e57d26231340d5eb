"""Reading a declaration's JSON into items, each of which stands or falls alone."""

import json
from datetime import datetime
from typing import Any, get_args

import msgspec
from msgspec import Struct

from jth import jsonl
from jth.block import MAX_BYTES
from jth.errors import InputError
from jth.memo import claims
from jth.memo.drafts import Basis, ChangeKind, Kind, ScopeKind
from jth.text import cut
from jth.times import parse_time

MAX_ITEMS = 3
MAX_TEXT_CHARS = 500
MAX_QUOTE_CHARS = 240
MAX_USED = 10
_MAX_NESTING = 16


class Change(Struct, forbid_unknown_fields=True):
    kind: ChangeKind
    target: str | list[str]

    @property
    def targets(self) -> list[str]:
        return [self.target] if isinstance(self.target, str) else self.target


class Item(Struct, kw_only=True):
    """A field that was unusable keeps its default here, and `problems` says what was wrong."""

    text: str
    # The narrowest, since what was meant may be private.
    scope: ScopeKind = "current_task"
    basis: Basis = "agent_inference"
    kind: Kind | None = None
    quote: str = ""
    confirmation_quote: str = ""
    business: str | list[str] | None = None
    valid_from: datetime | None = None
    valid_until: datetime | None = None
    check: Any = None
    change: Change | None = None
    problems: list[str] = []


class Declaration(Struct):
    items: list[Item] = []
    used: list[str] = []
    # What could not even be kept as a candidate.
    problems: list[str] = []


_FIELD_TYPES = {field.name: field.type for field in msgspec.structs.fields(Item) if field.name != "problems"}


def parse(body: str, *, is_limited: bool = True) -> Declaration:
    """Never raises: what cannot be read comes back in `problems`."""
    try:
        document = _load(body)
    except ValueError as error:
        return Declaration(problems=[f"the declaration could not be read: {error}"])
    declaration = Declaration()
    for number, raw in enumerate(document.pop("items", None) or [], 1):
        if isinstance(raw, dict) and isinstance(raw.get("text"), str) and raw["text"].strip():
            declaration.items.append(_item(raw))
        elif number <= MAX_ITEMS:
            declaration.problems.append(f"item {number} has no `text`")
    if is_limited:
        _hold_past_limits(declaration.items)
    used = document.pop("used", None) or []
    declaration.used = [str(reference) for reference in used[:MAX_USED]]
    if len(used) > MAX_USED:
        declaration.problems.append(f"only the first {MAX_USED} `used` ids count")
    if document and not (declaration.items or used):
        declaration.problems.append("the declaration has neither `items` nor `used`")
    return declaration


def problem_with(item: Any) -> str | None:
    """Why an item on its own is malformed, if it is."""
    parsed = parse(json.dumps({"items": [item]}))
    return "; ".join(parsed.problems or parsed.items[0].problems) or None


def _load(body: str) -> dict[str, Any]:
    if len(body.encode(errors="replace")) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 1024} KiB")
    document = jsonl.parse(body, _MAX_NESTING)
    if not isinstance(document, dict) or any(
        not isinstance(document.get(name) or [], list) for name in ("items", "used")
    ):
        raise ValueError("it must be an object in which `items` and `used` are lists")
    return document


def _item(raw: dict[str, Any]) -> Item:
    item = Item(text=raw.pop("text").strip())
    item.problems += (f"`{name}` is missing" for name in ("scope", "basis") if raw.get(name) is None)
    if isinstance(raw.get("scope"), str):
        raw["scope"] = raw["scope"].strip().lower().replace("-", "_")
    for name, value in raw.items():
        if value is None:
            continue
        if name not in _FIELD_TYPES:
            # A misspelt `valid_until` or `change` would otherwise turn into a lasting, unrelated fact.
            item.problems.append(f"`{cut(name, 40)}` is not a field of an item")
            continue
        try:
            is_time = name.startswith("valid_")
            setattr(item, name, parse_time(str(value), name) if is_time else msgspec.convert(value, _FIELD_TYPES[name]))
        except InputError:
            item.problems.append(f"`{name}` is not an ISO 8601 time")
        except msgspec.ValidationError as error:
            choices = [
                choice for choice in get_args(Kind if name == "kind" else _FIELD_TYPES[name]) if isinstance(choice, str)
            ]
            problem = f"must be one of {', '.join(choices)}" if choices else f"is malformed ({cut(str(error), 120)})"
            item.problems.append(f"`{name}` {problem}")
    try:
        item.check = item.check and msgspec.to_builtins(claims.declared(item.check))
    except InputError as error:
        item.problems.append(str(error))
        item.check = None
    if item.change and not item.change.targets:
        item.problems.append("`change` has no target")
    if item.valid_from and item.valid_until and item.valid_from >= item.valid_until:
        item.problems.append("`valid_until` is not after `valid_from`")
        item.valid_from = item.valid_until = None
    if max(len(item.quote), len(item.confirmation_quote)) > MAX_QUOTE_CHARS:
        item.problems.append(f"a quote is longer than {MAX_QUOTE_CHARS} characters")
    return item


def _hold_past_limits(items: list[Item]) -> None:
    room = MAX_TEXT_CHARS
    for index, item in enumerate(items):
        if index >= MAX_ITEMS:
            item.problems.append(f"a declaration takes at most {MAX_ITEMS} items")
        elif len(item.text) > room:
            item.problems.append(f"a declaration takes at most {MAX_TEXT_CHARS} characters of `text` in all")
        else:
            room -= len(item.text)
