"""The days that a query names, and the entries whose source is from one of them."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from jth.db.connection import Connection
from jth.search.selection import Window
from jth.search.words import MONTHS

_MAX_DAYS = 3
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(MONTHS, 1)}
# "may" is too often a verb.
_MONTH = rf"(?P<month>(?-i:May)|{'|'.join(f'{name}|{name[:3]}' for name in MONTHS if name != 'may')}|sept)\b\.?"
_DAY = r"(?<![.:])(?P<day>\d{1,2})(?:st|nd|rd|th)?\b(?![.:]\d)"
_YEAR = r"(?:,? ?(?P<year>(?:19|20)\d\d)\b)?"
# A date with a time of day is a line from a log or a listing, not a day that is asked about.
_NO_CLOCK = r"(?!,?(?: at | \d\d? |[ T])?\d{1,2}:\d\d)"
_DATES = [
    re.compile(f"(?>{pattern}){_NO_CLOCK}", re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"\b{_MONTH} {_DAY}{_YEAR}",
        rf"\b{_DAY} (?:of )?{_MONTH}{_YEAR}",
        r"(?<![\w./=-])(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?![\w/-]|\.\w)",
        r"(?<!\d)(?:(?P<year>\d{4}) ?年 ?)?(?P<month>\d\d?) ?月 ?(?P<day>\d\d?) ?[日号]",
    )
]
_YESTERDAY = re.compile(r"\byesterday\b|昨[天日]", re.IGNORECASE | re.ASCII)
_DIGIT = re.compile(r"\d")

_OF_DAYS = """
    SELECT e.number FROM unnest(%(starts)s::timestamptz[], %(ends)s::timestamptz[]) day (since, until)
    JOIN jt_memo.entries e ON e.source_occurred_at >= day.since AND e.source_occurred_at < day.until
    WHERE e.scope_id = ANY(%(scopes)s::int[]) AND e.erased_at IS NULL
"""


def named(query: str, today: date) -> list[date]:
    """A day without a year is the latest such day. A text with many dates is data, and names none."""
    days = {today - timedelta(1)} if _YESTERDAY.search(query) else set()
    if _DIGIT.search(query):
        days.update(_dates(unicodedata.normalize("NFKC", query), today))
    return sorted(days) if len(days) <= _MAX_DAYS else []


def entries_of(connection: Connection, window: Window, query: str) -> list[int]:
    """Days are in local time."""
    if not (days := named(query, window.moment.astimezone().date())):
        return []
    starts, ends = ([datetime.combine(day + timedelta(more), time()).astimezone() for day in days] for more in (0, 1))
    return [number for (number,) in connection.execute(_OF_DAYS, window.parameters(starts=starts, ends=ends))]


def _dates(query: str, today: date) -> Iterator[date]:
    for pattern in _DATES:
        for found in pattern.finditer(query):
            month, day = _MONTH_NUMBERS.get(found["month"][:3].lower()) or int(found["month"]), int(found["day"])
            year = int(found["year"] or today.year - ((month, day) > (today.month, today.day)))
            if 1900 < year < 3000:
                with suppress(ValueError):
                    yield date(year, month, day)
