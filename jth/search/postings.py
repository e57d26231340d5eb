"""The keyword index. A row holds a run of one term's postings, packed, so that no posting costs a row."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from psycopg.rows import tuple_row

from jth.db.connection import Connection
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
_RUNS_AT_ONCE = 2_000
_OF_SCOPE = "SELECT term, run, packed FROM jt_memo.posting_runs WHERE scope_id = %s"
_ONE_RUN = "scope_id = %(scope)s AND term = %(term)s AND run = %(run)s"
_SHORTEN = f"UPDATE jt_memo.posting_runs SET packed = %(kept)s WHERE {_ONE_RUN}"
_DELETE = f"DELETE FROM jt_memo.posting_runs WHERE {_ONE_RUN}"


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


def remove(connection: Connection, scope_id: int, numbers: list[int]) -> float:
    """Returns the entries' summed length. Scans their scope, so that it also finds terms that an older stemmer made."""
    halves = 0
    for term, run, packed in _runs_holding(connection, scope_id, numbers):
        postings = np.frombuffer(packed, _POSTING)
        is_removed = np.isin(postings["number"], numbers)
        halves += int(postings["weight"][is_removed].sum())
        kept = postings[~is_removed].tobytes()
        connection.execute(_SHORTEN if kept else _DELETE, {"scope": scope_id, "term": term, "run": run, "kept": kept})
    return halves / 2


def _runs_holding(connection: Connection, scope_id: int, numbers: list[int]) -> Iterator[tuple[str, int, bytes]]:
    with connection.cursor("runs", binary=True, row_factory=tuple_row) as cursor:
        cursor.execute(_OF_SCOPE, [scope_id])
        while runs := cursor.fetchmany(_RUNS_AT_ONCE):
            packed = [each for _, _, each in runs]
            places = np.isin(np.frombuffer(b"".join(packed), _POSTING)["number"], numbers).nonzero()[0]
            holders = np.cumsum([*map(len, packed)]).searchsorted(places * _POSTING.itemsize, "right")
            yield from (runs[index] for index in np.unique(holders))


def as_stored(weight: float) -> float:
    return _halves(weight) / 2


def _halves(weight: float) -> int:
    return min(round(weight * 2), _MAX_HALVES)
