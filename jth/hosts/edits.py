"""Reversible edits to a host's JSON, TOML and text files, which keep whatever else is in them."""

import json
import re
import tomllib
from collections.abc import Callable, MutableMapping
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from jth.errors import InputError

# The values that a file had before jth set them, by dotted path. A key that was absent has an empty list.
Previous = dict[str, list[Any]]


class Setting(NamedTuple):
    """A key that jth sets. A `suggested` one is set once: after that it is the person's to change."""

    path: tuple[str, ...]
    value: Any
    suggested: bool = False
    wanted: bool = True

    def is_ours(self, value: Any) -> bool:
        """jth's server is known by its pinned folders. A host's own setting may always be the person's."""
        return isinstance(value, MutableMapping) and "JTH_CONFIG_DIR" in value.get("env", ())


class Member(NamedTuple):
    """An element that jth adds to a list. `is_ours` also recognises what another installation added."""

    path: tuple[str, ...]
    value: Any
    is_ours: Callable[[Any], bool]


class Section(NamedTuple):
    """A marked block of a Markdown file."""

    text: str


# A string stands for a whole file that is jth's own.
Change = str | Section | list[Setting | Member]

SECTION_BEGIN, SECTION_END = "<!-- jth:begin -->", "<!-- jth:end -->"
_SECTION = re.compile(rf"(?:\r?\n)?{SECTION_BEGIN}(?:(?!{SECTION_BEGIN}).)*?{SECTION_END}(?:\r?\n)?", re.DOTALL)


def applied(name: str, text: str | None, change: Change, previous: Previous) -> str:
    """The file's text with the change in it. What it replaces is noted in `previous`."""
    if isinstance(change, str):
        return change
    if isinstance(change, Section):
        block = f"{SECTION_BEGIN}\n{change.text}\n{SECTION_END}\n"
        if text and block in text.replace("\r\n", "\n"):
            return text
        rest = _without_section(text or "")
        return f"{rest}\n{block}" if rest else block
    # tomlkit misplaces a new table under a dotted key. An inline table is safe there, but harder to read.
    for inline in (False, True):
        document = _Document(name, text, inline=inline)
        _edit(document, change, noted := dict(previous))
        if document.is_faithful():
            previous.clear()
            previous.update(noted)
            return document.text()
    raise InputError(f"{name}: jth cannot add its settings without moving yours. Write its dotted keys as [tables].")


def _edit(document: "_Document", change: list[Setting | Member], previous: Previous) -> None:
    for edit in change:
        dotted = ".".join(edit.path)
        if isinstance(edit, Member):
            if isinstance(edit.value, str):
                previous.setdefault(
                    f"{dotted}: {edit.value}", [True] if edit.value in (document.get(edit.path) or ()) else []
                )
            _add_member(document, edit)
        elif not edit.wanted:
            _restore(document, edit, previous.pop(dotted, None))
        elif not (edit.suggested and dotted in previous):
            table = document.table(edit.path[:-1])
            is_foreign = edit.path[-1] in table and not edit.is_ours(table[edit.path[-1]])
            previous.setdefault(dotted, [_plain(table[edit.path[-1]])] if is_foreign else [])
            if table.get(edit.path[-1]) != edit.value:
                table[edit.path[-1]] = document.made(edit.value)


def undone(name: str, text: str, change: Change, previous: Previous) -> str:
    """The file's text without the change, but with all that others have done to it since."""
    if isinstance(change, str):
        return ""
    if isinstance(change, Section):
        return _without_section(text)
    document = _Document(name, text)
    for edit in change:
        if isinstance(edit, Setting):
            _restore(
                document, edit, previous.get(".".join(edit.path), [] if edit.is_ours(document.get(edit.path)) else None)
            )
        elif isinstance(members := document.get(edit.path), list) and not previous.get(
            f"{'.'.join(edit.path)}: {edit.value}"
        ):
            for member in members:
                if isinstance(member, dict) and edit.is_ours(member) and len(member["hooks"]) > 1:
                    member["hooks"] = [hook for hook in member["hooks"] if not edit.is_ours({"hooks": [hook]})]
            members[:] = [member for member in members if not edit.is_ours(member)]
            document.prune(edit.path)
    return document.text()


