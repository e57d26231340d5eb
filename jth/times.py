"""Reading the times that people and agents write."""

import re
from datetime import UTC, datetime

from jth.errors import InputError

# Only year-first dates: 01/02/2027 means different days in different countries.
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})日?[Tt\s]*(.*)", re.DOTALL)


def parse_time(value: str | datetime, name: str) -> datetime:
    """An aware time. Input without an offset is local time."""
    try:
        time = value if isinstance(value, datetime) else datetime.fromisoformat(_iso(value.strip()))
        if not 1 < time.year < 9999:
            raise ValueError(value)
        return time.astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"{name}: {value!r} is not an ISO 8601 time. Write it as 2027-01-31 or 2027-01-31T09:00:00+08:00."
        ) from None


def optional_time(value: str | datetime | None, name: str) -> datetime | None:
    return None if value is None else parse_time(value, name)


def _iso(value: str) -> str:
    if not (found := _YEAR_FIRST.fullmatch(value)):
        return value
    year, month, day, clock = found.groups()
    clock = re.sub(r"^(\d):", r"0\1:", clock.upper().replace(" ", "").replace("UTC", "Z"))
    return f"{year}-{month:0>2}-{day:0>2}T{clock or '00:00'}"
