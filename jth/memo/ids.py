"""Ids as people type them: any unambiguous prefix of a UUID, and the names of projects."""

import re
from collections.abc import Sequence

from jth.db.connection import Connection
from jth.errors import InputError, NotFoundError
from jth.text import cut

SHORT = 8
_NOUNS = {"entries": "entry", "submissions": "submission"}
_LISTERS = {"entries": "jth memo list", "submissions": "jth memo status"}


def prefix_range(prefix: str) -> tuple[str, str] | None:
    """The lowest and highest UUID that start so, which lets a lookup use the index."""
    digits = prefix.strip().lower().replace("-", "")
    if not re.fullmatch(rf"[0-9a-f]{{{SHORT},32}}", digits):
        return None
    return digits.ljust(32, "0"), digits.ljust(32, "f")


def resolve(connection: Connection, prefix: str, table: str = "entries") -> str:
    if not (bounds := prefix_range(prefix)):
        raise InputError(f"{cut(prefix, 60)!r} is not an id. Give at least its first {SHORT} characters.")
    query = f"SELECT id::text FROM jt_memo.{table} WHERE id BETWEEN %s::uuid AND %s::uuid ORDER BY {table}.id LIMIT 2"
    found: list[str] = [row.id for row in connection.execute(query, bounds)]
    if not found:
        raise missing(prefix, table)
    if len(found) > 1:
        raise InputError(f"More than one {_NOUNS[table]} starts with {prefix}. Give more of the id.")
    return found[0]


def missing(prefix: str, table: str = "entries") -> NotFoundError:
    return NotFoundError(f"There is no {_NOUNS[table]} {prefix}. `{_LISTERS[table]}` shows what there is.")


def checked_name(name: str, what: str) -> str:
    """A project's, business's or session's id."""
    name = name.strip()
    if not name or len(name) > 100 or not name.isprintable():
        raise InputError(f"A {what} id is 1 to 100 printable characters, not {cut(name, 60)!r}.")
    return name


def listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
