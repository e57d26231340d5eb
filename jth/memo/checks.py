"""Checks: what a statement claims about the repository, as data. Nothing from a memory is ever executed."""

import json
import os
import shutil
import tomllib
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, Struct

from jth.errors import InputError
from jth.memo.drafts import Place
from jth.text import cut

Type = Literal["file_exists", "file_absent", "file_contains", "file_lacks", "key_equals", "program"]
_FIELDS = {
    "file_exists": {"path"},
    "file_absent": {"path"},
    "file_contains": {"path", "text"},
    "file_lacks": {"path", "text"},
    "key_equals": {"path", "key", "value"},
    "program": {"name"},
}
_MAX_FILE_BYTES = 8 << 20
# Parsing YAML runs at about 100 KB a second.
_MAX_PARSED_BYTES, _MAX_PARSED_BYTES_IN_A_HURRY = 1 << 20, 16 << 10


class Check(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    type: Type
    path: str = ""
    text: str = ""
    key: str = ""
    value: Any = UNSET
    name: str = ""


class Outcome(NamedTuple):
    outcome: Literal["passed", "violated", "broken", "uncheckable"]
    detail: str = ""


class _UnreadableError(Exception):
    """The check cannot run, which says nothing about the memory."""


def validated(value: Any) -> Check:
    try:
        check = msgspec.convert(value, Check)
    except msgspec.ValidationError as error:
        raise InputError(
            f"the check is malformed ({cut(str(error), 120)}); its `type` is one of {', '.join(_FIELDS)}"
        ) from None
    if msgspec.to_builtins(check).keys() - {"type"} != _FIELDS[check.type]:
        raise InputError(f"a {check.type} check takes {', '.join(sorted(_FIELDS[check.type]))}")
    if "/" in check.name:
        raise InputError("a program is named without a path")
    if os.path.isabs(check.path) or os.path.normpath(check.path).split(os.sep)[0] in (os.pardir, "~"):
        raise InputError(f"the check's path {cut(check.path, 100)} leads outside the project")
    return check


class Checker:
    """Evaluates checks in one checkout. It keeps the last file, so checks sorted by path read each file once."""

    def __init__(self, place: Place, *, in_a_hurry: bool = False) -> None:
        self.root = os.path.realpath(place.folder)
        self._search_path = place.search_path
        self._max_parsed = _MAX_PARSED_BYTES_IN_A_HURRY if in_a_hurry else _MAX_PARSED_BYTES
        self._kept: dict[tuple[str, str], Any] = {}

    def run(self, check: Check) -> Outcome:
        try:
            violation = self._violation(check)
        except _UnreadableError as error:
            return Outcome("broken", str(error))
        except OSError as error:
            return Outcome("broken", f"{check.path}: {error.strerror}")
        return Outcome("violated", violation) if violation else Outcome("passed")

    def _resolve(self, path: str) -> str:
        """The real path, symbolic links followed, if it lies inside the checkout."""
        real = os.path.realpath(os.path.join(self.root, path))
        if os.path.commonpath([self.root, real]) != self.root:
            raise _UnreadableError(f"{path} leads outside the project")
        if not os.path.isdir(self.root):
            raise _UnreadableError("the project's folder is gone")
        return real

    def _violation(self, check: Check) -> str | None:
        """What disagrees. It never repeats a file's content, which may be secret."""
        if check.type == "program":
            if not self._search_path:
                raise _UnreadableError("PATH is not known here")
            return None if shutil.which(check.name, path=self._search_path) else f"{check.name} is not on PATH"
        real = self._resolve(check.path)
        try:
            os.stat(real)
        except (FileNotFoundError, NotADirectoryError):
            return None if check.type in ("file_absent", "file_lacks") else f"{check.path} does not exist"
        if check.type in ("file_exists", "file_absent"):
            return f"{check.path} exists" if check.type == "file_absent" else None
        if check.type == "key_equals":
            found = _look_up(self._keep(real, "parsed", lambda: self._parse(real, check.path)), check.key)
            problem = "is missing from" if found is UNSET else "has another value in"
            return None if _is_same(found, check.value) else f"{check.key} {problem} {check.path}"
        if (check.text in self._text(real, check.path)) == (check.type == "file_contains"):
            return None
        verb = "does not contain" if check.type == "file_contains" else "contains"
        return f"{check.path} {verb} {cut(check.text, 80)!r}"

    def _keep(self, real: str, form: str, make: Callable[[], Any]) -> Any:
        if (real, form) not in self._kept:
            self._kept = {key: value for key, value in self._kept.items() if key[0] == real}
            try:
                self._kept[real, form] = make()
            except _UnreadableError as error:
                self._kept[real, form] = error
        if isinstance(kept := self._kept[real, form], _UnreadableError):
            raise _UnreadableError(str(kept))
        return kept

    def _text(self, real: str, path: str) -> str:
        def read() -> str:
            if not os.path.isfile(real) or os.path.getsize(real) > _MAX_FILE_BYTES:
                raise _UnreadableError(f"{path} is not a regular file of at most 8 MiB")
            try:
                with open(real, encoding="utf-8-sig") as file:
                    return file.read()
            except UnicodeDecodeError:
                raise _UnreadableError(f"{path} is not UTF-8") from None

        return str(self._keep(real, "text", read))

    def _parse(self, real: str, path: str) -> Any:
        import yaml

        def plain_yaml(text: str) -> Any:
            """Every scalar as it is spelled: YAML 1.1 would read `on` as true, and 12:30 as a number."""
            return yaml.load(text, yaml.BaseLoader)

        parsers: dict[str, Callable[[str], Any]] = {
            ".json": json.loads,
            ".toml": tomllib.loads,
            ".yaml": plain_yaml,
            ".yml": plain_yaml,
        }
        if (parse := parsers.get(os.path.splitext(path)[1].lower())) is None:
            raise _UnreadableError(f"{path} is not a JSON, TOML or YAML file")
        text = self._text(real, path)
        if len(text) > (_MAX_PARSED_BYTES if parse is json.loads else self._max_parsed):
            raise _UnreadableError(f"{path} is too large to parse")
        try:
            return parse(text)
        except (ValueError, yaml.YAMLError, RecursionError):
            raise _UnreadableError(f"{path} cannot be parsed") from None


def _look_up(document: Any, key: str) -> Any:
    """By a dotted path, in which a name may itself hold dots and a number indexes a list."""
    parts = key.split(".")
    while parts:
        if isinstance(document, list) and parts[0].isdecimal() and int(parts[0]) < len(document):
            document, parts = document[int(parts[0])], parts[1:]
            continue
        names = {str(name): name for name in document} if isinstance(document, dict) else {}
        length = next((size for size in range(min(len(parts), 8), 0, -1) if ".".join(parts[:size]) in names), 0)
        if not length:
            return UNSET
        document, parts = document[names[".".join(parts[:length])]], parts[length:]
    return document


def _is_same(found: Any, expected: Any) -> bool:
    """Scalars are compared as they are spelled, since a statement does not say whether 8080 is a number."""
    if isinstance(expected, dict):
        is_alike = isinstance(found, dict) and found.keys() == expected.keys()
        return is_alike and all(_is_same(found[name], inner) for name, inner in expected.items())
    if isinstance(expected, list):
        return isinstance(found, list) and len(found) == len(expected) and all(map(_is_same, found, expected))
    return found is not UNSET and not isinstance(found, dict | list) and _spelled(found) == _spelled(expected)


def _spelled(scalar: Any) -> str:
    text = "null" if scalar is None else str(scalar)
    return text.lower() if text.lower() in ("true", "false") else text
