"""The keyword index. A row holds a run of one term's postings, packed, so that no posting costs a row."""

import struct
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from jth.db.connection import Connection, scalar
from jth.search.selection import HIDDEN, Window

Numbers = NDArray[np.intp]
Scores = NDArray[np.float64]

# As jt_memo.packed_posting writes it. Weights and lengths are in halves.
_POSTING = np.dtype([("number", ">i4"), ("weight", ">i2"), ("length", ">i2")])
_PACK = struct.Struct(">ihh").pack
_MAX_HALVES = 32_767

_READ = f"""
    SELECT term, packed FROM jt_memo.posting_runs
    WHERE scope_id = ANY(%(scopes)s::int[]) AND term = ANY(%(terms)s::text[] COLLATE "C")
    UNION ALL SELECT NULL, string_agg(int4send(entry_number::int), '') FROM ({HIDDEN}) hidden
"""
_REMOVE = """
    WITH touched AS (
        SELECT term, run, sum(weight) FILTER (WHERE entry_number = %(number)s) AS removed, string_agg(
            jt_memo.packed_posting(entry_number, weight, length), ''
        ) FILTER (WHERE entry_number <> %(number)s) AS kept
        FROM jt_memo.posting_runs, jt_memo.unpacked_postings(packed)
        WHERE scope_id = %(scope)s AND position(int4send(%(number)s::int) IN packed) > 0
        GROUP BY term, run HAVING bool_or(entry_number = %(number)s)
    ), shortened AS (
        UPDATE jt_memo.posting_runs r SET packed = kept FROM touched t
        WHERE r.scope_id = %(scope)s AND (r.term, r.run) = (t.term, t.run) AND kept IS NOT NULL
    ), emptied AS (
        DELETE FROM jt_memo.posting_runs r USING touched t
        WHERE r.scope_id = %(scope)s AND (r.term, r.run) = (t.term, t.run) AND kept IS NULL
    )
    SELECT coalesce(sum(removed), 0) FROM touched
"""


class Terms(NamedTuple):
    """One entry's."""

    number: int
    weights: dict[str, float]
    length: float


class Postings(NamedTuple):
    """The visible postings of some terms, term after term."""

    # The entries that have any of the terms, ascending.
    entries: Numbers
    # For each term, how many postings it has.
    frequencies: Numbers
    # For each posting: its entry's place in `entries`, its weight there, and that entry's length.
    places: Numbers
    weights: Scores
    lengths: Scores


def read(connection: Connection, window: Window, terms: list[str]) -> Postings:
    runs: dict[str | None, list[bytes]] = defaultdict(list)
    for term, run in connection.execute(_READ, window.parameters(terms=terms), binary=True).fetchall():
        runs[term].append(run or b"")
    packed = [b"".join(runs[term]) for term in terms]
    postings = np.frombuffer(b"".join(packed), _POSTING)
    numbers = postings["number"].astype(np.intp)
    frequencies = np.array([len(each) // _POSTING.itemsize for each in packed], np.intp)

    hidden = np.frombuffer(runs[None][0], ">i4")
    is_shown = np.zeros(max(numbers.max(initial=0), hidden.max(initial=0)) + 1, bool)
    is_shown[numbers] = True
    is_shown[hidden] = is_shown[window.last_number + 1 :] = False
    if not (kept := is_shown[numbers]).all():
        postings, numbers = postings[kept], numbers[kept]
        frequencies = np.bincount(np.arange(len(terms)).repeat(frequencies)[kept], minlength=len(terms))

    entries = is_shown.nonzero()[0]
    place_of = np.empty(len(is_shown), np.intp)
    place_of[entries] = np.arange(len(entries))
    return Postings(entries, frequencies, place_of[numbers], postings["weight"] / 2, postings["length"] / 2)


def add(connection: Connection, scope_id: int, entries: Iterable[Terms]) -> None:
    runs: dict[str, bytearray] = defaultdict(bytearray)
    for number, weights, length in entries:
        packed = {weight: _PACK(number, _halves(weight), _halves(length)) for weight in {*weights.values()}}
        for term, weight in weights.items():
            runs[term] += packed[weight]
    function = "post_in_turn" if connection.is_member else "post"
    # In the index's order, which keeps its pages at hand.
    document = msgspec.json.encode(runs, order="sorted").decode()
    connection.execute(f"SELECT jt_memo.{function}(%s::int, %s::json)", [scope_id, document])


def remove(connection: Connection, scope_id: int, number: int) -> float:
    """Returns the entry's length. Scans its scope, so that it also finds terms which an older tokeniser made."""
    return float(scalar(connection, _REMOVE, {"scope": scope_id, "number": number}))


def as_stored(weight: float) -> float:
    return _halves(weight) / 2


def _halves(weight: float) -> int:
    return min(round(weight * 2), _MAX_HALVES)
