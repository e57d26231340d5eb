"""BM25 over the postings, sentence by sentence."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from jth.db.connection import Connection
from jth.search import postings
from jth.search.postings import Numbers, Postings
from jth.search.selection import Window
from jth.search.terms import Term

_K1, _B = 0.5, 0.5
_FAVOUR = 2.5


class Gate(NamedTuple):
    """What a match must reach: a number of terms, and a share of a full match."""

    terms: int
    share: float
    # A full match is the summed idf of a sentence's rarest terms: this many, or all.
    rarest: int | None


# No entry has all the terms of a long query.
OPEN = Gate(1, 0.0, 8)
UNASKED = Gate(2, 0.35, None)


class Overlap(NamedTuple):
    """What an entry has in common with the sentence that it matches best."""

    score: float
    # Of a full match.
    share: float
    passes: bool


class Matches:
    """How each entry in a window matches a query. Document frequency is counted over what the window shows."""

    def __init__(
        self,
        connection: Connection,
        window: Window,
        sentences: list[list[Term]],
        gate: Gate = OPEN,
        favoured: Sequence[int] = (),
    ) -> None:
        """The matches of `favoured` entries count for more. Favour alone makes no match."""
        self._sentences = sentences
        terms = list(dict.fromkeys(term.text for sentence in sentences for term in sentence))
        self._found = found = postings.read(connection, window, terms)
        frequencies = found.frequencies.tolist()
        ends = pairwise(accumulate(frequencies, initial=0))
        self._spans = {term: slice(*span) for term, span in zip(terms, ends, strict=True)}
        self._idfs = {term: _idf(max(count, 1), window.entries) for term, count in zip(terms, frequencies, strict=True)}
        self._gains = _gains(found, list(self._idfs.values()), window)
        if favoured:
            self._gains[np.isin(found.entries, favoured)[found.places]] *= _FAVOUR
        # For each entry, over all sentences: its best score, its best share, and its best score that passes the gate.
        self._scores, self._shares, self._passing_scores = np.zeros((3, len(found.entries)))
        for sentence in filter(None, sentences):
            self._score(sentence, gate)

    def best(self, limit: int) -> list[int]:
        """The numbers of the best entries that pass the gate; among equals, the newest."""
        scores = self._passing_scores
        least = np.partition(scores, -limit)[-limit] if len(scores) > limit else 0
        places = (scores >= least if least else scores).nonzero()[0]
        best: list[int] = self._found.entries[places[scores[places].argsort(kind="stable")[::-1][:limit]]].tolist()
        return best

    def overlaps(self, numbers: Iterable[int]) -> dict[int, Overlap]:
        """For those of these entries that have a word of the query."""
        places = self._places(numbers)
        columns = (
            each[places].tolist() for each in (self._found.entries, self._scores, self._shares, self._passing_scores)
        )
        return {
            number: Overlap(score, share, passing > 0)
            for number, score, share, passing in zip(*columns, strict=True)
            if score
        }

    def words(self, numbers: Iterable[int]) -> dict[int, list[str]]:
        """The query's words, as it wrote them, that each of these entries has."""
        written = {term.text: term.written for sentence in self._sentences for term in sentence if term.is_word}
        is_asked = np.zeros(len(self._found.entries), bool)
        is_asked[self._places(numbers)] = True
        hits = is_asked[self._found.places].nonzero()[0]
        terms, owners = list(self._spans), self._found.entries[self._found.places[hits]].tolist()
        words: dict[int, list[str]] = {}
        indexes = self._found.frequencies.cumsum().searchsorted(hits, "right").tolist()
        for index, number in zip(indexes, owners, strict=True):
            if word := written.get(terms[index]):
                words.setdefault(number, []).append(word)
        return words

    def _places(self, numbers: Iterable[int]) -> Numbers:
        entries, wanted = self._found.entries, np.fromiter(numbers, np.intp)
        if not len(entries):
            return entries
        places = entries.searchsorted(wanted).clip(max=len(entries) - 1)
        found: Numbers = places[entries[places] == wanted]
        return found

    def _score(self, sentence: list[Term], gate: Gate) -> None:
        size = len(self._found.entries)
        full = sum(sorted((self._idfs[term.text] for term in sentence), reverse=True)[: gate.rarest])
        # Words first: the rest add to a score, but make no match alone.
        spans = [self._spans[term.text] for term in sorted(sentence, key=lambda term: not term.is_word)]
        places = np.concatenate([self._found.places[span] for span in spans])
        totals = np.bincount(places, np.concatenate([self._gains[span] for span in spans]), size).astype(
            float, copy=False
        )
        matched = places[: sum(span.stop - span.start for span in spans[: sum(term.is_word for term in sentence)])]
        scores = totals[matched]
        self._scores[matched] = np.maximum(self._scores[matched], scores)
        self._shares[matched] = np.maximum(self._shares[matched], scores / full)
        if gate != OPEN:
            passes = (scores >= gate.share * full) & (np.bincount(places, minlength=size)[matched] >= gate.terms)
            matched, scores = matched[passes], scores[passes]
        self._passing_scores[matched] = np.maximum(self._passing_scores[matched], scores)


def _idf(frequency: int, entries: int) -> float:
    return math.log(1 + (max(entries - frequency, 0) + 0.5) / (frequency + 0.5))


def _gains(found: Postings, idfs: list[float], window: Window) -> postings.Scores:
    per_length = _K1 * _B * window.entries / window.length if window.length > 0 else 0
    saturation = found.weights / (found.weights + _K1 * (1 - _B) + per_length * found.lengths)
    gains: postings.Scores = np.multiply(idfs, _K1 + 1).repeat(found.frequencies) * saturation
    return gains