def _without_section(text: str) -> str:
    before, *after = _SECTION.split(text)
    return before + ("\n" if before and not before.endswith("\n") and any(after) else "") + "".join(after)


def _add_member(document: "_Document", edit: Member) -> None:
    """In place where there is one already: Codex knows a trusted hook by its position."""
    members = document.table(edit.path[:-1]).setdefault(edit.path[-1], [])
    if not isinstance(members, list):
        raise InputError(f"{document.name}: `{'.'.join(edit.path)}` must be a list. The file was left as it is.")
    ours = next((member for member in members if edit.is_ours(member)), None)
    if ours is None:
        members.append(edit.value)
    elif isinstance(ours, dict):
        ours["hooks"] = [edit.value["hooks"][0] if edit.is_ours({"hooks": [hook]}) else hook for hook in ours["hooks"]]


def _restore(document: "_Document", edit: Setting, before: list[Any] | None) -> None:
    current = document.get(edit.path)
    if before is None or current is None or not (edit.is_ours(current) or current == edit.value):
        return  # never set by jth, or changed by the person since
    table = document.table(edit.path[:-1])
    if before:
        table[edit.path[-1]] = before[0]
    else:
        del table[edit.path[-1]]
        document.prune(edit.path[:-1])


def _plain(value: Any) -> Any:
    return value.unwrap() if hasattr(value, "unwrap") else value


class _Document:
    def __init__(self, name: str, text: str | None, *, inline: bool = False) -> None:
        self.name = name
        self._inline = inline
        self._source = text or ""
        self._is_toml = name.endswith(".toml")
        self._root = self._parse()

    def get(self, path: tuple[str, ...]) -> Any:
        value: Any = self._root
        for key in path:
            value = value.get(key) if isinstance(value, MutableMapping) else None
        return value

    def table(self, path: tuple[str, ...]) -> MutableMapping[str, Any]:
        table = self._root
        for depth, key in enumerate(path, 1):
            if key not in table:
                table[key] = self.made({})
            table = table[key]
            if not isinstance(table, MutableMapping):
                raise InputError(
                    f"{self.name}: `{'.'.join(path[:depth])}` must be a table. The file was left as it is."
                )
        return table

    def made(self, value: Any) -> Any:
        if not (self._inline and isinstance(value, dict)):
            return value
        table = tomlkit.inline_table()
        table.update({name: self.made(inner) for name, inner in value.items()})
        return table

    def is_faithful(self) -> bool:
        """Whether the text, read again, says what the document does."""
        try:
            return not self._is_toml or bool(tomllib.loads(self.text().removeprefix("\ufeff")) == _plain(self._root))
        except tomllib.TOMLDecodeError:
            return False

    def prune(self, path: tuple[str, ...]) -> None:
        """Remove the containers on a path that are left empty, unless one holds a comment."""
        while path and self.get(path) in ({}, []) and "#" not in getattr(self.get(path), "as_string", str)():
            del self.table(path[:-1])[path[-1]]
            path = path[:-1]

    def text(self) -> str:
        """The very same text if nothing changed; otherwise with its indentation and line ends."""
        if self._root == self._parse():
            return self._source
        if self._is_toml:
            text = tomlkit.dumps(self._root)
        else:
            indent = re.search(r"^[ \t]+", self._source, re.MULTILINE)
            text = (
                json.dumps(self._root, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
                if self._root
                else ""
            )
        return text.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in self._source else text

    def _parse(self) -> MutableMapping[str, Any]:
        source = self._source.removeprefix("\ufeff")
        try:
            root = tomlkit.parse(source) if self._is_toml else json.loads(source if source.strip() else "{}")
        except (TOMLKitError, ValueError) as error:
            language = "TOML" if self._is_toml else "JSON"
            raise InputError(f"{self.name} is not valid {language}: {error}. Mend it; it was left as it is.") from None
        if not isinstance(root, MutableMapping):
            raise InputError(f"{self.name}, line 1: expected a JSON object. Mend it; it was left as it is.")
        return root
